"""Recorded results, whatever the file's format: as a reader gives them, and as a search replays them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean, mean
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.listed_space import ListedSpace
from tunewright.core.parameters import is_number
from tunewright.core.space import ABSENT, MAX_PARAMETERS, Point
from tunewright.core.trial import Metrics, Outcome, Params, Status
from tunewright.core.values import canonical
from tunewright.formats.files import warn_about
from tunewright.formats.numerals import Number
from tunewright.formats.tables import Cell

MAX_COLUMNS = 2_000
MAX_CELLS = 20_000_000
# No peer's file says which way its objective points. These are the names that Kernel Tuner knows
# without being told, and others that leave no doubt.
_DIRECTIONS = {
    "minimize": r"(.*[_ /])?(time|runtime|duration|latency|energy|cost|loss|error)(_[mun]?s)?",
    "maximize": r"fitness|score|(.*[_ /])?(acc|accuracy|throughput|[gt](flops?|b)/[swj]|[gt]flops|gbps)",
}
# The words that Kernel Tuner writes in place of a time, in lower case.
FAILURE_WORDS = {
    "compilationfailedconfig": Status.BUILD_FAILED,
    "runtimefailedconfig": Status.FAILED,
    "invalidconfig": Status.INVALID,
}


@dataclass(frozen=True)
class Columns:
    """What each format's reader gives."""

    # A cell is a number, the JSON text of any other value, or None where the parameter is absent.
    parameters: Mapping[str, Sequence[Cell]]
    metrics: Mapping[str, Sequence[Number | None]]
    # The metric that the recording was made to improve.
    main: str
    # By row, where the file says how it failed: the status and the message, which may be empty.
    failures: Mapping[int, tuple[Status, str]] = field(default_factory=dict)
    # `minimize` or `maximize`, where the file says so.
    direction: str | None = None
    # Whether another tuner wrote it, which may have maximised its main metric without saying so.
    from_peer: bool = False


def _direction_by_name(metric: str) -> str | None:
    known = (way for way, names in _DIRECTIONS.items() if re.fullmatch(names, metric, re.IGNORECASE))
    # scikit-learn negates its losses.
    return None if "neg_" in metric else next(known, None)


def refuse_too_many_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"may have {MAX_COLUMNS:,} parameters and metrics, not {count:,}; drop some")


class Recorded:
    """Each distinct configuration once. Repeated ones have the mean of their successful rows.

    `value` is the main metric, whatever else the file calls it.
    """

    def __init__(self, columns: Columns, path: Path = Path()) -> None:
        varied = {name: _indexed(cells) for name, cells in columns.parameters.items()}
        choices = {name: values for name, (values, _) in varied.items() if values}
        if not 0 < len(choices) <= MAX_PARAMETERS:
            raise InputError(f"needs 1 to {MAX_PARAMETERS} parameters beside the results, not {len(choices)}")
        points = list(zip(*(varied[name][1] for name in choices), strict=True))
        self._row_at = {point: row for row, point in enumerate(points)}
        self._repeats: dict[Point, list[int]] = {}
        if len(self._row_at) < len(points):
            for row, point in enumerate(points):
                self._repeats.setdefault(point, []).append(row)
        self._space = ListedSpace(choices, self._row_at)
        self._failures, self._main = columns.failures, columns.metrics[columns.main]
        self._metrics = {"value": self._main, **columns.metrics}
        self.metrics = list(self._metrics)
        self._path, self._main_name, self.from_peer = path, columns.main, columns.from_peer
        # What the file or the name of its main metric says, if anything.
        self.known_direction = columns.direction or (
            _direction_by_name(columns.main) if columns.from_peer else None
        )

    @property
    def direction(self) -> str:
        """Whether to `minimize` or to `maximize` its `value`, where nobody else says."""
        if self.known_direction or not self.from_peer:
            return self.known_direction or "minimize"
        doubt = f"does not say whether a higher `{self._main_name}` is better"
        remedy = f"write `objective: {{maximize: {self._main_name}}}` or `minimize` in the search file"
        if self._main_name != "value":
            raise InputError(f"{doubt}; {remedy}", file=str(self._path))
        warn_about(self._path, f"{doubt}, so it is minimised; to choose, {remedy}")
        return "minimize"

    def __len__(self) -> int:
        return len(self._row_at)

    def space(self) -> ListedSpace:
        return self._space

    @cached_property
    def params(self) -> list[Params]:
        """In the order of the space's rows."""
        return [self._space.decode(point) for point in self._space.rows]

    @cached_property
    def values(self) -> list[float | None]:
        """In the order of the space's rows; None for a failure."""
        return [self.value_at(point) for point in self._space.rows]

    def value_at(self, point: Point) -> float | None:
        """For a point of `space()`; None for a failure."""
        return _mean([self._main[row] for row in self._successful_rows(point)])

    def outcome_at(self, point: Point) -> Outcome:
        if rows := self._successful_rows(point):
            return Outcome(Status.OK, self._metrics_of(rows))
        row = self._row_at[point]
        status, error = self._failures.get(row, (Status.FAILED, ""))
        return Outcome(status, self._metrics_of([row]), error or f"recorded as {status}")

    def _successful_rows(self, point: Point) -> list[int]:
        rows = self._repeats.get(point) or [self._row_at[point]]
        return [row for row in rows if row not in self._failures and is_number(self._main[row])]

    def _metrics_of(self, rows: Sequence[int]) -> Metrics:
        means = {name: _mean([cells[row] for row in rows]) for name, cells in self._metrics.items()}
        return {name: value for name, value in means.items() if value is not None}


def _indexed(cells: Sequence[Cell]) -> tuple[list[Any], list[int]]:
    """A column's distinct values, numbers first and in order, and each cell's index among them."""
    values = {
        cell: json.loads(cell) if isinstance(cell, str) else cell for cell in set(cells) if cell is not None
    }
    keys = {cell: (0, value) if is_number(value) else (1, canonical(value)) for cell, value in values.items()}
    distinct = {keys[cell]: values[cell] for cell in sorted(values, key=lambda cell: (keys[cell], str(cell)))}
    positions = {key: index for index, key in enumerate(distinct)}
    indices = {None: ABSENT} | {cell: positions[key] for cell, key in keys.items()}
    return list(distinct.values()), list(map(indices.__getitem__, cells))


def _mean(cells: Sequence[Any]) -> float | None:
    numbers = list(filter(is_number, cells))
    try:
        return fmean(numbers) if len(set(numbers)) > 1 else next(iter(numbers), None)
    except OverflowError:
        # Some tuners record a failure as the largest float, of which only the exact mean can take two.
        return mean(numbers)
