"""What a trial would have ended with, in all goals and requirements, and whether that can still win."""

import math
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from tunewright.core.objective import Objective, no_worse, shortfall_of
from tunewright.core.parameters import is_number
from tunewright.core.score import Score
from tunewright.core.trial import Metrics, Params, Status, Trial
from tunewright.study.curve_model import CurveModel, Outlook, Series
from tunewright.study.lengths import Lengths

# The forecasts for similar configurations err alike, so a strategy must not average their errors away.
_SHARED_ERRORS = 2.5
# A trial goes on if it would win with this much luck, in standard deviations. The luck grows with each
# doubling of the epochs since one last finished, as only a long run can show that slow starters win.
_LUCK, _LUCK_PER_DOUBLING = 0.1, 0.9
# The gain that is worth a whole trial just after one has finished, as a share of the distance from the best
# to the median of the latest results. It falls to 0 once stopped trials add up to this many whole ones.
_WORTHWHILE_GAIN, _WAITING_TRIALS, _LATEST_RESULTS = 0.5, 1.5, 100
# A search that no longer gains this share of that distance may be stopping the very trials that would win.
# So after each whole trial's worth of stopped ones, the luck grows with each doubling of that stall.
_NOTICEABLE_GAIN, _LUCK_OF_A_STALL = 0.1, 1.5


class Progress:
    """A trial's results so far: with `at: best`, those of its best epoch up to each."""

    def __init__(self, objective: Objective, params: Params) -> None:
        self._objective, self.params = objective, params
        self.count = 0
        # The epochs with a value for every goal, and for each its gap to the requirements and its costs.
        self.epochs: list[int] = []
        self.standings: list[tuple[float, tuple[float, ...]]] = []

    def add(self, metrics: Metrics) -> None:
        self.count += 1
        objective = self._objective
        standing = objective.epoch_standing(objective.addressed(metrics), self.params)
        if objective.at_best and self.standings:
            standing = min(standing or self.standings[-1], self.standings[-1])
        if standing:
            self.epochs.append(self.count)
            self.standings.append(standing)


