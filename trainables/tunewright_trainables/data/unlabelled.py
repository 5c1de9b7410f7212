"""Examples without classes, from the same files as labelled ones."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tunewright.core.errors import InputError
from tunewright.formats.tables import read_table
from tunewright_trainables.data import labelled
from tunewright_trainables.data.cache import prepared
from tunewright_trainables.data.idx import is_idx, read_idx


def load_unlabelled(path: Path | None, ignore: Sequence[str]) -> NDArray[np.float32]:
    """A row of features per example, or the digits for None. Each content is parsed only once."""
    if path is None:
        return labelled.load_labelled(None).features

    def build(draft: Path) -> None:
        features, notes = _parse(path, ignore)
        np.save(draft / "features.npy", features)
        (draft / "notes.json").write_text(json.dumps(notes))

    folder = prepared("unlabelled", labelled.data_key([path], list(ignore)), build)
    labelled.repeat_notes(path, folder)
    return np.load(folder / "features.npy", mmap_mode="r")


def _parse(path: Path, ignore: Sequence[str]) -> tuple[NDArray[np.float32], list[str]]:
    if path.suffix.lower() == ".npz":
        return _from_arrays(path, labelled.read_arrays(path, [*ignore, "y"])), []
    if is_idx(path):
        return _from_arrays(path, {path.name: read_idx(path)}), []
    table = read_table(path)
    ignored = {table.find(name) for name in ignore}
    if not (names := [name for name in table.names if name not in ignored]):
        raise InputError("has no column of features; add some, or ignore fewer", file=str(path))
    return labelled.table_features(table, names)


def _from_arrays(path: Path, arrays: dict[str, np.ndarray]) -> NDArray[np.float32]:
    rows = max((len(array) for array in arrays.values() if array.ndim), default=0)
    return labelled.from_arrays(path, arrays | {"y": np.zeros(rows)}, "y").features
