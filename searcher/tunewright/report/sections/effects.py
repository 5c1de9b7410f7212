"""The objective against each parameter, and against the two that matter most."""

from dataclasses import dataclass

import numpy as np

from tunewright.report.allowance import Allowance, thinned
from tunewright.report.axes import Axis, goal_axis
from tunewright.report.chart import Chart, Dot
from tunewright.report.levels import Levels, levels_of
from tunewright.report.sections.importance import Importance
from tunewright.report.source import Source
from tunewright.report.wording import counted, number

_MOST_PARAMETERS = 24


@dataclass(frozen=True)
class Pair:
    chart: Chart
    columns: int
    # The values of the strongest and of the palest cell.
    best: float
    worst: float


@dataclass(frozen=True)
class Effects:
    charts: list[Chart]
    pair: Pair | None
    drawn: int


def effects(source: Source, importance: Importance | None, allowance: Allowance) -> Effects | None:
    if importance is None:
        return None
    values = source.values(source.succeeded)
    layouts = [levels_of(column, source.space.get(column.name)) for column in source.varied]
    if importance.shares:
        layouts.sort(key=lambda levels: -importance.shares[levels.axis.title])
    else:
        layouts.sort(key=lambda levels: -_median_shift(levels, values))
    drawn = thinned(source.succeeded, allowance.dots_per_effect, source.landmarks)
    y = goal_axis(source.objective, values)
    charts = [_effect(source, levels, values, y, drawn) for levels in layouts[:_MOST_PARAMETERS]]
    pair = _pair(source, layouts[0], layouts[1], values) if len(layouts) > 1 else None
    return Effects(charts, pair, len(drawn))


def medians(levels: Levels, values: np.ndarray) -> dict[int, float]:
    """By slot, of all the trials and not only those drawn."""
    return {slot: float(np.median(values[levels.slots == slot])) for slot in np.unique(levels.slots).tolist()}


def _median_shift(levels: Levels, values: np.ndarray) -> float:
    """How far a trial's slot moves the median, on average."""
    overall, counts = float(np.median(values)), np.bincount(levels.slots).tolist()
    return sum(
        counts[slot] / len(values) * abs(own - overall) for slot, own in medians(levels, values).items()
    )


def _effect(source: Source, levels: Levels, values: np.ndarray, y: Axis, drawn: list[int]) -> Chart:
    chart = Chart(levels.axis, y)
    trials = [source.succeeded[at] for at in drawn]
    chart.add_trials(trials, levels.places[drawn], values[drawn], source.landmarks)
    for slot, median in medians(levels, values).items():
        xs = (slot + np.array([0.12, 0.88])) / levels.count
        hint = f"Median of {counted(int((levels.slots == slot).sum()), 'trial')}: {number(median)}"
        chart.add_line(xs, [median, median], "median", hint)
    return chart


def _pair(source: Source, across: Levels, up: Levels, values: np.ndarray) -> Pair:
    chart = Chart(across.axis, up.axis)
    order = np.argsort(source.sign * values, kind="stable")
    cells = across.slots * up.count + up.slots
    _, firsts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    leaders = order[firsts]
    distinct, ranks = np.unique(source.sign * values[leaders], return_inverse=True)
    for at, count, rank in zip(leaders.tolist(), counts.tolist(), ranks.tolist(), strict=True):
        hint = f"Best of {counted(count, 'trial')}: {number(values[at])}"
        opacity = 0.1 + 0.9 * (1 - rank / max(len(distinct) - 1, 1)) ** 2
        spans = across.span(across.slots[at]), up.span(up.slots[at])
        chart.add_box(*spans, "heat", hint, source.succeeded[at].number, opacity)
    if source.ranked:
        best = source.ranked[0]
        at = next(at for at, trial in enumerate(source.succeeded) if trial is best)
        (place,) = chart.place([np.mean(across.span(across.slots[at]))], [np.mean(up.span(up.slots[at]))])
        chart.highlights.append(Dot(*place, "best", f"Trial {best.number}, the best", best.number))
    return Pair(chart, across.count, source.sign * distinct[0], source.sign * distinct[-1])
