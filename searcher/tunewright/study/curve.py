"""A running trial's epochs, over all the times that it has started."""

from collections.abc import Sequence
from dataclasses import replace

from tunewright.core.objective import Objective
from tunewright.core.parameters import is_number
from tunewright.core.trial import Epoch, Epochs, Metrics, Outcome, Status

# Metrics by which a trial counts its own epochs.
_COUNTERS = ("epoch", "step", "iteration")


class Curve:
    def __init__(self, recorded: Sequence[Metrics], objective: Objective) -> None:
        self._epochs, self._objective = list(recorded), objective
        # How many stay from before the latest start that was heard of.
        self._kept = len(recorded)

    def extend(self, new: Epochs) -> list[Epoch]:
        """The epochs that are news. After a start, that is all of them."""
        if is_start := new.first == 0:
            self._kept = self._staying(new.metrics[0]) if new.from_checkpoint else 0
        known = self._kept + new.first
        self._epochs[known:] = new.metrics
        since = 0 if is_start else known
        return [Epoch(number, each) for number, each in enumerate(self._epochs[since:], since + 1)]

    def completed(self, outcome: Outcome) -> Outcome:
        """With the epochs from before its checkpoint."""
        if not outcome.from_checkpoint:
            return outcome
        if outcome.epochs:
            return replace(outcome, epochs=[*self._before(outcome.epochs), *outcome.epochs])
        # It had no epoch left to run.
        has_result = self._epochs and outcome.status in (Status.OK, Status.PRUNED)
        metrics = self._epochs[-1] | outcome.metrics if has_result else outcome.metrics
        return replace(outcome, epochs=self._epochs, metrics=metrics)

    def _before(self, latest: Sequence[Metrics]) -> list[Metrics]:
        is_known = self._epochs[self._kept : self._kept + 1] == latest[:1]
        return self._epochs[: self._kept if is_known else self._staying(latest[0])]

    def _staying(self, first: Metrics) -> int:
        """How many recorded epochs come before the first of a trial that found files in its folder.

        It may not have gone on from them, and its checkpoint may be older than its latest report.
        """
        epochs = self._epochs
        for name in _COUNTERS:
            if all(is_number(each.get(name)) for each in (first, *epochs)):
                return next((at for at, each in enumerate(epochs) if each[name] >= first[name]), len(epochs))
        metric = self._objective.metric
        value, *values = (self._objective.addressed(each).get(metric) for each in (first, *epochs))
        # Seeded alike, an epoch that runs again gives the same value. A flat curve tells nothing.
        return values.index(value) if value is not None and values.count(value) == 1 else len(epochs)
