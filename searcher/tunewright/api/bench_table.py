"""The memory-bound suite's results, and their Markdown table."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tunewright.core.trial import Params

_CONTENDERS = {"default": "default", "tuned": "tuned", "numpy": "NumPy"}


@dataclass(frozen=True)
class Timing:
    min_us: float
    gbps: float
    params: Params | None


@dataclass(frozen=True)
class Case:
    operation: str
    dtype: str
    size_bytes: int
    """Of one array."""
    elements: int
    bytes_moved: int
    repeats: int
    timings: Mapping[str, Timing]

    @property
    def name(self) -> str:
        return f"{self.operation}_{self.dtype}_{describe_size(self.size_bytes).replace(' ', '')}"


def describe_size(size_bytes: int) -> str:
    units = (("GB", 2**30), ("MB", 2**20), ("KB", 2**10), ("B", 1))
    return next(f"{size_bytes // unit} {name}" for name, unit in units if size_bytes % unit == 0)


def geometric_means(cases: Sequence[Case]) -> dict[str, float]:
    """Each contender's, in GB/s."""
    return {
        name: statistics.geometric_mean(case.timings[name].gbps for case in cases) for name in _CONTENDERS
    }


def markdown_table(cases: Sequence[Case]) -> str:
    figures = [f"{title} {unit}" for unit in ("min µs", "GB/s") for title in _CONTENDERS.values()]
    header = ["operation", "type", "size", "repeats", *figures, "tuned / default", "tuned / NumPy"]
    rows = [header, ["---"] * 2 + ["---:"] * (len(header) - 2)]
    for operation, grouped in itertools.groupby(cases, lambda case: case.operation):
        group = list(grouped)
        for case in group:
            times = [f"{case.timings[name].min_us:.1f}" for name in _CONTENDERS]
            size = describe_size(case.size_bytes)
            rows.append([operation, case.dtype, size, str(case.repeats), *times, *_rates([case])])
        if 1 < len(group) < len(cases):
            rows.append([f"**{operation}, geometric mean**", *[""] * 6, *_rates(group)])
    rows.append(["**geometric mean**", *[""] * 6, *_rates(cases)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _rates(cases: Sequence[Case]) -> list[str]:
    gbps = geometric_means(cases)
    ratios = (gbps["tuned"] / gbps[name] for name in ("default", "numpy"))
    return [f"{value:.2f}" for value in (*gbps.values(), *ratios)]
