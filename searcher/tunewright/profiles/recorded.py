"""Reads timings that were made elsewhere: a row for each shape and candidate."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tunewright.core.errors import InputError
from tunewright.formats.tables import Table, read_table
from tunewright.profiles.timings import TimingTable


def read_timings(
    path: Path, sizes: Sequence[str], params: Sequence[str], time: str, where: Mapping[str, str]
) -> TimingTable:
    """An empty time is a failure, a missing row is unknown, and repeated rows give their median."""
    table = read_table(path)
    if not (sizes and params):
        columns = ", ".join(table.names)
        raise InputError(
            f"say which columns are --sizes and which are --params; it has {columns}", file=str(path)
        )
    shapes = list(zip(*map(table.integers, sizes), strict=True))
    candidates = list(zip(*map(table.column, params), strict=True))
    times = table.numbers(time)
    cells = defaultdict(list)
    for row in _rows_where(table, where):
        if (value := times[row]) is not None and value <= 0:
            raise table.error(row, table.find(time), "a time must be above 0; leave it empty for a failure")
        cells[shapes[row], candidates[row]].append(math.inf if value is None or math.isnan(value) else value)
    rows = {shape: at for at, shape in enumerate(dict.fromkeys(shape for shape, _ in cells))}
    columns_of = {
        candidate: at for at, candidate in enumerate(dict.fromkeys(candidate for _, candidate in cells))
    }
    matrix = np.full((len(rows), len(columns_of)), math.nan)
    for (shape, candidate), repeats in cells.items():
        matrix[rows[shape], columns_of[candidate]] = statistics.median(repeats)
    if not np.isfinite(matrix).any():
        raise InputError(
            f"has no time in `{time}` in the rows asked for; check --where and --time", file=str(path)
        )
    profiles = [dict(zip(map(table.find, params), candidate, strict=True)) for candidate in columns_of]
    return TimingTable(tuple(map(table.find, sizes)), list(rows), profiles, matrix, np.ones(len(rows)))


def _rows_where(table: Table, where: Mapping[str, str]) -> list[int]:
    rows = list(range(len(table)))
    for name, wanted in where.items():
        cells = table.column(name)
        spellings = {
            cell: {str(cell).lower(), f"{cell:g}" if isinstance(cell, float) else ""} for cell in set(cells)
        }
        rows = [row for row in rows if str(wanted).lower() in spellings[cells[row]]]
    return rows
