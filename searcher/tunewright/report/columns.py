"""One parameter or metric over many trials: its distinct values in order, and each trial's among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, Self

import numpy as np

from tunewright.core.parameters import is_number
from tunewright.report.wording import ABSENT, spelled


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
