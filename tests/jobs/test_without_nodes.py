"""What needs no cluster: the pool's handling of losses, a job's archive, and the example files."""

import json
import os
import shutil
import socket
import subprocess
import zipfile
from concurrent.futures import Future
from pathlib import Path

import pytest
import yaml

from tunewright import InputError, Run, TunewrightError
from tunewright.cli import on_head
from tunewright.config.search import Search
from tunewright.core.trial import Job, Outcome, Status
from tunewright.core.workers import Observer, Task
from tunewright.executors.package import Package
from tunewright.executors.pool import Pool, Worker
from tunewright.executors.worker.host import Opened
from tunewright.formats.yaml import parse_document
from tunewright.jobs import bundle as job_bundle

CONFIGS = Path(__file__).parents[2] / "configs"


class Node:
    """It dies with the first trial that it gets, if it is doomed."""

    def __init__(self, doomed):
        self.doomed, self.dead = doomed, False


class WorkerOn(Worker):
    def __init__(self, name, node, hardware=""):
        self.name, self._node = name, node
        self._answer = Opened(device={"kind": None} if hardware else None, hardware=hardware)

    def call(self, label, method, *arguments):
        self._node.dead |= self._node.doomed and method == "run"
        future = Future()
        if self._node.dead:
            future.set_exception(ConnectionError("the node died"))
        else:
            future.set_result(self._answer if method == "open" else [Outcome(Status.OK, {"value": 1})])
        return future

    def ping(self):
        return self.call("", "ping")


class GivenPool(Pool):
    def __init__(self, *workers):
        super().__init__(Package(b"", Path(), {}, [], None), Observer())
        for worker in workers:
            self.join(worker)

    def start(self):
        self.devices()

    def close(self):
        pass

    def run_trials(self, count=1):
        done = []
        task = Task("trial 0", [Job({})], lambda outcomes, name: done.append((outcomes[0].status, name)))
        tasks = [task] * count
        self.run(lambda: tasks.pop() if tasks else None)
        return done


def test_a_second_chance_is_not_spent_on_the_dead_nodes_idle_worker():
    doomed = Node(doomed=True)
    with GivenPool(WorkerOn("a", doomed), WorkerOn("b", doomed), WorkerOn("c", Node(doomed=False))) as pool:
        assert pool.run_trials() == [(Status.OK, "c")]


def test_a_trial_that_loses_two_nodes_is_lost():
    with GivenPool(*(WorkerOn(name, Node(doomed=name != "c")) for name in "abc")) as pool:
        assert pool.run_trials() == [(Status.LOST, "b")]


def test_two_timed_kernels_never_share_a_device():
    node = Node(doomed=False)
    with GivenPool(*(WorkerOn(name, node, hardware=name[0]) for name in ("a1", "a2", "b1"))) as pool:
        assert {name for _, name in pool.run_trials(9)} == {"a1", "b1"}


def test_a_device_passes_to_the_worker_that_was_left_idle():
    with GivenPool(WorkerOn("a1", Node(doomed=True), "a"), WorkerOn("a2", Node(doomed=False), "a")) as pool:
        assert pool.run_trials() == [(Status.OK, "a2")]


def test_the_wait_for_a_worker_is_bounded(monkeypatch):
    monkeypatch.setenv("TUNEWRIGHT_WAIT_SECONDS", "0.05")
    with pytest.raises(TunewrightError, match="in vain for a worker"):
        GivenPool().run_trials()
    monkeypatch.setenv("TUNEWRIGHT_WAIT_SECONDS", "soon")
    with pytest.raises(InputError, match="TUNEWRIGHT_WAIT_SECONDS"):
        GivenPool()


def test_a_job_carries_all_that_its_search_reads(project):
    mine = project.folder / "mine"
    shutil.copytree(CONFIGS, mine / "examples")
    project.write("mine/sizes.csv", "m,n,k\n8,8,8\n")
    project.write("mine/earlier.csv", "x,value\n1,2\n")
    project.write("mine/elsewhere/f.py", "def f(config):\n    return 1")
    project.write("mine/elsewhere/data/n.txt", "1")
    (mine / "link").symlink_to(mine / "elsewhere/data")
    project.write("mine/gemm.yaml", "trainable: gemm\nshapes: sizes.csv")
    project.write(
        "mine/paths.yaml",
        f"""
        trainable: {mine}/elsewhere/f.py:f
        settings: {{scratch: {project.folder}}}
        files: link
        space: {{x: [1]}}
        search: {{prior: [{mine}/earlier.csv]}}
        """,
    )
    names = ["examples/convolution.yaml", "gemm.yaml", "paths.yaml"]
    for number, name in enumerate(names):
        job_bundle.pack(mine / name, {}, False, Path(f"{number}.zip"))
    shutil.rmtree(mine)

    def unpacked(number):
        with zipfile.ZipFile(f"{number}.zip") as packed:
            packed.extractall(head := project.folder / f"head{number}")
        order = json.loads((head / "order.json").read_text())
        return Search(parse_document(order["search"]), Path(f"{head}/files{order['folder']}"), None)

    kernel, gemm, paths = map(unpacked, range(3))
    assert {path.name for path in kernel.files} >= {"convolution.cl", "convolution.h", "convolution.py"}
    assert [problem.sizes for problem in gemm.problems()] == [{"m": 8, "n": 8, "k": 8}]
    assert {path.name for path in paths.files} == {"f.py", "n.txt"}
    assert (paths.folder / paths.options.prior[0]).read_text() == "x,value\n1,2\n"
    assert paths.trainable.settings == {"scratch": str(project.folder)}


