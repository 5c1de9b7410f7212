"""Results as numbers that a model can fit, of which the higher is the better."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tunewright.core.score import Score

# By rank, results in about the worst third count as equally bad: how bad is not worth modelling.
_FLOOR = -0.5
# Distances from the best, in units of the median's: shorter ones count in proportion, longer ones by
# their logarithm, and none for more than the last.
_NEAR, _FARTHEST = 0.3, 100


class Merits(NamedTuple):
    # With a mean of 0 and a variance of 1.
    values: np.ndarray
    # The variance of each that is only a forecast, and 0 for the others.
    doubts: np.ndarray


def merits_by_rank(costs: Sequence[float] | np.ndarray) -> np.ndarray:
    """Neither a metric's scale nor its outliers count."""
    return np.maximum(-ndtri((_ranks(np.asarray(costs)) - 0.5) / len(costs)), _FLOOR)


def merits_of(scores: Sequence[Score | None], emphasis: np.ndarray, *, by_size: bool) -> Merits:
    """`emphasis` has a weight for each objective, and so picks a part of the Pareto front."""
    scored = [score for score in scores if score]
    is_scored = np.array([score is not None for score in scores])
    costs = np.array([score.costs for score in scored]).reshape(len(scored), len(emphasis))
    shortfalls = np.array([score.shortfall for score in scored])
    if by_size and len(emphasis) == 1 and not shortfalls.any() and len(np.unique(costs)) > 2:
        sized = _by_size(costs[:, 0])
        values = np.full(len(scores), sized.min())
        values[is_scored] = sized
    else:
        places = np.full(len(scores), np.inf)
        if scored:
            ranks = np.apply_along_axis(_ranks, 0, costs) * emphasis
            combined = ranks.max(axis=1) + 0.05 * ranks.sum(axis=1)
            places[is_scored] = np.unique(shortfalls, return_inverse=True)[1] + combined / (
                combined.max() + 1
            )
        values = merits_by_rank(places)
    values = (values - values.mean()) / (values.std() + 1e-12)
    doubts = np.zeros(len(scores))
    if any(score.doubts for score in scored):
        deviations = np.array([score.doubts or (0.0,) * len(emphasis) for score in scored])
        doubts[is_scored] = _variances(costs, deviations, values[is_scored])
    return Merits(values, doubts)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with the mean for ties. `scipy.stats` has this too, but takes half a second to import."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right") + 1) / 2


def _by_size(costs: np.ndarray) -> np.ndarray:
    # Halved, so that the difference of two floats cannot overflow.
    halves = np.nan_to_num(costs) / 2
    gaps = halves - halves.min()
    unit = np.quantile(gaps, 0.5, method="lower") or gaps[gaps > 0].min()
    with np.errstate(over="ignore"):
        return -np.log(_NEAR + np.minimum(gaps / unit, _FARTHEST))


def _variances(costs: np.ndarray, deviations: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far a merit moves if its cost is worse by one deviation, as a mean square over the goals."""
    falling = np.sort(values)[::-1]
    moves = [
        np.interp(cost + deviation, np.sort(cost), falling) - np.interp(cost, np.sort(cost), falling)
        for cost, deviation in zip(costs.T, deviations.T, strict=True)
    ]
    return np.mean(np.square(moves), axis=0)
