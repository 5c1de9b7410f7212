"""Which parameters matter, over the whole of the ranges that were searched."""

from dataclasses import dataclass, field

import numpy as np

from tunewright.core.trial import Status, Trial
from tunewright.report.columns import Column, columns_of
from tunewright.report.results import ReportedResults
from tunewright.study.forecasts import Forecaster

FEWEST_TRIALS = 20
_MOST_TRIALS, _MOST_STOPPED_TO_LEARN_FROM = 2_000, 80
_FOLDS, _TREES, _SHUFFLES = 4, 40, 2_000
_WEAKEST_SCORE = 0.1
# The forest must beat guessing the mean by this many standard errors, or few trials would find noise.
_STANDARD_ERRORS = 2.0
# Trials this near each other, as a share of each range, count as one.
_CROWD = 0.15


@dataclass(frozen=True)
class Importance:
    trial_count: int
    # How many there were to draw those from.
    usable_count: int
    pruned_count: int
    # R² on held-out trials; None if no forest was trained.
    score: float | None = None
    # By parameter, largest first, summing to 1. Empty unless the forest has found a signal.
    shares: dict[str, float] = field(default_factory=dict)


def importance(results: ReportedResults) -> Importance | None:
    """By how much a forest's prediction moves when one parameter is drawn anew."""
    usable = [trial for trial in results.trials if trial.ok or trial.status is Status.PRUNED]
    trials = [usable[at] for at in np.random.default_rng(0).permutation(len(usable))[:_MOST_TRIALS]]
    if not (varied := [each for each in columns_of([trial.params for trial in trials]) if each.varies]):
        return None
    counts = len(trials), len(usable), sum(not trial.ok for trial in trials)
    if len(trials) < FEWEST_TRIALS or not np.ptp(costs := _final_costs(results, trials)):
        return Importance(*counts)
    places = np.column_stack([_places(results, column) for column in varied])
    weights = _weights(places)
    # Ranks, so that a few disastrous trials do not decide everything.
    targets = _weighted_ranks(costs, weights)
    errors, effects = _cross_validate(places, targets, weights)
    score = float(1 - weights @ errors / (weights @ (targets - np.average(targets, weights=weights)) ** 2))
    gains = (targets - targets.mean()) ** 2 - errors
    by_chance = gains.mean() < _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains))
    if score < _WEAKEST_SCORE or by_chance or not effects.any():
        return Importance(*counts, score)
    shares = {varied[at].name: float(effects[at] / effects.sum()) for at in np.argsort(-effects)}
    return Importance(*counts, score, shares)


def _final_costs(results: ReportedResults, trials: list[Trial]) -> np.ndarray:
    """A pruned trial counts with its forecast. The survivors alone agree in what matters most."""
    forecaster, stopped = Forecaster(results.objective), [trial for trial in trials if not trial.ok]
    if stopped:
        for trial in (
            *results.ranked[:1],
            *(t for t in trials if t.ok),
            *stopped[:_MOST_STOPPED_TO_LEARN_FROM],
        ):
            forecaster.learn(trial)
    scores = [score for trial in trials if (score := forecaster.score(trial))]
    return np.array([(score.forecast or score).costs[0] for score in scores], dtype=float)


def _places(results: ReportedResults, column: Column) -> np.ndarray:
    """From 0 to 1, along the axis on which its effect is drawn."""
    levels = results.levels(column)
    return levels.places if levels.is_range else (levels.slots + 0.5) / levels.count


def _weights(places: np.ndarray) -> np.ndarray:
    """A search crowds around its best, where only the lesser parameters still differ."""
    from scipy.spatial.distance import cdist

    return 1 / np.exp(-cdist(places, places, "sqeuclidean") / (2 * _CROWD**2)).sum(axis=1)


def _weighted_ranks(costs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    codes = np.unique(costs, return_inverse=True)[1]
    totals = np.bincount(codes, weights)
    return (totals.cumsum() - totals / 2)[codes]


def _cross_validate(
    places: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's squared error when held out, and each parameter's effect on the predictions."""
    # These take a second to import, which a small run need not pay.
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.model_selection import KFold

    rng, count = np.random.default_rng(0), places.shape[1]
    errors, effects = np.empty(len(targets)), np.zeros(count)
    for seen, unseen in KFold(_FOLDS).split(places):
        forest = ExtraTreesRegressor(_TREES, min_samples_leaf=2, random_state=0)
        forest.fit(places[seen], targets[seen], weights[seen])
        errors[unseen] = (forest.predict(places[unseen]) - targets[unseen]) ** 2
        points, others = places[rng.choice(len(places), (2, _SHUFFLES // _FOLDS), p=weights / weights.sum())]
        predicted = forest.predict(points)
        for at in range(count):
            moved = np.where(np.arange(count) == at, others, points)
            effects[at] += np.mean((forest.predict(moved) - predicted) ** 2)
    return errors, effects
