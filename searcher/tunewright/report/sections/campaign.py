"""A campaign: which profile wins on which shape, and how the winners fare against the vendor's library."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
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


@dataclass(frozen=True)
class Shape:
    sizes: dict[str, int]
    # Both are None where no kept profile has a time.
    winner: int | None
    time_ms: float | None
    has_failed: bool
    # Of the winner's speed, for each profile: 0 where it failed, None where it was not timed.
    fractions: list[float | None]
    vendor: str | None
    vendor_ms: float | None
    # The vendor's time over the winner's. It has a spread if the two were timed side by side.
    speedup: float | None
    spread: float | None

    @property
    def standing(self) -> str:
        """Against the vendor, as a look."""
        assert self.speedup
        if self.spread is None or abs(self.speedup - 1) <= self.spread:
            return "level"
        return "ahead" if self.speedup > 1 else "behind"


@dataclass(frozen=True)
class SelectorSummary:
    """One operation and type on one kind of device. Profiles are numbered as in profiles.json."""

    # As `tunewright profile` prints it.
    summary: dict[str, Any]
    profiles: list[Params]
    shapes: list[Shape]
    maps: list[Chart]
    listed: list[Shape]
    sampled_wins: Counter[int]

    @property
    def wins(self) -> Counter[int | None]:
        return Counter(shape.winner for shape in self.shapes)

    @property
    def compared(self) -> list[Shape]:
        """With a vendor."""
        return [shape for shape in self.shapes if shape.speedup]

    @cached_property
    def speedups(self) -> list[float]:
        return [shape.speedup for shape in self.shapes if shape.speedup]

    @property
    def mean_speedup(self) -> float:
        return statistics.geometric_mean(self.speedups)

    @property
    def mean_spread(self) -> float | None:
        """None unless every shape has one."""
        shares = [
            each.spread / each.speedup for each in self.shapes if each.speedup and each.spread is not None
        ]
        return self.mean_speedup * statistics.fmean(shares) if len(shares) == len(self.speedups) else None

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
            row["failed"],
            [None if np.isnan(time) else (row["time"] or 0) / time for time in times.tolist()],
            row["vendor"],
            row["vendor_time"],
            row["speedup"],
            row["speedup_spread"],
        )
        for row, times in zip(summary["shapes"], selector.own.times, strict=True)
    ]
    sampled = selector.timed.keeping(selector.subset[0]).only(selector.timed.is_sampled).usable()
    failed = [at for at, shape in enumerate(shapes) if shape.has_failed][: allowance.listed_rows // 2]
    listed = [shapes[at] for at in sorted({*failed, *evenly(len(shapes), allowance.listed_rows).tolist()})]
    mapped = [shape for shape in listed if shape.time_ms or shape.has_failed]
    sampled_wins = Counter(np.nanargmin(sampled.times, axis=1).tolist())
    return SelectorSummary(summary, selector.own.profiles, shapes, _maps(mapped), listed, sampled_wins)


def _maps(shapes: list[Shape]) -> list[Chart]:
    """One for each pair of sizes that vary; a single one goes against the time, with failures on top."""
    sizes: dict[str, list[float]] = defaultdict(list)
    for name, size in (item for shape in shapes for item in shape.sizes.items()):
        sizes[name].append(size)
    series = {name: (log_axis(name, own, base=2), own) for name, own in sizes.items() if len(set(own)) > 1}
    if len(series) == 1 and (times := [shape.time_ms for shape in shapes if shape.time_ms]):
        series["time_ms"] = log_axis("time_ms", times), [shape.time_ms or math.inf for shape in shapes]
    maps = []
    for (x, xs), (y, ys) in list(combinations(series.values(), 2))[:_MOST_MAPS]:
        chart, alike = Chart(x, y), defaultdict(list)
        for shape, place in zip(shapes, chart.place(xs, ys), strict=True):
            alike[place, shape.winner].append(shape)
        chart.add_apart([_mark(place, group) for (place, _), group in alike.items()])
        maps.append(chart)
    return maps


def _mark(place: tuple[float, float], shapes: list[Shape]) -> Dot:
    """The shapes share a winner, and differ only in sizes that the map does not show."""
    first = shapes[0]
    which = assignments(first.sizes) + (f" and {len(shapes) - 1} more" if shapes[1:] else "")
    if first.winner is None or first.time_ms is None:
        return Dot(*place, "failed", f"{which}: every trial failed", text="\N{MULTIPLICATION SIGN}")
    hint = f"{which}: profile {first.winner}" + ("" if shapes[1:] else f", {number(first.time_ms)} ms")
    return Dot(*place, series_look(first.winner), hint, text=str(first.winner))
