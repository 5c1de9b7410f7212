"""Forecasts where one cost's learning curve ends, from its beginning and the curves of earlier trials.

Curves are read at marks that lie a factor of √2 apart, as their lag behind the best finished curve. From
one mark to the next, a lag changes in proportion to itself and to its latest change. Each such step is
fitted on all trials that made it, so those that were stopped teach the early steps.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

# The first guess at a step: the weights of the lag and of its change, and how far off those may be.
_WEIGHTS, _WEIGHT_SPREADS = np.array([0.0, 0.55]), np.array([0.08, 0.2])
# Its error, as a share of the curve's unlikeness to the best, and how many trials that guess is worth.
_ERROR, _ERROR_TRIALS = 0.25, 3
_LEAST_UNLIKENESS = 0.05
_MARKS_COMPARED = 4
# A mark's value is the mean over this last part of the epochs so far, which evens out noise.
_SMOOTHED_PART = 6
_KEPT_FINISHED, _KEPT_STOPPED = 40, 80
# Sums of costs stay finite, and so does the inverse of the compression.
_MAX_COST, _MAX_LAG = 1e100, 200.0


@lru_cache(maxsize=64)
def marks(length: int) -> np.ndarray:
    """As shares of a trial's `length`, each at a whole epoch. The last is 1."""
    steps = np.arange(int(2 * math.log2(length)) + 1)
    return np.unique(np.round(length * 2 ** (-steps / 2))) / length


