"""Reads results that were measured earlier, by Tunewright or by another tuner."""

from collections.abc import Sequence
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.formats import tables
from tunewright.formats.files import blocks, json_text, reading_text
from tunewright.formats.recorded.from_json import json_columns
from tunewright.formats.recorded.from_peer_table import peer_columns
from tunewright.formats.recorded.from_table import table_columns
from tunewright.formats.recorded.results import MAX_CELLS, Recorded

__all__ = ["Recorded", "read_recorded"]


def read_recorded(
    path: str | Path, metrics: Sequence[str] = (), parameters: Sequence[str] | None = None
) -> Recorded:
    """Reads a table, a Kernel Tuner cache, KTT's output or T4 results.

    A table does not say which columns are which: `metrics` and `parameters` name those that are known.
    """
    path = Path(path)
    try:
        with reading_text(path, tables.MAX_BYTES) as file:
            if next(filter(None, map(str.lstrip, blocks(file))), "").startswith("{"):
                return Recorded(json_columns(json_text(file)), path)
            table = tables.table_in(file, path, MAX_CELLS)
        columns = peer_columns(table, metrics, parameters) or table_columns(table, metrics, parameters)
        return Recorded(columns, path)
    except RecursionError:
        raise InputError("nests too deeply to be recorded results; check the path", file=str(path)) from None
    except InputError as error:
        error.file = error.file or str(path)
        raise
