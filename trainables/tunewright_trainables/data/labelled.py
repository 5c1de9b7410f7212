"""Examples with a class each: scikit-learn's digits, or the user's table, NPZ or IDX files."""

import json
import math
import os
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap, read_array_header_1_0, read_array_header_2_0, read_magic
from numpy.typing import ArrayLike, NDArray

from tunewright.core.errors import InputError, suggest
from tunewright.formats import tables
from tunewright.formats.files import too_large, warn_about
from tunewright.formats.margins import counts_rows, is_identifier
from tunewright.formats.tables import Table, read_table
from tunewright_trainables.data.cache import content_key, prepared
from tunewright_trainables.data.idx import FEATURE_BYTES, is_idx, read_idx, refuse_oversize

_LARGEST_FEATURE = float(np.finfo(np.float32).max)
# Raised when the same file comes to mean other features, so that what was prepared before is not used.
_READER_VERSION = 2
_ENDS_IN_ID = re.compile(r".*([_ .][iI][dD]|[a-z]I[dD])")
# Fewer rows may be in order, or all differ, by chance.
_MANY_ROWS = 20


@dataclass(frozen=True)
class LabelledData:
    """One row of `features` per example; `classes[labels[row]]` is its class."""

    features: NDArray[np.float32]
    labels: NDArray[np.int32]
    classes: list[str]
    # What the user should know of how the file was read, a line each.
    notes: Sequence[str] = ()


def load_labelled(path: Path | None, label: str | None = None, ignore: Sequence[str] = ()) -> LabelledData:
    """The examples in the file, or the digits for None. `ignore` names columns that are not features."""
    if path is None:
        # Imported here because it takes a second.
        from sklearn.datasets import load_digits

        return _encode(*load_digits(return_X_y=True))
    if path.suffix.lower() == ".npz":
        return from_arrays(path, read_arrays(path, ignore), label or "y")
    if is_idx(path):
        return _from_idx(*labelled_files(path, label))
    return _from_table(read_table(path), label, ignore)


def labelled_files(path: Path, label: str | None) -> list[Path]:
    """`path`, and for IDX the file of labels: `label` in the same folder, or else named as MNIST's is."""
    if not is_idx(path):
        return [path]
    name = label or path.name.replace("images", "labels").replace("idx3", "idx1")
    labels = Path(os.path.normpath(path.parent / name))
    if labels == path or not labels.is_file():
        problem = "is needed" if labels == path else f"there is no file {labels}"
        raise InputError(
            f"{problem}; name the IDX file of labels, relative to {path.parent}", "settings.label"
        )
    return [path, labels]


def load_prepared(files: Sequence[Path], label: str | None, ignore: Sequence[str]) -> LabelledData:
    """As `load_labelled` for what `labelled_files` gave, but each content is parsed only once."""
    if not files:
        return load_labelled(None)

    def parse() -> LabelledData:
        return _from_idx(*files) if is_idx(files[0]) else load_labelled(files[0], label, ignore)

    def build(folder: Path) -> None:
        data = parse()
        np.save(folder / "features.npy", data.features)
        np.save(folder / "labels.npy", data.labels)
        (folder / "classes.json").write_text(json.dumps(data.classes))
        (folder / "notes.json").write_text(json.dumps(data.notes))

    key = data_key(files, [label, list(ignore)])
    try:
        folder = prepared("labelled", key, build)
        repeat_notes(files[0], folder)
        return LabelledData(
            open_memmap(folder / "features.npy", mode="r"),
            np.array(open_memmap(folder / "labels.npy", mode="r")),
            json.loads((folder / "classes.json").read_text()),
        )
    except InputError:
        raise
    except (OSError, ValueError, EOFError):
        # A full, read-only or damaged cache only costs time.
        return parse()


def data_key(files: Sequence[Path], options: object) -> str:
    """Names what is prepared from these files. One past its limit is refused before it is read for that."""
    for path in files:
        if is_idx(files[0]) or path.suffix.lower() == ".npz":
            refuse_oversize(path.stat().st_size, path)
        elif path.stat().st_size > tables.MAX_BYTES:
            raise too_large(path, tables.MAX_BYTES)
    return content_key(files, [version("tunewright"), _READER_VERSION, files[0].suffixes, options])


def repeat_notes(path: Path, prepared_folder: Path) -> None:
    for note in json.loads((prepared_folder / "notes.json").read_text()):
        warn_about(path, note)


def _from_idx(features: Path, labels: Path) -> LabelledData:
    return from_arrays(features, {features.name: read_idx(features), "labels": read_idx(labels)}, "labels")


def _encode(features: ArrayLike, labels: ArrayLike) -> LabelledData:
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    return LabelledData(
        np.ascontiguousarray(features, dtype=np.float32), codes.astype(np.int32), list(map(str, classes))
    )


