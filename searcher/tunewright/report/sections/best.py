"""The best configuration: how well it is known, and what it gains."""

import math
from dataclasses import dataclass

from tunewright.core.objective import REPEATS, Objective
from tunewright.core.parameters import is_number
from tunewright.core.trial import Params, Trial
from tunewright.ledger.metadata import RunMetadata
from tunewright.report.results import ReportedResults
from tunewright.report.wording import counted, number

_LEADERS = 5
# A kernel's `spread` is relative, so it holds for its rates too.
_KERNEL_METRICS = ("time_ms", "gflops", "gbps")


@dataclass(frozen=True)
class Measurement:
    trial: Trial
    value: float
    # None if the trial reported none.
    spread: float | None
    # Where the spread comes from, in words.
    basis: str


@dataclass(frozen=True)
class Gain:
    """Of the best trial over a baseline."""

    baseline: Measurement
    is_default: bool
    # In the metric's unit, and positive for a gain.
    amount: float
    spread: float | None
    headline: str
    # Where only the best was timed again, and the machine may have drifted: the gain before that.
    at_first: str | None

    @property
    def within_noise(self) -> bool:
        return self.spread is not None and abs(self.amount) <= self.spread


@dataclass(frozen=True)
class Best:
    leaders: list[Measurement]
    gain: Gain | None

    @property
    def winner(self) -> Measurement:
        return self.leaders[0]

    def changes(self, rival: Measurement) -> Params:
        """Its parameters that differ from the winner's."""
        own = self.winner.trial.params
        return {name: value for name, value in rival.trial.params.items() if own.get(name, ...) != value}

    @property
    def close_rivals(self) -> list[Measurement]:
        """The runners-up that the measurements do not tell from the winner."""
        return [
            rival
            for rival in self.leaders[1:]
            if (noise := joint_spread(self.winner, rival)) and abs(rival.value - self.winner.value) <= noise
        ]


def best(results: ReportedResults) -> Best | None:
    if not results.ranked:
        return None
    leaders = [measured(results, trial) for trial in results.ranked[:_LEADERS]]
    return Best(leaders, _gain(results, leaders[0]))


def measured(results: ReportedResults, trial: Trial) -> Measurement:
    metric, metrics = results.objective.metric, trial.metrics
    value = metrics[metric]
    if trial.problem and metric in _KERNEL_METRICS and metrics.get("runs", 0) > 1 and "spread" in metrics:
        timings = f"half the interquartile range of {counted(metrics['runs'], 'timing')}"
        basis = f"{timings}, made in turns with the other finalists" if trial.finalist else timings
        return Measurement(trial, value, value * metrics["spread"] / 2, basis)
    if results.objective.was_repeated(trial) and f"{metric}_stderr" in metrics:
        basis = f"the standard error of its mean over {counted(metrics[REPEATS], 'fresh seed')}"
        return Measurement(trial, value, metrics[f"{metric}_stderr"], basis)
    if is_number(deviation := metrics.get(f"{metric}_std")):
        return Measurement(trial, value, deviation, _deviation_basis(results.metadata, trial, metric))
    return Measurement(trial, value, None, "")


def _deviation_basis(metadata: RunMetadata, trial: Trial, metric: str) -> str:
    config = {**(metadata.settings or {}), **trial.params}
    if metric == "time_ms" and "time_ms_min" in trial.metrics:
        return "the standard deviation of its repeated timings"
    if isinstance(folds := config.get("folds"), int) and not config.get("holdout"):
        return f"the standard deviation over {counted(folds, 'fold')}"
    return f"the standard deviation that the trial reported as {metric}_std"


def _gain(results: ReportedResults, winner: Measurement) -> Gain | None:
    if results.default and results.default.ok:
        trial = results.default
    elif len(results.ranked) > 1:
        by_cost = sorted(results.ranked, key=lambda trial: results.objective.cost(trial.metrics))
        trial = by_cost[len(by_cost) // 2]
    else:
        return None
    baseline = measured(results, trial)
    amount = results.sign * (float(baseline.value) - winner.value)
    headline = difference(results.objective, winner.value, baseline.value)
    first = winner.trial.metrics.get("first_time_ms")
    apart = winner.trial.finalist and not trial.finalist and results.objective.metric == "time_ms"
    at_first = difference(results.objective, first, baseline.value) if apart and first else None
    return Gain(
        baseline, trial is results.default, amount, joint_spread(winner, baseline), headline, at_first
    )


def joint_spread(one: Measurement, other: Measurement) -> float | None:
    return None if one.spread is None or other.spread is None else math.hypot(one.spread, other.spread)


def difference(goal: Objective, value: float, baseline: float) -> str:
    """As a ratio where both are positive, since only then does a ratio mean something."""
    if value == baseline:
        return "no different"
    word = "lower" if value < baseline else "higher"
    if min(value, baseline) <= 0 or math.isinf(ratio := max(value, baseline) / min(value, baseline)):
        return f"{number(abs(float(value) - baseline), 3)} {word}"
    if goal.metric.endswith("_ms") and ratio >= 1.01:
        return f"{number(ratio, 3)}\N{MULTIPLICATION SIGN} {'faster' if value < baseline else 'slower'}"
    if ratio >= 2:
        return f"{number(ratio, 3)}\N{MULTIPLICATION SIGN} {word}"
    return f"{number(100 * abs(value - baseline) / baseline, 2)}% {word}"