def test_a_submitted_run_folder_goes_on_from_the_files_it_carries(project, monkeypatch):
    project.write("mine/f.py", "def f(config):\n    return config['x']")
    file = project.write("mine/s.yaml", "trainable: f.py:f\nspace: {x: [1, 2, 3]}\nsearch: {budget: 2}")
    project.run(file)
    job_bundle.pack(Path("out"), {"search.budget": 3}, False, Path("job.zip"))
    shutil.unpack_archive("job.zip", "upload")
    shutil.rmtree("mine")

    monkeypatch.chdir("upload")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setattr(on_head, "main", lambda command, _: project.cli(*command, "--executor", "local"))
    on_head.start(project.folder / "job")
    assert sorted(trial.params["x"] for trial in Run(project.folder / "job/run").trials) == [1, 2, 3]


@pytest.mark.slow
def test_a_submitted_run_is_mended_as_resume_would(project, monkeypatch):
    project.write("f.py", "def f(config):\n    return config['y'] / config['x']")
    text = "trainable: f.py:f\nsettings: {y: 1}\nspace: {x: [0, 1]}\nsearch: {strategy: grid}"
    project.run(project.write("s.yaml", text))
    assert "narrower" in project.cli("submit", "out", "--set", "space.x=[1]", status=2).stderr
    assert "no run's folder" in project.cli("submit", "s.yaml", "--retry", "failed", status=2).stderr
    project.write("f.py", "def f(config):\n    return config['y'] / (config['x'] or 2)")
    repairs = job_bundle.Repairs(retry=("failed",), accept_changes=True)
    job_bundle.pack(Path("out"), {"space.y": [1, 2]}, False, Path("job.zip"), repairs)
    assert not Run("out").changes
    shutil.unpack_archive("job.zip", "upload")

    monkeypatch.chdir("upload")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setattr(on_head, "main", lambda command, _: project.cli(*command, "--executor", "local"))
    on_head.start(project.folder / "job")
    run = Run(project.folder / "job/run")
    assert [trial.metrics.get("value") for trial in run.trials] == [None, 1, 0.5, 1, 2]
    assert [change.kind for change in run.changes] == ["edit", "space", "retry"]


@pytest.mark.slow
def test_bad_input_is_refused_before_anything_is_sent(project):
    project.write("f.py", "def f(config):\n    return 1")
    project.write("s.yaml", "trainable: f.py:f\nspace: {x: [1]}")
    with Path("big").open("wb") as big:
        big.truncate(job_bundle.MAX_BYTES + 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"

        def error(*arguments, status=2):
            return project.cli(*arguments, "--address", address, status=status).stderr

        assert "may carry 100 MB" in error("submit", "s.yaml", "--set", "files=big")
        assert "search.budget" in error("submit", "s.yaml", "--set", "search.budget=0")
        assert "no job's name" in error("job", "fetch", "../x; ls")
        assert "already holds files" in error("job", "fetch", "x", "--out", ".")
        # Ray reads its token once for each process.
        submit = project.spawn(
            "submit", "s.yaml", "--address", address, env=os.environ | {"RAY_AUTH_TOKEN": "x"}
        )
        assert "no Ray dashboard answers" in submit.communicate()[1]
        assert "cannot reach Ray" in error("run", "s.yaml", status=1)
    assert (
        "tunewright submit" in project.cli("run", "s.yaml", "--address", f"http://{address}", status=2).stderr
    )


def test_the_cluster_files_are_well_formed():
    from ray.autoscaler._private.util import validate_config

    validate_config(yaml.safe_load((CONFIGS / "cluster/launcher.yaml").read_text()))
    assert yaml.safe_load((CONFIGS / "cluster/kuberay-job.yaml").read_text())["kind"] == "RayJob"
    subprocess.run(["bash", "-n", CONFIGS / "cluster/slurm.sh"], check=True)
