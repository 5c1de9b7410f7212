"""Nothing that a user types or that is stored becomes code."""

import csv
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from tunewright.config.search import Search
from tunewright.config.t1.values import read_values
from tunewright.core.errors import InputError
from tunewright.formats.recorded import read_recorded
from tunewright.formats.yaml import parse_document
from tunewright.tune import Searcher
from tunewright_kernels.errors import KernelError
from tunewright_kernels.expressions import Expression, ExpressionError
from tunewright_kernels.library.network import read_network
from tunewright_trainables.data.labelled import load_labelled, load_prepared
from tunewright_trainables.models.checkpoints import Checkpoint

KERNEL = {
    "source": "k.cl",
    "entry": "k",
    "global_size": [1],
    "local_size": [1],
    "arguments": {"x": {"dtype": "float32", "shape": [1], "output": True}},
    "reference": "none",
}


@pytest.mark.parametrize(
    "text",
    [
        *("__import__('os')", "open('mark', 'w')", "x.real", "(lambda: 1)()", "[max][0](1, 2)", "f'{x}'"),
        *("max([1], key=abs)", "(y := 1)", "max(*[1, 2])", "abs", "eval('1')", "[i.real for i in [1]]"),
    ],
)
def test_expressions_run_no_code(project, text):
    with pytest.raises(ExpressionError):
        Expression(text)({"x": 1})
    with pytest.raises(InputError):
        read_values(text, "Values")
    assert not list(project.folder.iterdir())


def test_yaml_tags_make_no_objects():
    with pytest.raises(InputError, match="python/name"):
        parse_document("!!python/name:os.getcwd")


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


def stored_forms():
    objects, array, archive = np.array([LeavesAMark()]), io.BytesIO(), io.BytesIO()
    np.save(array, objects)
    np.savez(archive, **dict.fromkeys(["x", "y", "record", "network/header"], objects))
    return [pickle.dumps(LeavesAMark()), array.getvalue(), archive.getvalue()]


@pytest.mark.parametrize("content", stored_forms(), ids=["pickle", "npy", "npz"])
def test_nothing_stored_is_unpickled(project, monkeypatch, content):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    path = project.folder / "data.npz"
    path.write_bytes(content)
    with pytest.raises(InputError):
        load_labelled(path)
    with pytest.raises(KernelError):
        read_network(path)
    with pytest.raises(InputError):
        Searcher().restore(path)
    project.write("k.cl", "kernel void k(global float *x) {}")
    with pytest.raises(InputError, match=r"x\.file"):
        Search.load({"trainable": "kernel", "settings": KERNEL | {"arguments": {"x": {"file": path}}}})

    Checkpoint("key")._path().write_bytes(content)
    assert Checkpoint("key").load() is None

    table = project.write("t.csv", "x,label\n1,a\n2,b\n")
    load_prepared([table], None, ())
    (cached,) = project.folder.rglob("labels.npy")
    cached.write_bytes(content)
    assert list(load_prepared([table], None, ()).labels) == [0, 1]
    assert not Path("mark").exists()


def test_a_csv_export_holds_no_formula_and_reads_back(project):
    values = ["=1+1", "+a", "-a", "@a", " =a", 'a,"b"\nc']
    project.write("f.py", "def score(config):\n    return {'value': 1, '@m': 2}\n")
    project.write("s.yaml", "trainable: f.py:score\nsearch: {strategy: grid}")
    project.run("s.yaml", "--set", "space={'=x': ['=1+1', +a, '-a', '@a', ' =a', \"a,\\\"b\\\"\\nc\"]}")
    project.cli("export", "out", "--format", "csv", "--to", "t.csv")
    with Path("t.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []
    assert sorted(params["=x"] for params in read_recorded("t.csv").params) == sorted(values)


@pytest.mark.parametrize("space", [{"A": ["1\n#error"]}, {"A": ["1 /*"]}, {"A": ["1 \\"]}, {"A -w": [1]}])
def test_a_parameter_cannot_leave_its_define(project, space):
    project.write("k.cl", "kernel void k(global float *x) {}")
    search = Search.load({"trainable": "kernel", "settings": KERNEL, "space": space})
    with pytest.raises(InputError, match="macro"):
        search.space(None, search.problem())
