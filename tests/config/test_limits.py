"""Input past a limit is refused with that limit."""

import gzip
import struct
import zipfile

import pytest

from tunewright.config import search
from tunewright.config.search import Search
from tunewright.config.t1.values import read_values
from tunewright.core.errors import InputError
from tunewright.core.space import Space
from tunewright.formats import tables
from tunewright.formats.recorded import read_recorded
from tunewright.formats.yaml import parse_document
from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.expressions import Expression, ExpressionError
from tunewright_kernels.profiles import ProfileSet
from tunewright_trainables.data import idx
from tunewright_trainables.data.labelled import read_arrays
from tunewright_trainables.kernels.includes import Source

ALIASES = "a0: &a0 [1]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 20))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[" * 40 + "]" * 40, "32 levels"),
        ("&a [*a]", "32 levels"),
        (ALIASES + "? *a19\n: 1", "cannot be a key"),
        (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 600}]", "10,000,000 characters"),
        ("0x" + "f" * 5000, "4,096 bits"),
    ],
    ids=["nesting", "cycle", "aliases-as-key", "aliased-text", "number"],
)
def test_yaml(text, expected):
    with pytest.raises(InputError, match=expected):
        parse_document(text)


def test_a_long_list_is_refused_before_it_is_parsed(project):
    with pytest.raises(InputError, match="200,000 items"):
        Search.load(project.write("s.yaml", "[" + "1," * 400_000))


def test_a_search_from_python_has_the_limits_of_a_file():
    with pytest.raises(InputError, match="200,000 values"):
        Search.load({"trainable": len, "space": {"x": range(10**12)}})
    with pytest.raises(InputError, match="32 levels"):
        Search.load({"trainable": len}, {"settings" + ".a" * 2000: 1})


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        (Search.load, "1,000,000 bytes"),
        (read_recorded, "500,000,000 bytes"),
        (ProfileSet.load, "500,000,000 bytes"),
        (lambda path: Source(path, []), "10,000,000 characters"),
    ],
)
def test_a_huge_file(tmp_path, read, expected):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(10**11)
    with pytest.raises((InputError, ProfilesError), match=expected):
        read(tmp_path / "sparse")


def test_compressed_files_count_as_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10**6)
    monkeypatch.setattr(idx, "MAX_ARRAY_BYTES", 10**5)
    bomb, path = gzip.compress(bytes(10**6)) * 900, tmp_path / "bomb.gz"
    path.write_bytes(bomb)
    with pytest.raises(InputError, match="1,000,000 bytes"):
        read_recorded(path)
    for length, expected in ((4, "declares 4 bytes"), (2**31, "the limit is")):
        path.write_bytes(gzip.compress(struct.pack(">HBBI", 0, 8, 1, length)) + bomb)
        with pytest.raises(InputError, match=expected):
            idx.read_idx(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(10**6))
    with pytest.raises(InputError, match="the limit is"):
        read_arrays(path, ())


@pytest.mark.parametrize(
    ("piece", "times", "expected"),
    [("\n", 10**7 + 1, "10,000,000 lines"), (",", 10**7 + 1, "10,000,000 characters")],
)
def test_tables(tmp_path, piece, times, expected):
    with pytest.raises(InputError, match=expected):
        tables.parse_table("x,value\n" + piece * times, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        *("9**9**9", "1 << 10**9", "'a' * 10**9", "[0] * 10**9", "b'a' * 10**11", "'%999999999d' % 1"),
        *("b'%999999999d' % 1", "2**4000 * 2**4000", "-" * 900 + "1", "1+" * 1000 + "1"),
    ],
    ids=lambda text: text[:20],
)
def test_costly_expressions(text):
    with pytest.raises(ExpressionError):
        Expression(text)({})


def test_costly_t1_values():
    with pytest.raises(InputError, match="1,000,000 steps"):
        read_values(f"[i{' + i' * 100} for i in range(100000)]", "Values")


def test_spaces():
    with pytest.raises(InputError, match="1,000 entries"):
        Space({"x": [1]}, ["x > 0"] * 1001)
    with pytest.raises(InputError, match="steps"):
        Space({"x": {"uniform": [0, 1], "step": 1e-300}})
    with pytest.raises(InputError, match="floating point"):
        Space({"x": {"uniform": [-1e308, 1e308]}})


def test_a_vast_grid_is_refused_without_counting_it(monkeypatch):
    monkeypatch.delattr(search, "count")
    space = {name: {"int": [1, 1000]} for name in "abcd"}
    vast = {"trainable": len, "space": space, "constraints": "a + b < c + d", "search": {"strategy": "grid"}}
    with pytest.raises(InputError, match="10,000,000 configurations"):
        Search.load(vast).plan(None, None)


def test_includes(tmp_path):
    for number in range(250):
        (tmp_path / f"{number}.h").write_text(f'#include "{number + 1}.h"')
    with pytest.raises(InputError, match="200 deep"):
        Source(tmp_path / "0.h", [])
    (tmp_path / "0.h").write_text(f"#include <{'a' * 5000}>")
    assert Source(tmp_path / "0.h", []).files == [tmp_path / "0.h"]
    # Searching for the end of each would take hours.
    for unclosed in ("/* " * 300_000, '"' + '\\"' * 300_000):
        (tmp_path / "0.h").write_text(unclosed)
        assert Source(tmp_path / "0.h", []).text.endswith(unclosed)
