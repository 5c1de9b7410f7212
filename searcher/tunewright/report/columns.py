"""One parameter or metric over many trials: its distinct values in order, and their layout along an axis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from string import ascii_uppercase
from typing import Any, Self

import numpy as np

from tunewright.core.parameters import is_number
from tunewright.report.axes import Axis, Tick, linear_axis, log_axis
from tunewright.report.wording import ABSENT, number, spelled


@dataclass(frozen=True)
class Column:
    name: str
    numbers: list[float]
    # Whatever is no finite number, as text. `ABSENT` comes last.
    words: list[str]
    # For each trial, an index into the numbers followed by the words.
    codes: np.ndarray

    @classmethod
    def of(cls, name: str, cells: Sequence[Any]) -> Self:
        """A cell is a number or a word."""
        if set(map(type, cells)) == {float}:
            reals, codes = np.unique(cells, return_inverse=True)
            return cls(name, reals.tolist(), [], codes)
        distinct = set(cells)
        words = sorted((cell for cell in distinct if isinstance(cell, str)), key=lambda w: (w == ABSENT, w))
        numbers = sorted(distinct.difference(words))
        code_of = dict(zip(chain(numbers, words), count()))
        return cls(name, numbers, words, np.array([code_of[cell] for cell in cells], dtype=np.int64))

    @property
    def varies(self) -> bool:
        return len(self.numbers) + len(self.words) > 1


def columns_of(records: Sequence[Mapping[str, Any]]) -> list[Column]:
    """One for each name in any of the records."""
    names = dict.fromkeys(chain.from_iterable(records))
    return [Column.of(name, [_cell(record, name) for record in records]) for name in names]


def _cell(record: Mapping[str, Any], name: str) -> Any:
    if name not in record:
        return ABSENT
    value = record[name]
    return value if is_number(value) else spelled(value)


_MOST_SLOTS = 12
_PARTS_OF_A_RANGE = 10
# About this many fit under a small chart, and beside one.
_LABEL_CHARACTERS, _LONGEST_LABEL = 36, 14


@dataclass(frozen=True)
class Levels:
    """A parameter in equal slots along an axis: one for each value, or for each part of a range."""

    axis: Axis
    count: int
    is_range: bool
    # For each trial: its slot, and its place on the axis.
    slots: np.ndarray
    places: np.ndarray

    def span(self, slot: int) -> tuple[float, float]:
        return slot / self.count, (slot + 1) / self.count


def levels_of(column: Column, spec: Any) -> Levels:
    """`spec` is the parameter's entry in the search file, if it has one."""
    is_range = len(column.numbers) > _MOST_SLOTS
    ordered = _PARTS_OF_A_RANGE if is_range else len(column.numbers)
    words, word_slots = _word_slots(column)
    count = ordered + len(words)
    if is_range:
        axis = _range_axis(column, spec)
        along = ordered * axis.place(column.numbers)
        # A word's label needs the room of the range's last part.
        shown = [tick for tick in axis.ticks if not words or tick.at < 0.85]
        ticks = [Tick(tick.at * ordered / count, tick.label) for tick in shown]
    else:
        along = np.arange(ordered) + 0.5
        labels = list(map(number, column.numbers))
        stride = math.ceil(count * (1 + max(map(len, labels), default=0)) / _LABEL_CHARACTERS)
        ticks = [Tick((at + 0.5) / count, labels[at]) for at in range(0, ordered, stride)]
    room = min(_LABEL_CHARACTERS * (2 if is_range and len(words) == 1 else 1) / count, _LONGEST_LABEL)
    key = list(zip(ascii_uppercase, words, strict=False)) if any(len(each) > room for each in words) else []
    labels = [letter for letter, _ in key] or words
    ticks += [Tick((at + 0.5) / count, label) for at, label in enumerate(labels, ordered)]
    places = np.concatenate([along, ordered + word_slots + 0.5])[column.codes]
    slots = places.astype(int)
    # Trials with one value are scattered across its slot, or they would hide each other.
    scatter = np.random.default_rng(0).uniform(-0.25, 0.25, len(places))
    places += np.where(is_range & (slots < ordered), 0, scatter)
    return Levels(Axis(column.name, ticks, key=key), count, is_range, slots, places / count)


def _word_slots(column: Column) -> tuple[list[str], np.ndarray]:
    """The labels, and each word's among them. The rarest of many words share the last."""
    labels = [word or "absent" for word in column.words]
    if len(labels) <= _MOST_SLOTS:
        return labels, np.arange(len(labels))
    counts = np.bincount(column.codes)[len(column.numbers) :]
    common = np.sort(np.argsort(-counts, kind="stable")[: _MOST_SLOTS - 1])
    slots = np.full(len(labels), len(common))
    slots[common] = np.arange(len(common))
    return [*(labels[at] for at in common), f"{len(labels) - len(common)} others"], slots


def _range_axis(column: Column, spec: Any) -> Axis:
    numbers = np.array(column.numbers, dtype=float)
    if isinstance(spec, Mapping) and "choices" not in spec:
        logarithmic = bool(spec.get("log")) or "pow2" in spec
    else:
        logarithmic = numbers[0] > 0 and np.median(numbers) < numbers[-1] / 8
    if logarithmic:
        return log_axis(column.name, numbers)
    return linear_axis(column.name, numbers, whole=all(isinstance(each, int) for each in column.numbers))
