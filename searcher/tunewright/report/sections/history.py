"""The best value so far, against trials and against time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tunewright.core.trial import Trial
from tunewright.report.allowance import Allowance, evenly, thinned
from tunewright.report.axes import Axis, goal_axis, linear_axis, time_axis
from tunewright.report.chart import Chart
from tunewright.report.source import Source

_MOST_STEPS = 300


@dataclass(frozen=True)
class History:
    charts: tuple[Chart, Chart]
    drawn: int


def history(source: Source, allowance: Allowance) -> History | None:
    if not source.succeeded or len(source.trials) < 2:
        return None
    y = goal_axis(source.objective, source.values(source.succeeded))
    by_trial, by_time = empty_charts([source], y)
    drawn = [source.succeeded[at] for at in thinned(source.succeeded, allowance.dots, source.landmarks)]
    for chart, xs in zip((by_trial, by_time), _moments(source, drawn), strict=True):
        chart.add_trials(drawn, xs, source.values(drawn), source.landmarks)
    add_best_so_far((by_trial, by_time), source, "leading")
    for pause in source.clock.pauses[: allowance.listed_rows]:
        by_time.add_rule(pause, "pause", "A pause")
    return History((by_trial, by_time), len(drawn))


def empty_charts(sources: Sequence[Source], y: Axis) -> tuple[Chart, Chart]:
    numbers = linear_axis("trial", [0, max(source.trials[-1].number for source in sources)], whole=True)
    time = time_axis(max(source.clock.seconds for source in sources))
    return Chart(numbers, y), Chart(time, y)


def add_best_so_far(charts: Sequence[Chart], source: Source, look: str) -> None:
    if not source.ranked:
        return
    ends = source.trials[-1].number, source.clock.seconds
    costs = source.sign * source.values(source.ranked)
    for chart, xs, end in zip(charts, _moments(source, source.ranked), ends, strict=True):
        xs, lowest = improvements(xs, costs)
        chart.add_steps([*xs, end], source.sign * np.append(lowest, lowest[-1]), look)


def improvements(moments: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When the lowest cost fell, and to what."""
    order = np.argsort(moments, kind="stable")
    lowest = np.minimum.accumulate(costs[order])
    falls = np.flatnonzero(np.append(True, lowest[1:] < lowest[:-1]))
    falls = falls[evenly(len(falls), _MOST_STEPS)]
    return moments[order][falls], lowest[falls]


def _moments(source: Source, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([trial.number for trial in trials]), source.clock.spans(trials)[1]
