"""Every private part of Ray that Tunewright uses, each with what a search loses without it.

A process uses each of its parts as it starts. One that is missing, or fails then or later, is noted
in `losses` and left alone from there on. Importing this module does not import Ray.
"""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partialmethod, wraps
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# What this process has to do without, and why.
losses: dict[str, str] = {}

_ANSWER_SECONDS = 2.0
_POLL_SECONDS = 0.1


def optional(
    loss: str, *, warn: bool = False
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result | None]]:
    """Makes a function return None from its first failure on.

    The search tells of `loss` with its progress. With `warn` it is logged at once, as progress may be off.
    """

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result | None]:
        @wraps(function)
        def guarded(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result | None:
            try:
                return None if loss in losses else function(*arguments, **options)
            except Exception as error:
                message = (
                    f"{loss} ({type(error).__name__}: {error}). `pip check` tells if Ray's version fits."
                )
                if warn:
                    logging.getLogger(__name__).warning(message)
                else:
                    losses[loss] = message
                return None

        return guarded

    return decorate


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def loopback_variables(home: Path) -> dict[str, str]:
    """Turn off a new cluster's usage reports, its route probe and its queries for cloud metadata."""
    # Only this file in the home folder stops the metadata queries.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@optional(
    "WARNING: The local Ray cluster cannot be kept to loopback. It may accept connections from other "
    "machines and contact outside addresses. If that is unsafe here, stop now and use --executor local",
    warn=True,
)
def keep_to_loopback(until: ExitStack) -> None:
    """Sets what this process read from the last of those variables, when it imported Ray."""
    until.enter_context(_replaced(resolve_name("ray._private.ray_constants"), "ENABLE_RAY_CLUSTER", False))


@optional("A local cluster has only Ray's own 30 s to start")
def wait_for_the_node(is_worth_waiting: Callable[[], bool], until: ExitStack) -> None:
    """Ray's limit has no setting, but is checked only between its attempts to find the node."""
    services = resolve_name("ray._private.services")
    get_node = services.get_node

    def get_node_patiently(*arguments: Any, **options: Any) -> Any:
        while True:
            try:
                return get_node(*arguments, **options)
            except RuntimeError:
                if not is_worth_waiting():
                    raise
            time.sleep(_POLL_SECONDS)

    until.enter_context(_replaced(services, "get_node", get_node_patiently))


@optional("Ray's news of lost nodes may appear among the results on standard output")
def silence_worker_logs(until: ExitStack) -> None:
    until.enter_context(_replaced(resolve_name("ray._private.worker"), "_worker_logs_enabled", False))


@optional("`ray get-auth-token` will not print the token that this cluster's dashboard asks for")
def share_the_token(home: Path) -> None:
    """Keeps a new cluster's token in the user's home folder, although its processes have `home` as theirs."""
    # Ray reads a token through the link, but refuses to make one through it.
    resolve_name("ray._private.authentication.authentication_token_setup:ensure_token_if_auth_enabled")()
    if (folder := Path.home() / ".ray").is_dir():
        (home / ".ray").symlink_to(folder)


@optional("It is not known whether the dashboard asks for a token, which `ray get-auth-token` prints")
def asks_for_a_token() -> bool:
    return resolve_name("ray._private.authentication.authentication_utils:is_token_auth_enabled")()


@optional("The dashboard's address is not known")
def dashboard_address() -> str | None:
    """For a session that the user opened, of which only they have `ray.init`'s answer."""
    return resolve_name("ray._private.worker:get_dashboard_url")()


@optional("If the cluster's head is lost, Ray will end the search without saying how to resume it")
def head_answers() -> bool:
    """Ray's public calls would wait for a lost head until Ray ends the process."""
    client = resolve_name("ray.experimental.internal_kv:internal_kv_get_gcs_client")()
    try:
        client.internal_kv_exists(b"tunewright", None, timeout=_ANSWER_SECONDS)
    except resolve_name("ray.exceptions:RayError"):
        return False
    return True


_keeps_the_job_record = optional(
    "The dashboard's Jobs page shows neither the search's progress nor its failure"
)


def _job_record_place(job: str) -> tuple[bytes, bytes]:
    """Its key and its namespace in the head's store."""
    key = resolve_name("ray.dashboard.modules.job.common:JobInfoStorageClient").JOB_DATA_KEY
    return key.format(job_id=job).encode(), resolve_name("ray._private.ray_constants:KV_NAMESPACE_JOB")


@_keeps_the_job_record
def has_job_records() -> bool:
    return bool(_job_record_place(""))


@_keeps_the_job_record
def update_job_record(job: str, fields: Mapping[str, object], address: str | None = None) -> bool:
    """Whether the head answered. The fields are `JobInfo`'s. A connected session needs no `address`."""
    key, namespace = _job_record_place(job)
    if address:
        head = resolve_name("ray._raylet:GcsClient")(address=address)
    else:
        head = resolve_name("ray.experimental.internal_kv:internal_kv_get_gcs_client")()
    with suppress(resolve_name("ray.exceptions:RayError")):
        known = json.loads(head.internal_kv_get(key, namespace, timeout=_ANSWER_SECONDS) or "{}")
        record = json.dumps(known | dict(fields)).encode()
        head.internal_kv_put(key, record, True, namespace, timeout=_ANSWER_SECONDS)
        return True
    return False


@optional("The search's page in the dashboard has no log")
def add_to_job_log(job: str, text: str) -> None:
    logs = resolve_name("ray.dashboard.modules.job.job_log_storage_client:JobLogStorageClient")()
    with Path(logs.get_log_file_path(job)).open("a", encoding="utf-8", errors="replace") as log:
        log.write(text)


@optional("A request to a dashboard that has stopped answering may wait for ever", warn=True)
def limit_requests(client_class: Any, seconds: tuple[float, float]) -> None:
    """Gives our subclass of the Jobs API's client a time-out to connect, and one to read."""
    client_class._do_request = partialmethod(client_class.__base__._do_request, timeout=seconds)


@optional("`settings.device` counts only the GPUs that each worker holds, not all those of its node")
def gpu_variable() -> tuple[str | None, list[str] | None]:
    """The variable by which Ray shows an actor its GPUs, and the entries that the node had in it."""
    manager = resolve_name("ray._private.accelerators:get_accelerator_manager_for_resource")("GPU")
    given = resolve_name("ray._private.worker:global_worker").original_visible_accelerator_ids.get("GPU")
    return manager and manager.get_visible_accelerator_ids_env_var(), given


@optional("The workers' logs may be echoed to the terminal of your own Ray session")
def no_job_marker() -> str:
    """A line that files the rest of an actor's log under no job."""
    return (
        resolve_name("ray._private.ray_constants:LOG_PREFIX_JOB_ID") + resolve_name("ray:JobID").nil().hex()
    )


@optional("A trial's page in the dashboard has no log of its own")
def _mark_task_log(*, start: bool) -> None:
    worker = resolve_name("ray._private.worker:global_worker")
    # Left on, Ray's switch would charge every task.
    with _replaced(worker, "_enable_record_actor_task_log", True):
        mark = worker.record_task_log_start if start else worker.record_task_log_end
        mark(worker.current_task_id, attempt_number=0)


@contextmanager
def task_log() -> Iterator[None]:
    """Shows on the running task's page what is written meanwhile."""
    _mark_task_log(start=True)
    try:
        yield
    finally:
        _mark_task_log(start=False)
