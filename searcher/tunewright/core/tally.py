"""A search's progress in one line."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from tunewright.core.objective import Objective
from tunewright.core.trial import Status, Trial, describe


class Tally:
    def __init__(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        self.title, self.total, self.objective = title, total, objective
        self.done = self._done_before = len(earlier)
        self.failures = Counter(trial.status for trial in earlier if trial.error)
        self._pruned = sum(trial.status is Status.PRUNED for trial in earlier)
        self._missed = sum(bool(trial.missed) for trial in earlier)
        self.best = next(iter(objective.rank(earlier)), None)
        self._started = time.monotonic()

    def add(self, trial: Trial) -> None:
        if self.done == self._done_before:
            # Starting the workers is no part of the rate.
            self._started = time.monotonic() - trial.seconds
        self.done += 1
        if trial.error:
            self.failures[trial.status] += 1
        self._pruned += trial.status is Status.PRUNED
        self._missed += bool(trial.missed)
        costs, eligible = self.objective.costs, trial.ok and not trial.missed
        if eligible and (self.best is None or costs(trial.metrics) < costs(self.best.metrics)):
            self.best = trial

    def summary(self, running: bool) -> str:
        parts = [f"{self.done}/{max(self.total, self.done) if self.total else '?'} done"]
        if best := self.best:
            values = {goal.metric: best.metrics[goal.metric] for goal in self.objective.goals}
            parts.append(f"best {describe(values)}")
        else:
            parts.append("no best yet")
        if self._missed:
            parts.append(f"{self._missed} missed `require`")
        if self._pruned:
            parts.append(f"{self._pruned} pruned")
        failures = self.failures.copy()  # another thread may be adding to it
        kinds = ", ".join(f"{count} {status}" for status, count in failures.items())
        parts.append(
            f"{failures.total()} failed" + (f" ({kinds})" if set(failures) - {Status.FAILED} else "")
        )
        if running and self.total and self.total > self.done > self._done_before + 1:
            pace = (time.monotonic() - self._started) / (self.done - self._done_before)
            parts.append(f"{timedelta(seconds=round(pace * (self.total - self.done)))} left")
        return ", ".join(parts)
