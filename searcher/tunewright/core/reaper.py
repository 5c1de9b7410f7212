"""Ends the processes that carry a mark in their environment, also once their owner was killed outright.

A mark is inherited, so it finds those that have left their parent, process group and session.
"""

import os
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress

import psutil

# Waits on a pipe that only the owner holds open. A process of its own works even when the
# marked ones are stuck in native code, and a shell costs next to nothing until then.
_WATCHDOG = 'read -r _; exec "$@"'


def new_mark() -> dict[str, str]:
    """Variables to start a process with. Each mark has a name of its own, so that marks nest."""
    # Without the second, a process that sets its title, as Ray's do, overwrites its environment.
    return {f"TUNEWRIGHT_OWNER_{uuid.uuid4().hex}": "1", "SPT_NOENV": "1"}


class Watchdog:
    """Runs a command if this process ends before `close`."""

    def __init__(self, command: Sequence[str]) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sweeper", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def is_closed(self) -> bool:
        assert self._shell.stdin
        return self._shell.stdin.closed

    def close(self) -> None:
        assert self._shell.stdin
        self._shell.kill()
        self._shell.wait()
        self._shell.stdin.close()


class Reaper:
    def __init__(self, mark: dict[str, str], group: int = 0) -> None:
        """The process group, if one is given, ends too."""
        self._mark, self._group = mark, group
        self._watchdog = Watchdog([sys.executable, "-P", __file__, str(group), *mark])

    def close(self) -> None:
        if not self._watchdog.is_closed:
            sweep(self._mark, self._group)
            self._watchdog.close()


def sweep(mark: Iterable[str], group: int) -> None:
    """Kills the marked processes now, and the process group unless it is 0."""
    name = next(iter(mark))
    ended: set[psutil.Process] = set()
    # One may have started another just before it was killed.
    while found := _marked(name) - ended:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        ended |= found
    if group:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def _marked(name: str) -> set[psutil.Process]:
    """With their descendants, which may have been given an empty environment."""
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)) not in found and name in process.environ():
                found.add(process)
                found.update(process.children(recursive=True))
    return found


if __name__ == "__main__":
    sweep(sys.argv[2:], int(sys.argv[1]))
