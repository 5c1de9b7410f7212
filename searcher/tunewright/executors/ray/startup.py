"""Gives a local cluster time to start on a loaded machine, and says why one did not."""

import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from tunewright.core.errors import TunewrightError
from tunewright.core.workers import Observer
from tunewright.executors.pool import WAIT_VARIABLE, chosen_wait
from tunewright.executors.ray import compat
from tunewright.formats.disks import is_nearly_full, temporary_folder

Session = TypeVar("Session")

_LEAST_SECONDS = 100
_MAX_CAUSE_LENGTH = 300
_ATTEMPTS = 3


class _NodeDied(Exception):
    pass


def allowed_seconds() -> int:
    return math.ceil(max(chosen_wait() or 0, _LEAST_SECONDS))


def patient_variables() -> dict[str, str]:
    """Ray's own limits are between 20 and 60 s. Those that the user has set are kept."""
    seconds = allowed_seconds()
    limits = {
        "RAY_gcs_server_port_wait_time_s": seconds,
        "RAY_raylet_start_wait_time_s": seconds,
        "RAY_agent_register_timeout_ms": 1000 * seconds,
        "RAY_worker_register_timeout_seconds": seconds,
        "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": seconds,
    }
    return {name: os.environ.get(name, str(limit)) for name, limit in limits.items()}


def require_space() -> None:
    """Without it Ray's processes die unheard, and are waited for."""
    if is_nearly_full(folder := _rays_folder()):
        raise TunewrightError(
            f"Ray cannot start, because the disk of {folder} is full; "
            "free some space, set RAY_TMPDIR to another disk, or use --executor local"
        )


def start(init: Callable[[], Session], end_processes: Callable[[], None], observer: Observer) -> Session:
    """Calls `init`, and again if the node dies. It does when its agents take over 15 s, which is fixed."""
    attempt, deadline = 1, math.inf
    earlier = set(psutil.Process().children())

    def is_worth_waiting() -> bool:
        if not any(map(_is_a_live_node, set(psutil.Process().children()) - earlier)):
            raise _NodeDied("its node died while starting")
        return time.monotonic() < deadline

    with ExitStack() as stack:
        compat.wait_for_the_node(is_worth_waiting, until=stack)
        while True:
            deadline = time.monotonic() + allowed_seconds()
            try:
                return init()
            except Exception as error:  # Ray raises a bare Exception for some time-outs
                end_processes()
                require_space()
                if not isinstance(error, _NodeDied) or attempt == _ATTEMPTS:
                    raise _explained(error) from None
            attempt += 1
            observer.notice("Ray's node died while starting; trying again.")


def _is_a_live_node(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.name() == "raylet" and process.status() != psutil.STATUS_ZOMBIE
    return False


def _rays_folder() -> Path:
    return Path(os.environ.get("RAY_TMPDIR") or temporary_folder(), "ray")


def _explained(error: Exception) -> TunewrightError:
    cause = str(error).strip().partition("\n")[0].partition(". ")[0][:_MAX_CAUSE_LENGTH].rstrip(".")
    if isinstance(error, OSError) and not isinstance(error, ConnectionError | TimeoutError):
        remedy = f"Set RAY_TMPDIR to a writable folder with a short path, in place of {_rays_folder().parent}"
    else:
        remedy = (
            f"Its logs are in {_rays_folder() / 'session_latest/logs'}. "
            f"On a busy machine, set {WAIT_VARIABLE} above {allowed_seconds()}"
        )
    return TunewrightError(
        f"the local Ray cluster did not start: {cause or type(error).__name__}. "
        f"{remedy}. With --executor local, a search needs no Ray."
    )
