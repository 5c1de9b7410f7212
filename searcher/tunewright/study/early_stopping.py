"""Decides after each epoch whether a trial goes on."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tunewright.core.objective import Objective, no_worse
from tunewright.core.options import EarlyStopping
from tunewright.core.parameters import is_number
from tunewright.core.trial import Epoch, Metrics, Params, Trial


class Asha:
    """The rung rule of asynchronous successive halving, with the verdicts of Ray Tune's scheduler."""

    def __init__(self, options: EarlyStopping) -> None:
        self._percentile = (1 - 1 / options.reduction_factor) * 100
        self._rewards_at: dict[int, dict[int, float]] = defaultdict(dict)

    def stops(self, number: int, rung: int, cost: float) -> bool:
        """Whether the trial is outside the best 1 / `reduction_factor` of those that came before it."""
        rewards = self._rewards_at[rung]
        if number in rewards:
            return False
        earlier, rewards[number] = list(rewards.values()), -cost
        return bool(earlier and -cost < np.nanpercentile(earlier, self._percentile))


@dataclass
class _Standing:
    next_rung: int
    # The epoch at which it fell behind.
    behind_since: int | None = None
    # Its best epoch so far, where that is what counts.
    best: Metrics | None = None


class Pruner:
    """Its verdicts follow from the epochs alone, so the ledger's trials rebuild it."""

    def __init__(
        self,
        objective: Objective,
        options: EarlyStopping,
        planned_epochs: Callable[[Params], int | None] = lambda _: None,
    ) -> None:
        self._objective, self._options, self._planned_epochs = objective, options, planned_epochs
        self._by_goal = [Asha(options) for _ in objective.goals]
        # Epochs that miss a requirement compete apart, so that they set no bar for those that meet it.
        self._by_gap = Asha(options)
        self._costs_at: dict[int, list[tuple[float, ...]]] = defaultdict(list)
        self._running: dict[int, _Standing] = {}
        self._has_result = False
        self._lengths: set[int] = set()
        # The settings and parameters that have equalled the number of epochs in every finished trial.
        self._length_names: set[str] = set()

    def stops(self, number: int, params: Params, latest: Epoch) -> bool:
        """A trial that runs once more keeps its standing, so it enters no rung twice."""
        epoch, metrics = latest.number, self._objective.addressed(latest.metrics)
        standing = self._running.setdefault(number, _Standing(self._options.grace_epochs))
        if epoch == 1:
            standing.best = None
        if any(goal.metric not in metrics for goal in self._objective.goals):
            return False
        if self._objective.at_best:
            standing.best = metrics = self._better(standing.best or metrics, metrics, params)
        if standing.behind_since is None and epoch >= standing.next_rung:
            while standing.next_rung <= epoch:
                rung = standing.next_rung
                standing.next_rung *= self._options.reduction_factor
            # Until one has finished, those ahead might all fail and leave the search with nothing.
            if self._is_behind(number, params, rung, metrics) and self._has_result:
                standing.behind_since = epoch
        if standing.behind_since is None or epoch < standing.behind_since:
            return False
        return not self._may_be_last(params, epoch, standing.behind_since)

    def replay(self, trial: Trial) -> None:
        for epoch, metrics in enumerate(trial.epochs, 1):
            self.stops(trial.number, trial.params, Epoch(epoch, metrics))

    def ended(self, trial: Trial) -> None:
        self._running.pop(trial.number, None)
        if not trial.ok:
            return
        self._has_result |= not self._objective.gap(trial.metrics, trial.params)
        length, config = len(trial.epochs), {**self._objective.settings, **trial.params}
        names = {name for name, value in config.items() if value == length}
        self._length_names = self._length_names & names if self._lengths else names
        self._lengths.add(length)

    def _better(self, earlier: Metrics, latest: Metrics, params: Params) -> Metrics:
        old, new = (self._objective.epoch_standing(each, params) for each in (earlier, latest))
        return latest if old is None or (new is not None and new < old) else earlier

    def _is_behind(self, number: int, params: Params, rung: int, metrics: Metrics) -> bool:
        if not all(is_number(metrics[goal.metric]) for goal in self._objective.goals):
            return True
        if is_number(gap := self._objective.gap(metrics, params)) and gap > 0:
            return self._by_gap.stops(number, rung, gap)
        costs = self._objective.costs(metrics)
        verdicts = [each.stops(number, rung, cost) for each, cost in zip(self._by_goal, costs, strict=True)]
        # The middle of a front is among the best in no single goal.
        behind = all(verdicts) and any(no_worse(other, costs) for other in self._costs_at[rung])
        self._costs_at[rung].append(costs)
        return behind

    def _may_be_last(self, params: Params, epoch: int, behind_since: int) -> bool:
        if planned := self._planned_epochs(params):
            return epoch >= planned
        # A user's generator shows that it has more only by running another epoch.
        if not self._length_names:
            return epoch == behind_since or epoch in self._lengths
        config = {**self._objective.settings, **params}
        return self._lengths == {epoch} or any(config.get(name) == epoch for name in self._length_names)
