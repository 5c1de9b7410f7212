"""The trial that is running in this process, as the user's own code sees it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.trial import Job

# Where a command finds its folder.
FOLDER_VARIABLE = "TUNEWRIGHT_TRIAL_DIR"


class Pruned(Exception):
    """Ends a trial as `pruned`, with the metrics of its latest epoch. `report` raises it, and so may you."""


class RunningTrial:
    """What `current_trial` gives."""

    def __init__(self, job: Job, folder: Path | None, send: Callable[[Any, bool], bool]) -> None:
        """`send` takes an epoch and whether the folder is in use, and says whether to stop."""
        self.number = job.number or 0
        self._job, self._folder, self._send = job, folder, send
        self._process_id, self._lock = os.getpid(), threading.Lock()
        self._uses_folder = self._has_ended = False
        # Whether it was told to stop. It is then pruned, whatever becomes of the exception.
        self.is_pruned = False

    @property
    def seed(self) -> int:
        """Below 2**31. It follows from the search's seed and the parameters, and is new for each repeat."""
        return Random(f"{self._job.seed} {self._job.params}").getrandbits(31)

    @property
    def dir(self) -> Path:
        """A folder of its own, which ends up as RUN/trials/N. A trial that runs again finds it filled."""
        if self._folder is None:
            raise InputError("this trial has no folder, as it belongs to no run")
        if not self._uses_folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._uses_folder = True
        return self._folder

    def report(self, metrics: Any) -> None:
        """Records one epoch: a dict of metrics, or a number. Raises `Pruned` if the trial is to stop here."""
        if os.getpid() != self._process_id:
            raise InputError("only the trial's own process can report; send it the metrics from this one")
        with self._lock:
            if self._has_ended:
                raise InputError(
                    f"trial {self.number} has ended; call `current_trial()` in each trial, and keep no copy"
                )
            self.is_pruned = self.is_pruned or self._send(metrics, self._uses_folder)
        if self.is_pruned:
            raise Pruned(f"trial {self.number} was stopped early")


_current: RunningTrial | None = None


def current_trial() -> RunningTrial:
    """The trial that this process is running, from any thread or callback."""
    if _current is None:
        raise InputError(
            "no trial is running in this process; use `current_trial()` and Tunewright's callbacks "
            "inside the function that a search runs"
        )
    return _current


@contextmanager
def running(trial: RunningTrial) -> Iterator[RunningTrial]:
    global _current
    _current = trial
    try:
        yield trial
    finally:
        _current = None
        with trial._lock:
            trial._has_ended = True
