"""Joins a Ray cluster, or starts one that talks to nothing beyond loopback."""

import logging
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.reaper import Reaper, new_mark
from tunewright.core.streams import surviving_hangups
from tunewright.core.workers import Observer
from tunewright.executors.ray import compat, startup
from tunewright.executors.ray.job_page import JobPage
from tunewright.executors.variables import environment
from tunewright.formats.disks import full_disk_explained, full_disk_message
from tunewright_kernels.files import cache_home

# Set in a local cluster's processes, whose own HOME is a temporary folder.
USERS_HOME_VARIABLE = "TUNEWRIGHT_USERS_HOME"
_CONNECT_SECONDS = 10
# The dashboard's address of the session that `connected` has opened, for as long as it is open.
_own_dashboard: list[str | None] = []


def importing_ray() -> AbstractContextManager[None]:
    """Import Ray in this block. Under `uv run` it would otherwise rebuild the environment for each worker."""
    return environment({"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"})


def joins_a_cluster(address: str | None) -> bool:
    return _is_connected() or (address or os.environ.get("RAY_ADDRESS") or "local") != "local"


def _is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def connected(address: str | None, observer: Observer, search: str | None = None) -> Iterator[JobPage | None]:
    """Opens a Ray session, in which `search` gets a job's page. One that is open is used, and left open."""
    page, outlives_us = JobPage(search) if search else None, joins_a_cluster(address)
    with _session(address, observer, page), page.shown(outlives_us=outlives_us) if page else nullcontext():
        yield page


@contextmanager
def _session(address: str | None, observer: Observer, page: JobPage | None) -> Iterator[None]:
    if _is_connected():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address not in ("local", "auto"):
        _require_a_listener(address)
    with importing_ray():
        import ray
    job = ray.job_config.JobConfig(metadata=page.metadata if page else None)

    def init() -> Any:
        try:
            with _own_signal_handlers():
                # As errors, Ray would log the tracebacks of its parts that fail to start.
                return ray.init(address, job_config=job, logging_level=logging.CRITICAL, log_to_driver=False)
        finally:
            logging.getLogger("ray").setLevel(logging.ERROR)

    with surviving_hangups(), full_disk_explained(), ExitStack() as stack:
        compat.silence_worker_logs(until=stack)
        if address == "local":
            session = _start_locally(init, ray.shutdown, observer, until=stack)
        else:
            stack.callback(ray.shutdown)
            try:
                session = init()
            except ray.exceptions.AuthenticationError as error:
                raise token_refused(address, error) from None
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                if full_disk_message(error):
                    raise
                raise TunewrightError(
                    f"cannot join Ray at `{address}`: {error}\nRun this on one of the cluster's nodes, "
                    "send it there with `tunewright submit`, or use --address local."
                ) from None
        _own_dashboard.append(session.dashboard_url)
        stack.callback(_own_dashboard.pop)
        if url := dashboard_url():
            hint = " (`ray get-auth-token` prints the token that it asks for)"
            observer.notice(f"Ray dashboard: {url}{hint if compat.asks_for_a_token() else ''}")
        yield


def _start_locally(
    init: Callable[[], Any], shutdown: Callable[[], None], observer: Observer, until: ExitStack
) -> Any:
    startup.require_space()
    observer.notice("Starting a local Ray cluster.")
    home = Path(until.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-")))
    variables = _local_variables(home) | startup.patient_variables()
    processes = until.enter_context(ExitStack())

    def attempt() -> Any:
        # The cluster's agents would outlive a driver that is killed, and all of it a start that fails.
        mark = new_mark()
        processes.enter_context(closing(Reaper(mark)))
        processes.callback(shutdown)
        with environment(mark | variables), ExitStack() as starting:
            compat.keep_to_loopback(until=starting)
            return init()

    return startup.start(attempt, processes.close, observer)


def dashboard_url() -> str | None:
    """That of the connected cluster, if it has one."""
    address = _own_dashboard[-1] if _own_dashboard else compat.dashboard_address()
    return f"http://{address}" if address else None


def token_refused(address: str, error: Exception) -> TunewrightError:
    cause = str(error).strip().splitlines()[0].partition(". ")[0]
    return TunewrightError(
        f"Ray at `{address}` needs the cluster's token ({cause}). "
        "`ray get-auth-token` prints it on the head. Put it in RAY_AUTH_TOKEN or ~/.ray/auth_token here, "
        "or set RAY_AUTH_MODE=disabled if the cluster has none."
    )


def _require_a_listener(address: str) -> None:
    """Refuses a wrong address, which Ray itself would try for minutes."""
    if "://" in address:
        raise InputError(
            f"`{address}` is no head's HOST:PORT; from outside the cluster, use `tunewright submit`",
            "--address",
        )
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
    except ValueError:
        raise InputError(f"`{address}` should be HOST:PORT, `auto` or `local`", "--address") from None
    try:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise TunewrightError(
            f"cannot reach Ray at `{address}`: {error.strerror or error}. "
            "Give a running head's address with --address, or use --address local."
        ) from None


@contextmanager
def _own_signal_handlers() -> Iterator[None]:
    """Keeps our SIGTERM handler, which Ray replaces with one that exits without a word."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _local_variables(home: Path) -> dict[str, str]:
    """For a local cluster's processes, which get `home` as theirs and still find the user's files."""
    compat.share_the_token(home)
    return compat.loopback_variables(home) | {
        USERS_HOME_VARIABLE: str(Path.home()),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
        "XDG_CACHE_HOME": str(cache_home()),
    }