class Forecaster:
    """It learns from ended trials alone, so the ledger's trials rebuild it."""

    def __init__(
        self, objective: Objective, planned_epochs: Callable[[Params], int | None] = lambda _: None
    ) -> None:
        self._objective = objective
        self.lengths = Lengths(objective.settings, planned_epochs)
        self._by_goal, self._of_gap = [CurveModel() for _ in objective.goals], CurveModel()
        # The costs of the finished trials that meet the requirements, and that no other beats.
        self.front: list[tuple[float, ...]] = []
        self._epochs_since_finish = self._epochs_since_gain = 0
        # Measured or forecast.
        self._latest_costs: deque[tuple[float, ...]] = deque(maxlen=_LATEST_RESULTS)

    def learn(self, trial: Trial) -> None:
        if trial.ok:
            self.lengths.learn(trial)
            self._epochs_since_finish = 0
        elif trial.status is Status.PRUNED:
            self._epochs_since_finish += len(trial.epochs)
        else:
            return
        self._epochs_since_gain += len(trial.epochs)
        progress, may_win = self._progress(trial), False
        if trial.ok and (result := self._objective.epoch_standing(trial.metrics, trial.params)):
            gap, costs = result
            self._latest_costs.append(costs)
            progress.standings[-1:] = [result] if progress.standings else []
            if (may_win := not gap) and not self._is_beaten(costs):
                if not self._is_beaten(self._handicapped(costs, _NOTICEABLE_GAIN)):
                    self._epochs_since_gain = 0
                self.front = [costs, *(other for other in self.front if not no_worse(costs, other))]
        elif outlooks := self._outlooks(progress):
            self._latest_costs.append(tuple(each.cost() for each in outlooks))
        if progress.epochs:
            for model, series in zip(self._by_goal, self._costs(progress, trial.ok), strict=True):
                model.learn(series, may_win=may_win)
            if gaps := self._gaps(progress, trial.ok):
                self._of_gap.learn(gaps, may_win=may_win)

    def score(self, trial: Trial, *, may_lead: bool = False) -> Score | None:
        """That of the objective, with a forecast if the trial was stopped early."""
        score = self._objective.score(trial)
        if not (score and trial.status is Status.PRUNED):
            return score
        if not (outlooks := self._outlooks(progress := self._progress(trial))):
            return score
        gap, costs = self._gap(progress), [each.cost() for each in outlooks]
        if not (gap or may_lead):
            # A rule that ignores forecasts stops all trials like this one, so they must not be chased.
            lowest = (math.nextafter(min(each), math.inf) for each in zip(*self.front, strict=True))
            costs = list(map(max, costs, lowest))
        doubts = tuple(_SHARED_ERRORS * each.doubt for each in outlooks)
        return replace(score, forecast=Score(shortfall_of(gap), tuple(costs), doubts=doubts))

    def is_hopeless(self, progress: Progress, *, gains_can_wait: bool) -> bool:
        """Never for one that would join the front if it ended now."""
        if not (outlooks := self._outlooks(progress)):
            return False
        waited = self._epochs_since_finish / self.lengths.longest
        luck = _LUCK + _LUCK_PER_DOUBLING * math.log2(1 + waited)
        if self._gap(progress, luck):
            return True
        gap, costs = progress.standings[-1]
        if not (0 < gap < math.inf or self._is_beaten(costs)):
            return False
        if waited > 1:
            stall = self._epochs_since_gain / self.lengths.longest
            luck = max(luck, _LUCK_OF_A_STALL * math.log2(1 + stall))
        elif gains_can_wait and (share := _WORTHWHILE_GAIN * (1 - waited / _WAITING_TRIALS)) > 0:
            expected = tuple(each.cost(_LUCK) for each in outlooks)
            if self._is_beaten(self._handicapped(expected, share)):
                return True
        return self._is_beaten(tuple(each.cost(luck) for each in outlooks))

    def _handicapped(self, costs: tuple[float, ...], share: float) -> tuple[float, ...]:
        """Worse by this share of the distance from the best to the median of the latest results."""
        pairs = zip(costs, zip(*self._latest_costs, strict=True), strict=True)
        return tuple(cost + share * (statistics.median(latest) - min(latest)) for cost, latest in pairs)

    def _is_beaten(self, costs: tuple[float, ...]) -> bool:
        return any(no_worse(other, costs) for other in self.front)

    def _progress(self, trial: Trial) -> Progress:
        progress = Progress(self._objective, trial.params)
        for metrics in trial.epochs:
            progress.add(metrics)
        return progress

    def _outlooks(self, progress: Progress) -> list[Outlook]:
        """For each goal, or for none."""
        if not progress.epochs:
            return []
        pairs = zip(self._by_goal, self._costs(progress), strict=True)
        outlooks = list(filter(None, (model.outlook(each, self.lengths.longest) for model, each in pairs)))
        return outlooks if len(outlooks) == len(self._by_goal) else []

    def _gap(self, progress: Progress, luck: float = 0.0) -> float:
        """0 unless it misses a requirement now, and is expected to at its end."""
        gaps = self._gaps(progress)
        outlook = gaps and gaps.costs[-1] and self._of_gap.outlook(gaps, self.lengths.longest)
        return max(outlook.cost(luck), 0.0) if outlook else 0.0

    def _costs(self, progress: Progress, is_finished: bool = False) -> list[Series]:
        length = self.lengths.expected(progress.params)
        by_goal = zip(*(costs for _, costs in progress.standings), strict=True)
        return [Series(progress.epochs, costs, length, is_finished) for costs in by_goal]

    def _gaps(self, progress: Progress, is_finished: bool = False) -> Series | None:
        """A requirement on a metric that comes only at the end cannot be judged before."""
        if not self._objective.require:
            return None
        pairs = zip(progress.epochs, progress.standings, strict=True)
        if not (gaps := {epoch: gap for epoch, (gap, _) in pairs if is_number(gap)}):
            return None
        return Series(list(gaps), list(gaps.values()), self.lengths.expected(progress.params), is_finished)
