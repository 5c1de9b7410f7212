"""Each private part of Ray is taken away in turn. No cluster is started."""

import ast
import re
import tomllib
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tunewright.core.objective import Objective
from tunewright.core.trial import Job, Outcome, Status
from tunewright.executors.ray import compat
from tunewright.executors.ray.dashboard import TrialLog

ROOT = Path(__file__).parents[2]
WORKER = "ray._private.worker:global_worker"


def while_held(switch):
    with ExitStack() as stack:
        switch(stack)


def log_a_task():
    with compat.task_log():
        pass


def limit_requests():
    compat.limit_requests(
        type("Client", (resolve_name("ray.job_submission:JobSubmissionClient"),), {}), (1, 2)
    )


PARTS = [
    ("ray._private.ray_constants", "ENABLE_RAY_CLUSTER", lambda: while_held(compat.keep_to_loopback)),
    ("ray._private.services", "get_node", lambda: while_held(partial(compat.wait_for_the_node, bool))),
    ("ray._private.worker", "_worker_logs_enabled", lambda: while_held(compat.silence_worker_logs)),
    ("ray._private.authentication.authentication_utils", "is_token_auth_enabled", compat.asks_for_a_token),
    (
        "ray._private.authentication.authentication_token_setup",
        "ensure_token_if_auth_enabled",
        lambda: compat.share_the_token(Path("unused")),
    ),
    ("ray._private.worker", "get_dashboard_url", compat.dashboard_address),
    ("ray.experimental.internal_kv", "internal_kv_get_gcs_client", compat.head_answers),
    ("ray.dashboard.modules.dashboard_sdk:SubmissionClient", "_do_request", limit_requests),
    ("ray._private.accelerators", "get_accelerator_manager_for_resource", compat.gpu_variable),
    (WORKER, "original_visible_accelerator_ids", compat.gpu_variable),
    ("ray._private.ray_constants", "LOG_PREFIX_JOB_ID", compat.no_job_marker),
    ("ray._private.worker", "global_worker", log_a_task),
    ("ray.dashboard.modules.job.common:JobInfoStorageClient", "JOB_DATA_KEY", compat.has_job_records),
    ("ray._private.ray_constants", "KV_NAMESPACE_JOB", lambda: compat.update_job_record("job", {})),
    (
        "ray.dashboard.modules.job.job_log_storage_client:JobLogStorageClient",
        "get_log_file_path",
        lambda: compat.add_to_job_log("job", ""),
    ),
    (WORKER, "_enable_record_actor_task_log", log_a_task),
    ("ray._private.worker:Worker", "record_task_log_start", log_a_task),
    ("ray._private.worker:Worker", "record_task_log_end", log_a_task),
    ("ray._private.worker:Worker", "current_task_id", log_a_task),
]


@pytest.fixture(autouse=True)
def no_losses_yet(monkeypatch):
    monkeypatch.setattr(compat, "losses", {})


@pytest.mark.parametrize(("owner", "name", "use"), PARTS, ids=[name for _, name, _ in PARTS])
def test_a_missing_part_raises_nothing_and_is_named(owner, name, use, monkeypatch, caplog):
    # Only a running task has these.
    worker = resolve_name("ray._private.worker:Worker")
    monkeypatch.setattr(worker, "current_task_id", None)
    for method in ("record_task_log_start", "record_task_log_end"):
        monkeypatch.setattr(worker, method, lambda *_, **__: None)
    resolve_name("ray.job_submission")
    monkeypatch.delattr(resolve_name(owner), name)
    assert use() is None
    (message,) = [*compat.losses.values(), *caplog.messages]
    assert name in message


def test_a_cluster_that_may_leave_loopback_is_warned_of_even_without_progress(monkeypatch, caplog):
    monkeypatch.delattr(resolve_name("ray._private.ray_constants"), "ENABLE_RAY_CLUSTER")
    while_held(compat.keep_to_loopback)
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert re.search("connections from other machines .*--executor local", record.message)


def test_an_actor_keeps_its_gpu_where_ray_does_not_tell_what_the_node_had(monkeypatch):
    from tunewright.executors.ray.actor import HeldGpus

    monkeypatch.delattr(resolve_name(WORKER), "original_visible_accelerator_ids")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert HeldGpus(["3"]).environment()["CUDA_VISIBLE_DEVICES"] == "3"


def test_a_log_that_cannot_be_written_is_given_up(monkeypatch):
    log = TrialLog(Objective("value"))
    monkeypatch.setattr("sys.stderr", SimpleNamespace())
    log.start("trial 0", [Job({})])
    log.reply([Outcome(Status.OK, {"value": 1})])
    assert list(compat.losses) == ["The dashboard's log of trials is incomplete"]


def test_no_other_module_reaches_into_ray():
    private = re.compile(r"\bray(\.\w+)*\.(_|experimental|autoscaler)|__ray_")
    found = []
    for path in (ROOT / "searcher/tunewright/executors").rglob("*.py"):
        if path.name != "compat.py":
            found += [(path.name, match[0]) for match in private.finditer(path.read_text())]
            found += [
                (path.name, ast.unparse(node))
                for node in ast.walk(ast.parse(path.read_text()))
                if isinstance(node, ast.Attribute)
                and re.match("_[a-z]", node.attr)
                and ast.unparse(node.value) not in ("self", "os")
            ]
    assert found == []


def test_only_the_minor_version_of_ray_that_is_tested_is_allowed():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, dependencies) if each.name == "ray")
    locked = Version(re.search(r"^ray==(\S+)", (ROOT / "requirements-dev.txt").read_text(), re.M)[1])
    major, minor = locked.release[:2]
    assert locked in allowed and resolve_name("ray:__version__") in allowed
    assert f"{major}.{minor - 1}.99" not in allowed and f"{major}.{minor + 1}.0" not in allowed
