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


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[Tick]
    scale: Callable[[np.ndarray], np.ndarray] = np.asarray
    # Whether some values lie beyond its ends, and are drawn there.
    cut: bool = False
    # What the ticks' letters stand for, where the words themselves would not fit.
    key: Sequence[tuple[str, str]] = ()

    def place(self, values: ArrayLike) -> np.ndarray:
        return np.clip(self.scale(_bounded(values)), 0, 1)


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
    """It keeps the good values apart: it may `cut` off the few that diverged, or take a log scale."""
    values = _bounded(values)
    usual = np.quantile(goal.sign * values, 0.9, method="lower")
    return _axis_up_to(goal, values, _reach(goal, values, usual, 5) if cut else math.inf)


def curves_axis(goal: Objective, curves: Sequence[ArrayLike], winner: ArrayLike = ()) -> Axis:
    """Curves that diverge have no say in it: those that get far worse than curves usually begin."""
    each_curve = [_bounded(curve) for curve in curves]
    values = np.concatenate(each_curve)
    firsts, worst = np.transpose([(goal.sign * each[0], (goal.sign * each).max()) for each in each_curve])
    usual = firsts[firsts <= _reach(goal, values, np.quantile(firsts, 0.8, method="lower"), 10)].max()
    usual = (goal.sign * _bounded(winner)).max(initial=usual)
    return _axis_up_to(goal, values, max(worst[worst <= _reach(goal, values, usual, 1)], default=usual))


def _reach(goal: Objective, values: np.ndarray, usual: float, spans: float) -> float:
    """The highest cost to show: so many times as far beyond the usual one as that is from the best."""
    best = float((goal.sign * values).min())
    reach = float(usual) + spans * (float(usual) - best or abs(best) or 1)
    if _suits_a_log_scale(goal, near := values[goal.sign * values <= usual]):
        return max(reach, float(usual) * math.sqrt(float(usual) / float(near[near > 0].min())))
    return reach


def _axis_up_to(goal: Objective, values: np.ndarray, cost: float) -> Axis:
    near = values[goal.sign * values <= cost]
    axis = log_axis(goal.metric, near) if _suits_a_log_scale(goal, near) else linear_axis(goal.metric, near)
    return replace(axis, cut=len(near) < len(values))


def _suits_a_log_scale(goal: Objective, values: np.ndarray) -> bool:
    if goal.sign < 0 or values.min() < 0 or not len(positive := values[values > 0]):
        return False
    return bool(positive.max() / _RATIO_FOR_LOG > positive.min())


def time_axis(seconds: float, margin: float = _MARGIN) -> Axis:
    name, length = time_unit(seconds)
    axis = linear_axis(f"time, {name}", [0, seconds / length or 1], margin=margin)
    return replace(axis, scale=lambda values: axis.scale(values / length))


def _ends(values: ArrayLike) -> tuple[float, float]:
    within = _bounded(values)
    return float(within.min()), float(within.max())


def _bounded(values: ArrayLike) -> np.ndarray:
    return np.clip(np.asarray(values, dtype=float), -_LARGEST, _LARGEST)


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
