"""Decides after each epoch whether a trial goes on."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tunewright.core.objective import Objective, no_worse
from tunewright.core.options import EarlyStopping
from tunewright.core.parameters import is_number
from tunewright.core.score import Score
from tunewright.core.space import Space
from tunewright.core.trial import Epoch, Metrics, Params, Trial
from tunewright.strategies.options import SearchOptions
from tunewright.study.curve_model import marks
from tunewright.study.forecasts import Forecaster, Progress

# A forecast stops no trial before this share of its epochs.
_FIRST_VERDICT = 1 / 16
# In the last trials of a budget, any gain is worth finishing.
_CLOSING_TRIALS = 15


def refining_trials(options: SearchOptions, space: Space) -> float:
    """Among this many first trials, one that promises only a small gain need not finish.

    While `guided` closes in on real numbers, nearly half its trials beat the best, and finishing them would
    take most of the epochs. It learns from the forecast instead, and soon proposes a better one nearby.
    """
    if options.strategy != "guided" or not space.continuous:
        return 0
    return (options.trial_limit or math.inf) - _CLOSING_TRIALS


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


class _AshaRule:
    def __init__(self, objective: Objective, options: EarlyStopping, forecaster: Forecaster) -> None:
        self._objective, self._options, self._forecaster = objective, options, forecaster
        self._by_goal = [Asha(options) for _ in objective.goals]
        # Epochs that miss a requirement compete apart, so that they set no bar for those that meet it.
        self._by_gap = Asha(options)
        self._costs_at: dict[int, list[tuple[float, ...]]] = defaultdict(list)
        self._running: dict[int, _Standing] = {}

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
            if self._is_behind(number, params, rung, metrics) and self._forecaster.front:
                standing.behind_since = epoch
        if standing.behind_since is None or epoch < standing.behind_since:
            return False
        return not self._forecaster.lengths.may_be_last(params, epoch, standing.behind_since)

    def replay(self, trial: Trial) -> None:
        for epoch, metrics in enumerate(trial.epochs, 1):
            self.stops(trial.number, trial.params, Epoch(epoch, metrics))

    def forget(self, number: int) -> None:
        self._running.pop(number, None)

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


@dataclass
class _Watch:
    progress: Progress
    marks_passed: int = 0
    is_hopeless: bool = False


class _ForecastRule:
    """Stops a trial once its curve is unlikely to end better than the best."""

    def __init__(
        self, objective: Objective, options: EarlyStopping, forecaster: Forecaster, refining: float
    ) -> None:
        self._objective, self._grace_epochs, self._forecaster = objective, options.grace_epochs, forecaster
        self._refining = refining
        self._running: dict[int, _Watch] = {}

    def stops(self, number: int, params: Params, latest: Epoch) -> bool:
        if latest.number == 1 or number not in self._running:
            self._running[number] = _Watch(Progress(self._objective, params))
        watch, lengths = self._running[number], self._forecaster.lengths
        watch.progress.add(metrics := self._objective.addressed(latest.metrics))
        if not (self._forecaster.front and lengths.longest):
            return False
        length = lengths.expected(params) or lengths.longest
        if latest.number >= length or any(goal.metric not in metrics for goal in self._objective.goals):
            return False
        # It takes two epochs to see which way a curve goes.
        if latest.number < max(self._grace_epochs, round(length * _FIRST_VERDICT), min(2, length - 1)):
            return False
        passed = int(np.searchsorted(np.round(marks(lengths.longest) * length), latest.number, "right"))
        if passed != watch.marks_passed and not watch.is_hopeless:
            has_value = watch.progress.epochs[-1:] == [watch.progress.count]
            watch.marks_passed = passed
            watch.is_hopeless = not has_value or self._forecaster.is_hopeless(
                watch.progress, gains_can_wait=number < self._refining
            )
        return watch.is_hopeless

    def replay(self, trial: Trial) -> None:
        """Its verdicts leave no trace."""

    def forget(self, number: int) -> None:
        self._running.pop(number, None)


class Pruner:
    """Its verdicts and scores follow from the epochs alone, so the ledger's trials rebuild it."""

    def __init__(
        self,
        objective: Objective,
        options: EarlyStopping,
        planned_epochs: Callable[[Params], int | None] = lambda _: None,
        refining: float = 0,
    ) -> None:
        """`refining` is what `refining_trials` gives."""
        self._forecaster = Forecaster(objective, planned_epochs)
        self._rule = (
            _AshaRule(objective, options, self._forecaster)
            if options.rule == "asha"
            else _ForecastRule(objective, options, self._forecaster, refining)
        )

    def stops(self, number: int, params: Params, latest: Epoch) -> bool:
        return self._rule.stops(number, params, latest)

    def replay(self, trial: Trial) -> None:
        """For a recorded trial, before `ended`."""
        self._rule.replay(trial)

    def score(self, trial: Trial) -> Score | None:
        """What a strategy is told of a trial, before `ended`."""
        return self._forecaster.score(trial, may_lead=isinstance(self._rule, _ForecastRule))

    def ended(self, trial: Trial) -> None:
        self._forecaster.learn(trial)
        self._rule.forget(trial.number)