@dataclass
class Series:
    """One cost of one trial, at the epochs that had a value."""

    epochs: Sequence[int]
    costs: Sequence[float]
    # How many epochs the trial has if it is not stopped. None for as many as the longest.
    length: int | None = None
    is_finished: bool = False
    _read: tuple[int, np.ndarray] | None = field(default=None, init=False)

    def at_marks(self, longest: int) -> np.ndarray:
        """NaN at those that it has not reached. One that finished early keeps its last value."""
        if self._read is None or self._read[0] != longest:
            ends = np.maximum(np.round(marks(longest) * (self.length or longest)), 1)
            costs = np.clip(self.costs, -_MAX_COST, _MAX_COST)
            stops = np.maximum(np.searchsorted(self.epochs, ends, "right"), 1)
            starts = np.searchsorted(self.epochs, ends - np.maximum(ends // _SMOOTHED_PART, 1), "right")
            windows = zip(np.minimum(starts, stops - 1), stops, strict=True)
            values = np.array([costs[start:stop].sum() / (stop - start) for start, stop in windows])
            values[ends >= self.epochs[-1] if self.is_finished else ends > self.epochs[-1]] = (
                costs[-1] if self.is_finished else np.nan
            )
            self._read = longest, values
        return self._read[1]


class Outlook(NamedTuple):
    """Where a curve ends. Its lag is normally distributed, on a scale that compresses large ones."""

    best: float
    unit: float
    lag: float
    deviation: float

    def cost(self, luck: float = 0.0) -> float:
        """If it ends `luck` standard deviations better than expected."""
        lag = self.lag - luck * self.deviation
        return self.best + self.unit * math.sinh(min(max(lag, -_MAX_LAG), _MAX_LAG))

    @property
    def doubt(self) -> float:
        """The standard deviation of the cost."""
        return self.unit * math.cosh(min(abs(self.lag), _MAX_LAG)) * self.deviation


class CurveModel:
    """Neither the scale nor the zero of a cost matters. To stay quick, it forgets the oldest curves."""

    def __init__(self) -> None:
        self._best: Series | None = None
        self._finished: deque[Series] = deque(maxlen=_KEPT_FINISHED)
        self._stopped: deque[Series] = deque(maxlen=_KEPT_STOPPED)
        self._fit: _Fit | None = None

    def learn(self, series: Series, *, may_win: bool) -> None:
        self._fit, other = None, series
        if may_win and (self._best is None or series.costs[-1] < self._best.costs[-1]):
            self._best, former = series, self._best
            if former is None:
                return
            other = former
        (self._finished if other.is_finished else self._stopped).append(other)

    def outlook(self, series: Series, longest: int) -> Outlook | None:
        """None until a trial that may win has finished, and this one has reached a mark."""
        if self._best is None or np.isnan(values := series.at_marks(longest))[0]:
            return None
        if self._fit is None or self._fit.longest != longest:
            self._fit = _Fit(self._best, [*self._finished, *self._stopped], longest)
        return self._fit.outlook(values[~np.isnan(values)])


class _Fit:
    def __init__(self, best: Series, others: Sequence[Series], longest: int) -> None:
        self.longest = longest
        values = np.array([each.at_marks(longest) for each in (best, *others)])
        self._best = float(values[0, -1])
        apart = np.abs(values - self._best)
        # A mean of equal costs may differ from them in the last digit.
        apart = apart[apart > 1e-12 * abs(self._best)]
        self._unit = float(np.median(apart)) if len(apart) else abs(self._best) or 1.0
        # That the best curve got worse towards its end is not expected of others.
        self._reference = np.maximum(self._compressed(values[0]), 0)
        weights, variances = _steps(*self._states(values[1:]))
        # From each mark: the weights of the state in the final lag, and the variance that is still to come.
        self._reach, self._variance = np.tile([1.0, 0.0], (values.shape[1], 1)), np.zeros(values.shape[1])
        for mark in reversed(range(len(weights))):
            lasting, carried = self._reach[mark + 1, 0], self._reach[mark + 1].sum()
            self._reach[mark] = carried * weights[mark] + (lasting, 0)
            self._variance[mark] = self._variance[mark + 1] + carried**2 * variances[mark]

    def outlook(self, values: np.ndarray) -> Outlook:
        states, unlikeness = self._states(values[None])
        mark = len(values) - 1
        deviation = math.sqrt(self._variance[mark] * unlikeness[0, mark])
        return Outlook(self._best, self._unit, float(self._reach[mark] @ states[0, mark]), deviation)

    def _compressed(self, costs: np.ndarray) -> np.ndarray:
        """Like a logarithm far from the best, so a diverging trial is no outlier."""
        return np.arcsinh((costs - self._best) / self._unit)

    def _states(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each curve and mark: the lag and its change, and the square of how unlike the best it is."""
        lags = self._compressed(values) - self._reference[: values.shape[1]]
        changes = np.diff(lags, prepend=lags[:, :1])
        sums = np.cumsum(lags**2, axis=1)
        sums[:, _MARKS_COMPARED:] -= sums[:, :-_MARKS_COMPARED].copy()
        counts = np.minimum(np.arange(1, lags.shape[1] + 1), _MARKS_COMPARED)
        return np.stack([lags, changes], axis=2), np.abs(sums) / counts + _LEAST_UNLIKENESS**2


def _steps(states: np.ndarray, unlikeness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the step from each mark: the most probable weights of the state, and the variance of the rest."""
    made = ~np.isnan(states[:, 1:, 1])
    trust = np.where(made, 1 / unlikeness[:, :-1], 0)
    states = np.where(np.isnan(states), 0, states)
    before, changes = states[:, :-1], states[:, 1:, 1]

    def variances(weights: np.ndarray) -> np.ndarray:
        squares = trust * (changes - (before * weights).sum(axis=2)) ** 2
        return (squares.sum(axis=0) + _ERROR_TRIALS * _ERROR**2) / (made.sum(axis=0) + _ERROR_TRIALS)

    weighted = (before * (trust / variances(_WEIGHTS))[..., None]).transpose(1, 2, 0)
    precision = weighted @ before.transpose(1, 0, 2) + np.diag(_WEIGHT_SPREADS**-2)
    evidence = weighted @ changes.T[..., None] + (_WEIGHTS / _WEIGHT_SPREADS**2)[:, None]
    weights = np.linalg.solve(precision, evidence)[..., 0]
    return weights, variances(weights)
