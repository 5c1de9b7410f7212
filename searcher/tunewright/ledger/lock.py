"""Keeps a run's folder to one driver, and tells others whether it has one."""

import fcntl
import os
import time
import weakref
from pathlib import Path
from typing import IO

from tunewright.core.errors import InputError

_LOCK_NAME = "driver.lock"
_SECONDS_BETWEEN_TRIES = 0.002
_held: "weakref.WeakSet[IO[str]]" = weakref.WeakSet()


def _close_copies() -> None:
    """A forked helper, such as a process pool's, would keep the folder locked for as long as it lives."""
    for lock in list(_held):
        lock.close()


os.register_at_fork(after_in_child=_close_copies)


def take_lock(folder: Path) -> IO[str]:
    """The system releases it when the driver ends, however that happens."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK_NAME).open("w")
    except OSError as error:
        raise InputError(
            f"cannot be written ({error.strerror}); choose another folder", file=str(folder)
        ) from None
    while not _locks(lock, fcntl.LOCK_EX):
        if is_running(folder):
            lock.close()
            raise InputError(
                "is in use by a running search; wait for it or stop it, or `close` its Study",
                file=str(folder),
            )
        # It was only another's `is_running`, which lets go at once.
        time.sleep(_SECONDS_BETWEEN_TRIES)
    _held.add(lock)
    return lock


def is_running(folder: str | Path) -> bool:
    """Whether a driver is at work in the folder. Asking writes nothing, and turns no driver away."""
    try:
        with Path(folder, _LOCK_NAME).open() as lock:
            return not _locks(lock, fcntl.LOCK_SH)
    except OSError:
        return False


def _locks(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
