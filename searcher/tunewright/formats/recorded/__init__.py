"""Reads results that were measured earlier, by Tunewright or by another tuner."""

from collections.abc import Sequence
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.formats.recorded.from_json import json_columns
from tunewright.formats.recorded.from_table import table_columns
from tunewright.formats.recorded.results import Recorded
from tunewright.formats.tables import parse_table, read_text

__all__ = ["Recorded", "read_recorded"]


def read_recorded(
    path: str | Path, metrics: Sequence[str] = (), parameters: Sequence[str] | None = None
) -> Recorded:
    """Reads a table, a Kernel Tuner cache or T4 results.

    A table does not say which columns are which: `metrics` and `parameters` name those that are known.
    """
    path = Path(path)
    text = read_text(path)
    try:
        if text.lstrip().startswith("{"):
            return Recorded(json_columns(text))
        return Recorded(table_columns(parse_table(text, path), metrics, parameters))
    except RecursionError:
        raise InputError("nests too deeply to be recorded results; check the path", file=str(path)) from None
    except InputError as error:
        error.file = error.file or str(path)
        raise
