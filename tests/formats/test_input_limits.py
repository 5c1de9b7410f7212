"""Input past a limit is refused before memory is spent on it."""

import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from tunewright.config.t1 import import_t1
from tunewright.core.errors import InputError
from tunewright.formats import files, recorded, tables
from tunewright_trainables.corpus.database import Corpus
from tunewright_trainables.data.idx import read_idx
from tunewright_trainables.data.labelled import load_prepared, read_arrays
from tunewright_trainables.data.unlabelled import load_unlabelled
from tunewright_trainables.models.seq2seq.text import read_parallel


@pytest.mark.parametrize(
    "read",
    [
        lambda path: import_t1(path, path.parent),
        lambda path: load_prepared([path], None, ()),
        lambda path: load_unlabelled(path, ()),
        lambda path: read_parallel([path, path], ["words", "words"], 9),
        Corpus,
    ],
)
def test_a_huge_file_is_refused_by_its_size(tmp_path, read):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(10**11)
    with pytest.raises(InputError, match="holds more than"):
        read(tmp_path / "sparse")


@pytest.mark.parametrize(
    ("module", "limit", "start", "cause"),
    [
        (tables, "MAX_BYTES", b"", "bytes"),
        (tables, "MAX_LINES", b"", "lines"),
        (recorded, "MAX_CELLS", b"", "cells"),
        (files, "MAX_JSON_VALUES", b"{", "values"),
    ],
)
def test_a_packed_file_is_measured_without_being_kept(tmp_path, monkeypatch, module, limit, start, cause):
    path, size = tmp_path / "table.gz", 12_000_000
    path.write_bytes(gzip.compress(start + b"x,value\n") + gzip.compress(b"1234,567890\n" * 10_000) * 100)
    monkeypatch.setattr(module, limit, size - 1 if cause == "bytes" else 900_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"0 {cause}|9 {cause}"):
            recorded.read_recorded(path)
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()


def test_arrays_count_as_the_float32_that_they_become(tmp_path):
    path, count = tmp_path / "data", 3 * 10**9
    path.write_bytes(struct.pack(">HBBI", 0, 8, 1, count))
    with pytest.raises(InputError, match="needs 12,000,000,000 bytes"):
        read_idx(path)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "u1", "fortran_order": False, "shape": (count,)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(InputError, match="needs 12,000,000,000 bytes"):
        read_arrays(path, ())
