"""Points as numbers that a model can compare. No parameter's name is looked at."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tunewright.core.parameters import Domain, LogSteps, Steps
from tunewright.core.space import ABSENT, Space
from tunewright.strategies.guided.landscape import LONG_RANGE, Landscape

# Rows of indices. They are floats because a range may count more values than an integer holds.
Genes = np.ndarray

# How much each kind of difference is expected to matter, before any result says otherwise.
_IDENTITY_WEIGHT, _SWITCH_WEIGHT, _ROUNDNESS_WEIGHT = 0.15, 0.25, 0.15
# An even range whose ends are far apart by their ratio may well act by ratios, so it gets both scales.
_WIDE_RATIO, _MAX_RATIO, _RATIO_WEIGHT = 20, 100, 0.5
# With more parameters than this the weights shrink, or all points would seem unrelated.
_FULL_WEIGHT_PARAMETERS = 14


@dataclass(frozen=True)
class _Aspect:
    """One way in which the values of a parameter differ."""

    position: int
    weight: float
    count: int
    # A row for each index, and a last one for an absent parameter. Without it, the place in the range.
    table: np.ndarray | None = None
    scale: LogSteps | None = None
    # Whether its one column runs from 0 to 1 along the values.
    is_place: bool = False
    # Of the range's ends, where its place is taken on a logarithmic scale.
    ratio: float | None = None

    def columns(self, genes: Genes) -> np.ndarray:
        indices = genes[:, self.position]
        if self.table is None:
            places = self.scale.places(indices) if self.scale else indices / float(self.count - 1)
            if self.ratio:
                places = np.log1p(np.maximum(places, 0) * self.ratio) / math.log1p(self.ratio)
            return np.where(indices == ABSENT, 0.5, places)[:, None]
        return self.table[np.where(indices == ABSENT, -1, indices % (len(self.table) - 1)).astype(int)]


class Features:
    """Each value's place in its range, its identity, and whether it is a power of two."""

    def __init__(self, space: Space, landscape: Landscape) -> None:
        self._aspects = [
            aspect
            for position, domain in enumerate(space.domains)
            for aspect in _aspects(position, domain, landscape)
        ]
        varying = len({aspect.position for aspect in self._aspects})
        self.weights = np.array([aspect.weight for aspect in self._aspects])
        self.weights *= min(1, _FULL_WEIGHT_PARAMETERS / max(varying, 1))
        # The aspect that each column belongs to.
        widths = [1 if aspect.table is None else aspect.table.shape[1] for aspect in self._aspects]
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self._centres = self.of(np.full((1, len(space.domains)), ABSENT))
        self._straight = np.arange(len(self.groups) if landscape.effect_variance else 0)
        self._bent = [at for at in self._straight if self._aspects[self.groups[at]].is_place]
        self.effect_groups = self.groups[[*self._straight, *self._bent]]

    def of(self, genes: Genes) -> np.ndarray:
        return np.hstack([genes[:, :0], *(aspect.columns(genes) for aspect in self._aspects)])

    def effects(self, columns: np.ndarray) -> np.ndarray:
        """The terms of each aspect's separate effect: a slope for every column, and a bend for a place."""
        centred = (columns - self._centres) * 2
        return np.hstack([centred[:, self._straight], centred[:, self._bent] ** 2 - 1 / 3])


def powers_of_two(domain: Domain) -> list[bool]:
    """Which values are, in a short list of sizes that has several such and others; else nothing."""
    if not domain.ordered or domain.count > LONG_RANGE:
        return []
    values = [domain.value(index) for index in range(domain.count)]
    if not all(isinstance(value, int) and value > 0 for value in values):
        return []
    flags = [value.bit_count() == 1 for value in values]
    return flags if 1 < sum(flags) < len(flags) else []


def _aspects(position: int, domain: Domain, landscape: Landscape) -> Iterator[_Aspect]:
    def tabled(weight: float, rows: np.ndarray, *, is_place: bool = False) -> _Aspect:
        rows = rows.reshape(len(rows), -1)
        return _Aspect(
            position, weight, domain.count, np.vstack([rows, rows.mean(axis=0)]), is_place=is_place
        )

    if domain.count == 1:
        return
    if domain.count == 2:
        yield tabled(_SWITCH_WEIGHT, np.arange(2.0))
    elif not domain.ordered:
        yield tabled(_SWITCH_WEIGHT, np.eye(min(domain.count, LONG_RANGE)) * 0.5**0.5)
    elif domain.count > LONG_RANGE:
        weight, scale = landscape.range_weight, domain if isinstance(domain, LogSteps) else None
        yield _Aspect(position, weight, domain.count, scale=scale, is_place=True)
        if not scale and (ratio := _wide_ratio(domain)):
            yield _Aspect(position, weight * _RATIO_WEIGHT, domain.count, is_place=True, ratio=ratio)
    else:
        yield tabled(landscape.place_weight, _places(domain), is_place=True)
        if landscape.smooth and isinstance(domain, Steps):
            return
        yield tabled(_IDENTITY_WEIGHT, np.eye(domain.count) * 0.5**0.5)
        if flags := powers_of_two(domain):
            yield tabled(_ROUNDNESS_WEIGHT, np.array(flags, float))


def _wide_ratio(domain: Domain) -> float | None:
    low, middle, high = (domain.value(index) for index in (0, domain.count // 2, domain.count - 1))
    is_even = middle > high / 3
    return min(high / low, _MAX_RATIO) if is_even and 0 < low < high / _WIDE_RATIO else None


def _places(domain: Domain) -> np.ndarray:
    """From 0 to 1. Sizes act by their ratios, so positive values lie halfway to a logarithmic scale."""
    if isinstance(domain, LogSteps):
        return domain.places(np.arange(domain.count))
    places = np.linspace(0, 1, domain.count)
    values = [domain.value(index) for index in range(domain.count)]
    if min(values) <= 0:
        return places
    logs = np.array([math.log(value) for value in values])
    span = logs[-1] - logs[0]
    return (places + (logs - logs[0]) / span) / 2 if span else places
