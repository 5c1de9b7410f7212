"""A run's trials as a pandas DataFrame."""

from typing import Any

import pandas as pd

from tunewright.core.trial import Status
from tunewright.export.columns import ABSENT, Column, trial_columns
from tunewright.export.results import Results

# These keep their types when they hold no value.
_OWN_TYPES = {
    ("trial", "number"): "int64",
    ("trial", "status"): pd.CategoricalDtype([status.value for status in Status]),
    ("outcome", "seconds"): "float64",
    ("outcome", "error"): "string",
}


def to_dataframe(results: Results) -> pd.DataFrame:
    columns = [column for column in trial_columns(results) if column.group != "layout"]
    return pd.DataFrame({column.name: _series(column) for column in columns})


def _series(column: Column) -> pd.Series:
    cells = [None if cell is ABSENT else cell for cell in column.cells]
    return pd.Series(cells, dtype=_OWN_TYPES.get((column.group, column.name)) or _dtype(cells))


def _dtype(cells: list[Any]) -> str:
    """One that changes no value. Left to itself, pandas makes floats of whole numbers with a gap."""
    types = set(map(type, cells))
    has_gaps = type(None) in types
    types.discard(type(None))
    if types == {bool}:
        return "boolean" if has_gaps else "bool"
    if types == {str}:
        return "string"
    largest = max((abs(cell) for cell in cells if type(cell) is int), default=0)
    if types == {int} and largest < 2**63:
        return "Int64" if has_gaps else "int64"
    return "float64" if types <= {int, float} and largest <= 2**53 else "object"
