"""The objective against each parameter, and against the two that matter most."""

from dataclasses import dataclass

import numpy as np

from tunewright.report.allowance import Allowance, thinned
from tunewright.report.axes import Axis, goal_axis
from tunewright.report.chart import Chart, Dot
from tunewright.report.columns import Levels
from tunewright.report.results import ReportedResults
from tunewright.report.sections.importance import Importance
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


def effects(results: ReportedResults, importance: Importance | None, allowance: Allowance) -> Effects | None:
    if not results.varied:
        return None
    values = results.values(results.succeeded)
    layouts = list(map(results.levels, results.varied))
    if importance and importance.shares:
        layouts.sort(key=lambda levels: -importance.shares.get(levels.axis.title, 0))
    else:
        layouts.sort(key=lambda levels: -_median_shift(levels, values))
    drawn = thinned(results.succeeded, allowance.dots_per_effect, results.landmarks)
    y = goal_axis(results.objective, values)
    charts = [_effect(results, levels, values, y, drawn) for levels in layouts[:_MOST_PARAMETERS]]
    pair = _pair(results, layouts[0], layouts[1], values) if len(layouts) > 1 else None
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


def _effect(results: ReportedResults, levels: Levels, values: np.ndarray, y: Axis, drawn: list[int]) -> Chart:
    chart = Chart(levels.axis, y)
    trials = [results.succeeded[at] for at in drawn]
    chart.add_trials(trials, levels.places[drawn], values[drawn], results.landmarks)
    for slot, median in medians(levels, values).items():
        xs = (slot + np.array([0.12, 0.88])) / levels.count
        hint = f"Median of {counted(int((levels.slots == slot).sum()), 'trial')}: {number(median)}"
        chart.add_line(xs, [median, median], "median", hint)
    return chart


def _pair(results: ReportedResults, across: Levels, up: Levels, values: np.ndarray) -> Pair:
    chart = Chart(across.axis, up.axis)
    order = np.argsort(results.sign * values, kind="stable")
    cells = across.slots * up.count + up.slots
    _, firsts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    leaders = order[firsts]
    distinct, ranks = np.unique(results.sign * values[leaders], return_inverse=True)
    for at, count, rank in zip(leaders.tolist(), counts.tolist(), ranks.tolist(), strict=True):
        hint = f"Best of {counted(count, 'trial')}: {number(values[at])}"
        opacity = 0.1 + 0.9 * (1 - rank / max(len(distinct) - 1, 1)) ** 2
        spans = across.span(across.slots[at]), up.span(up.slots[at])
        chart.add_box(*spans, "heat", hint, results.succeeded[at].number, opacity)
    if results.ranked:
        best = results.ranked[0]
        at = next(at for at, trial in enumerate(results.succeeded) if trial is best)
        (place,) = chart.place([np.mean(across.span(across.slots[at]))], [np.mean(up.span(up.slots[at]))])
        chart.highlights.append(Dot(*place, "best", f"Trial {best.number}, the best", best.number))
    return Pair(chart, across.count, results.sign * distinct[0], results.sign * distinct[-1])
