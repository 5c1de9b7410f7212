"""Scales that place values between 0 and 1, and their ticks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from tunewright.core.objective import Objective
from tunewright.report.wording import number, time_unit

_MARGIN = 0.04
_MOST_TICKS = 6
_RATIO_FOR_LOG = 30
# The span of larger numbers would overflow.
_LARGEST = 1e300


class Tick(NamedTuple):
    at: float
    label: str
    # The share of the axis that the label may take.
    room: float = 0.3


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[Tick]
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray
    # Whether some values lie beyond its ends, and are drawn there.
    cut: bool = False

    def place(self, values: ArrayLike) -> np.ndarray:
        return np.clip(self.scale(np.clip(np.asarray(values, dtype=float), -_LARGEST, _LARGEST)), 0, 1)


def linear_axis(title: str, values: ArrayLike, *, whole: bool = False, margin: float = _MARGIN) -> Axis:
    low, high = _ends(values)
    if high - low <= max(1e-12 * abs(high), 1 / _LARGEST):
        return Axis(title, [Tick(0.5, number(low))], lambda values: np.full(values.shape, 0.5))
    locator = MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 if whole else 3)
    return _axis(title, np.asarray, low, high, list(locator.tick_values(low, high)), margin)


def log_axis(title: str, values: ArrayLike, *, base: int = 10) -> Axis:
    """For values from zero up. Zero goes one step below the others."""
    values = np.asarray(values, dtype=float)
    if len(np.unique(values[values > 0])) < 2:
        return linear_axis(title, values)
    low, high = _ends(values[values > 0])
    powers = range(math.floor(math.log(low, base)), math.ceil(math.log(high, base)) + 1)
    stride = math.ceil((len(powers) - 1) / _MOST_TICKS)
    factors = (1, 2, 5) if base == 10 and high / low < 100 else (1,)
    marks = [factor * float(base) ** power for power in powers if power % stride == 0 for factor in factors]
    marks = [mark for mark in marks if 0.9 * low <= mark <= 1.1 * high]
    if len(marks) < 2:
        marks = [low, high]
    if values.min() <= 0:
        low, marks = max(low / base**stride, math.ulp(0)), [0, *marks]
    return _axis(title, lambda values: np.log(np.maximum(values, low)), low, high, marks, _MARGIN)


def goal_axis(goal: Objective, values: ArrayLike, *, cut: bool = True) -> Axis:
    """It keeps the good values apart: by a log scale, or else it may `cut` off the few that diverged."""
    values = np.clip(np.asarray(values, dtype=float), -_LARGEST, _LARGEST)
    sign = goal.sign
    positive = values[values > 0]
    if sign > 0 and values.min() >= 0 and len(positive) and positive.max() / _RATIO_FOR_LOG > positive.min():
        return log_axis(goal.metric, values)
    costs = sign * values
    most = np.quantile(costs, 0.9, method="lower")
    near = values[costs <= most + 5 * (most - costs.min())] if cut and most > costs.min() else values
    return replace(linear_axis(goal.metric, near), cut=len(near) < len(values))


def time_axis(seconds: float, margin: float = _MARGIN) -> Axis:
    name, length = time_unit(seconds)
    axis = linear_axis(f"time, {name}", [0, seconds / length or 1], margin=margin)
    return replace(axis, scale=lambda values: axis.scale(values / length))


def _ends(values: ArrayLike) -> tuple[float, float]:
    within = np.clip(np.asarray(values, dtype=float), -_LARGEST, _LARGEST)
    return float(within.min()), float(within.max())


def _axis(
    title: str, warp: Callable[..., np.ndarray], low: float, high: float, marks: list[float], margin: float
) -> Axis:
    start, length = warp(low), warp(high) - warp(low)

    def scale(values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return margin + (1 - 2 * margin) * (warp(values) - start) / length

    digits = next((n for n in range(5, 17) if len({number(mark, n) for mark in marks}) == len(marks)), 17)
    places = scale(np.array(marks, dtype=float)).tolist()
    ticks = [Tick(at, number(mark + 0.0, digits)) for at, mark in zip(places, marks, strict=True)]
    return Axis(title, [tick for tick in ticks if 0 <= tick.at <= 1], scale)
