"""Looks after the trials' folders of a run, and deletes the files of all but the best trials."""

import itertools
import uuid
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path

from tunewright.core.objective import Objective
from tunewright.core.trial import Trial
from tunewright.core.trial_files import TRIALS_NAME, remove_written_files
from tunewright.core.workers import Observer


class BestFiles(Observer):
    """Keeps the files of the best `count` trials, and of a front. Every log stays."""

    def __init__(self, objective: Objective, count: int, contenders: int = 0) -> None:
        """Until `conclude`, it also keeps that many `contenders` for the finals, and former finalists."""
        self._objective, self._count, self._contenders = objective, count, contenders
        self._kept: list[Trial] = []

    def begin(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        self.weed(earlier)

    def trial(self, trial: Trial) -> None:
        self.weed([*self._kept, trial])

    def conclude(self, trials: Iterable[Trial]) -> None:
        self._contenders = 0
        self.weed(trials)

    def weed(self, trials: Iterable[Trial]) -> None:
        trials = [trial for trial in trials if not (self._contenders and self._objective.was_repeated(trial))]
        count = max(self._count, self._contenders)
        front = self._objective.front(trials) if self._objective.further_goals else []
        kept = {trial.number: trial for trial in (*self._objective.rank(trials)[:count], *front)}
        self._kept = list(kept.values())
        for trial in trials:
            if trial.number not in kept:
                remove_written_files(trial.dir)


def set_strays_aside(run: Path, numbers: Set[int]) -> None:
    """A folder whose trial is not on record would pass for the checkpoint of the next with its number."""
    for path in (run / TRIALS_NAME).glob("[0-9]*"):
        if path.suffix == ".stop":
            path.unlink()
        elif path.name.isdecimal() and int(path.name) not in numbers:
            names = (path.with_name(f"unrecorded-{path.name}-{count}") for count in itertools.count(1))
            path.rename(next(name for name in names if not name.exists()))


@contextmanager
def marked(run: Path) -> Iterator[Path]:
    """A file by which a worker knows that it sees this very folder, and not a copy at the same path."""
    for stale in run.glob(".driver-*"):
        stale.unlink()
    mark = run / f".driver-{uuid.uuid4().hex}"
    mark.touch()
    try:
        yield mark
    finally:
        mark.unlink(missing_ok=True)