def _from_table(table: Table, label: str | None, ignore: Sequence[str]) -> LabelledData:
    ignored = {table.find(name) for name in ignore}
    names = [name for name in table.names if name not in ignored]
    label = table.find(label) if label else (names or table.names)[-1]
    feature_names = [name for name in names if name != label]
    if not feature_names:
        raise InputError(f"has no column to learn `{label}` from; add some", file=str(table.path))
    labels = table.column(label)
    for row, value in enumerate(labels):
        if value is None or value != value:
            raise table.error(row, label, "has no label; fill it in or delete the row")
    features, notes = table_features(table, feature_names)
    return replace(_encode(features, np.array(labels)), notes=notes)


def table_features(table: Table, names: Sequence[str]) -> tuple[NDArray[np.float32], list[str]]:
    """Less the columns that label the rows: in a file sorted by class, they give the answer away."""
    kept, notes = [], list(table.notes)
    for name in names:
        texts = table.texts(name)
        many = len(texts) >= _MANY_ROWS
        named_id = many and _ENDS_IN_ID.fullmatch(name) and len(set(texts)) == len(texts)
        if len(names) > 1 and (named_id or is_identifier(name, texts)):
            notes.append(f"`{name}` only labels the rows, so it is no feature; rename it if it is one")
            continue
        kept.append(name)
        if many and counts_rows(texts):
            notes.append(
                f"`{name}` numbers the rows; unless it is a feature, list it under `settings.ignore`"
            )
    for note in notes:
        warn_about(table.path, note)
    if not kept:
        raise InputError("has only columns that label its rows; add features", file=str(table.path))
    features = np.empty((len(table), len(kept)), np.float32)
    for place, name in enumerate(kept):
        features[:, place] = feature_column(table, name)
    return features, notes


def feature_column(table: Table, name: str) -> NDArray[np.float32]:
    try:
        cells = table.numbers(name)
    except InputError as error:
        remedy = "list the column under `settings.ignore`, or name it as `settings.label`"
        raise InputError(f"{error.message}; or {remedy}", error.key, error.file) from None
    values = np.array(cells, dtype=np.float64)
    if (row := _first_unusable_row(values)) is not None:
        problem = "is empty" if cells[row] is None else f"`{cells[row]}` is not a finite float32"
        remedy = "fill in a number, delete the row, or list the column under `settings.ignore`"
        raise table.error(row, name, f"{problem}; {remedy}")
    return values.astype(np.float32)


def _first_unusable_row(values: NDArray[np.floating]) -> int | None:
    usable = (np.abs(values) <= np.float64(_LARGEST_FEATURE)).reshape(len(values), -1).all(axis=1)
    return None if usable.all() else int(usable.argmin())


def from_arrays(path: Path, arrays: dict[str, np.ndarray], label: str) -> LabelledData:
    def refuse(message: str) -> InputError:
        return InputError(message, file=str(path))

    if label not in arrays:
        raise refuse(f"has no array `{label}`; name the labels in `settings.label`: {suggest(label, arrays)}")
    labels = arrays.pop(label)
    if len(arrays) != 1:
        raise refuse(
            f"needs one array of features beside `{label}`, and has {list(arrays) or 'none'}; "
            "list any others under `settings.ignore`"
        )
    name, features = arrays.popitem()
    if labels.ndim == 0 or labels.size != len(labels):
        raise refuse(f"`{label}` has the shape {labels.shape}; save one class per example, not one-hot rows")
    if features.dtype.kind not in "biuf" or features.size == 0:
        raise refuse(f"`{name}` holds {features.size} values of type {features.dtype}; save numbers in it")
    if features.shape[:1] != labels.shape[:1]:
        raise refuse(f"`{name}` has the shape {features.shape}; save one row per label, {len(labels)} in all")
    for array_name, array in ((name, features), (label, labels)):
        if array.dtype.kind == "f" and (row := _first_unusable_row(array)) is not None:
            raise refuse(f"`{array_name}[{row}]` is not a finite float32; fill it in or delete the example")
    return _encode(features.reshape(len(labels), -1), labels.ravel())


def _declared_bytes(packed: zipfile.ZipFile, name: str) -> int:
    with packed.open(name) as member:
        read_header = read_array_header_1_0 if read_magic(member) == (1, 0) else read_array_header_2_0
        shape, _, dtype = read_header(member)
    return math.prod(shape) * max(dtype.itemsize, FEATURE_BYTES)


def read_arrays(path: Path, ignore: Sequence[str]) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            packed = zipfile.ZipFile(file)
            refuse_oversize(sum(member.file_size for member in packed.infolist()), path)
            arrays = [name for name in packed.namelist() if name.endswith(".npy")]
            refuse_oversize(sum(_declared_bytes(packed, name) for name in arrays), path)
            return {name: np.asarray(archive[name]) for name in archive.files if name not in ignore}
    except InputError:
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen kinds for a damaged file
        raise InputError(
            f"cannot be read ({error}); save arrays of numbers or text with numpy.savez(file, x=..., y=...)",
            file=str(path),
        ) from None
