"""A campaign: which profile wins on which shape, and how the winners fare against the vendor's library."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from tunewright.core.trial import Params
from tunewright.profiles.entries import Selector
from tunewright.profiles.evaluation import report
from tunewright.report.allowance import Allowance, evenly
from tunewright.report.axes import log_axis
from tunewright.report.chart import Chart, Dot, series_look
from tunewright.report.results import ReportedResults
from tunewright.report.wording import assignments, number

_MOST_MAPS = 3
# In percent of a map's width: how far apart shapes stand that differ only in a size it does not show.
_NUDGE = 3.0


@dataclass(frozen=True)
class Shape:
    sizes: dict[str, int]
    winner: int
    time_ms: float
    # Of the winner's speed, for each profile: 0 where it failed, None where it was not timed.
    fractions: list[float | None]
    vendor: str | None
    # The vendor's time over the winner's.
    speedup: float | None


@dataclass(frozen=True)
class SelectorSummary:
    """One operation and type on one kind of device. Profiles are numbered as in profiles.json."""

    # As `tunewright profile` prints it.
    summary: dict[str, Any]
    profiles: list[Params]
    wins: Counter[int]
    maps: list[Chart]
    listed: list[Shape]
    # On all the shapes on which a vendor was timed.
    speedups: list[float]
    sampled_wins: Counter[int]

    @property
    def mean_speedup(self) -> float:
        return statistics.geometric_mean(self.speedups)

    def reach(self, speedup: float) -> float:
        """The length of its bar, up to 1: twice as fast goes as far as half as fast."""
        return abs(math.log2(speedup)) / max(1, *(abs(math.log2(each)) for each in self.speedups))


def campaign(results: ReportedResults, allowance: Allowance) -> list[SelectorSummary]:
    return [_summarise(selector, allowance) for selector in results.selectors()]


def _summarise(selector: Selector, allowance: Allowance) -> SelectorSummary:
    summary = report(selector)
    shapes = [
        Shape(
            row["sizes"],
            row["profile"],
            row["time"],
            [None if np.isnan(time) else row["time"] / time for time in times.tolist()],
            row["vendor"],
            row["vendor_time"] and row["vendor_time"] / row["time"],
        )
        for row, times in zip(summary["shapes"], selector.own.times, strict=True)
        if row["profile"] is not None
    ]
    sampled = selector.timed.keeping(selector.subset[0]).only(selector.timed.is_sampled).usable()
    listed = [shapes[at] for at in evenly(len(shapes), allowance.listed_rows)]
    return SelectorSummary(
        summary,
        selector.own.profiles,
        Counter(shape.winner for shape in shapes),
        _maps(listed),
        listed,
        [shape.speedup for shape in shapes if shape.speedup],
        Counter(np.nanargmin(sampled.times, axis=1).tolist()),
    )


def _maps(shapes: list[Shape]) -> list[Chart]:
    """One for each pair of sizes that vary; a single one goes against the time."""
    sizes: dict[str, list[float]] = {
        name: [shape.sizes[name] for shape in shapes] for name in shapes[0].sizes
    }
    series = {name: (log_axis(name, own, base=2), own) for name, own in sizes.items() if len(set(own)) > 1}
    if len(series) == 1:
        times = [shape.time_ms for shape in shapes]
        series["time_ms"] = log_axis("time_ms", times), times
    maps = []
    for (x, xs), (y, ys) in list(combinations(series.values(), 2))[:_MOST_MAPS]:
        chart, taken = Chart(x, y), Counter[tuple[float, float]]()
        for shape, (across, down) in zip(shapes, chart.place(xs, ys), strict=True):
            nudge = min(_NUDGE * taken[across, down], 5 * _NUDGE) * (1 if across < 50 else -1)
            taken[across, down] += 1
            hint = f"{assignments(shape.sizes)}: profile {shape.winner}, {number(shape.time_ms)} ms"
            chart.highlights.append(
                Dot(across + nudge, down, series_look(shape.winner), hint, text=str(shape.winner))
            )
        maps.append(chart)
    return maps
