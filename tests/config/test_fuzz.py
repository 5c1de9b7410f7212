"""Each parser gives a result or its own error for a good file with a few random edits."""

import gzip
import io
import json
import re
import struct
from pathlib import Path
from random import Random

import numpy as np
import pytest

from tunewright.config.file import parse_assignment
from tunewright.config.search import Search
from tunewright.config.t1 import import_t1
from tunewright.core.errors import InputError
from tunewright.formats.recorded import read_recorded
from tunewright.formats.yaml import dump_document, parse_document
from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.expressions import Expression, ExpressionError
from tunewright_kernels.profiles import ProfileSet
from tunewright_trainables.data.idx import read_idx
from tunewright_trainables.data.labelled import load_labelled
from tunewright_trainables.data.records import read_records
from tunewright_trainables.kernels.includes import Source

VALUES = [
    *("0", "-1", "0.5", "1e308", "-1e308", "1e-320", "1e999", "9" * 25, "9" * 400, "9" * 5000, "NaN", ".nan"),
    *(
        "null",
        "true",
        "[]",
        "{}",
        "[[1]]",
        '{"a": 1}',
        "{1: 2}",
        '""',
        '"a"',
        '"\\u0000"',
        '"\\ud800"',
        '"."',
    ),
    *('"é²"', '"' + "a" * 300 + '"', "[" * 60 + "]" * 60, "1,5", "inf", "!!set {a}", "!!int a", "!!float ''"),
]
MARKS = [*",;:|\"'\n\r\t\0 #*&!-=/\\([{}])", "\ufeff", "\x85", "**", "/*", "<<: "]
TOKEN = re.compile(rb'"[^"\n]*"|[\w.]+|\[[^][]*\]|\{[^{}]*\}')

SEARCH = """\
name: a
trainable: f.py:score
settings: &s {epochs: 5}
files: [f.py]
space:
  a: [1, b]
  b: {pow2: [4, 16]}
  c: {uniform: [0, 1], step: 0.5, when: b > 4}
  d: {log: [0.1, 1], points: 3}
  e: {int: [1, 3]}
constraints: [b * epochs <= 40]
objective: {minimize: loss}
require: [loss < 2]
search: {strategy: grid, budget: 9, time: 1h, early_stopping: asha, start: {a: 1, b: 4, d: 1, e: 1}}
resources: {gpus: 0, cpus: 1}
"""
KERNEL = """\
trainable: kernel
settings:
  source: k.cl
  includes: [headers]
  entry: k
  sizes: {n: 8, m: n * 2}
  global_size: [n]
  local_size: [G]
  arguments:
    x: {dtype: float32, shape: [m], fill: random, range: [0, 1], output: true}
    n: {dtype: int32, value: n}
  reference: f.py:score
  flops: 2 * n
space: {G: [1, 2]}
"""
SOURCE = '#pragma once\n#include "k.cl" // a\n#include <input>\n/* b */ kernel void k(global float *x) {}\n'
T1 = {
    "ConfigurationSpace": {
        "TuningParameters": [{"Name": "G", "Values": "[2**i for i in range(3)] + [9]", "Default": 2}],
        "Conditions": [{"Expression": "G < 9"}],
    },
    "KernelSpecification": {
        **{"Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cl", "CompilerOptions": ["-DA=1"]},
        **{"ProblemSize": [64], "GlobalSize": {"X": "64 // G"}, "LocalSize": {"X": "G"}, "GridDivX": ["G"]},
        "Arguments": [
            {"Name": "x", "Type": "float", "MemoryType": "Vector", "Size": "ProblemSize[0] + max(G)"},
            {"Type": "int32", "MemoryType": "Scalar", "FillValue": 3},
        ],
    },
    "Search": {"Name": "random", "Attributes": [{"Name": "seed", "Value": 1}]},
    "Budget": [{"Type": "ConfigurationFraction", "BudgetValue": 0.6}],
}
CACHE = {"tune_params_keys": ["a"], "cache": {"1": {"a": 1, "time": 2}, "2": {"a": 1, "time": 1e308}}}
T4 = {
    "metadata": {"directions": {"time": "maximize"}},
    "results": [
        {"configuration": {"a": 1}, "times": {"runtimes": [1, 2]}, "objectives": ["time"]},
        {"configuration": {"a": [2]}, "invalidity": "compile", "status": "crashed"},
        {"configuration": {"a": 3}, "measurements": [{"name": "time", "value": 1}], "problem": {}},
    ],
}
FOREST = {"features": [{"multiply": [0], "divide": []}], "roots": [0], "splits": [[0, 4, -1, -2]]}
PROFILES = {
    **{"format": "tunewright-profiles", "version": 1},
    "entries": [
        {
            **{"device_kind": "toy", "operation": "gemm_nn", "dtype": "float32", "size_names": ["m"]},
            **{"profiles": [{"t": 8}, {"t": 2}], "constraints": ["m % t == 0"], "constants": {"c": 1}},
            "forest": FOREST | {"leaves": [[10000, 0], [0, 10000]]},
            "test_vectors": [{"sizes": [8], "index": 1}],
        }
    ],
}
IDX = struct.pack(">HBB2I", 0, 8, 2, 2, 3) + bytes(6)


def npz():
    file = io.BytesIO()
    np.savez_compressed(file, x=np.eye(2), y=[0, 1])
    return file.getvalue()


def check(path, overrides=None):
    search = Search.load(path, overrides)
    assert repr(parse_document(dump_document(search.document))) == repr(search.document)
    return search.plan(None, search.problem())


def text_of(path):
    return path.read_text(errors="replace")


def replay(path):
    recorded = read_recorded(path)
    return [recorded.outcome_at(point) for point in recorded.space().rows]


def shapes(path):
    return Search.load({"trainable": "gemm", "shapes": path.name}).problems()


def choose(path):
    return [entry.rank(dict.fromkeys(entry.size_names, 8)) for entry in ProfileSet.load(path).entries]


PARSERS = {
    "search.yaml": (SEARCH, check),
    "kernel.yaml": (KERNEL, check),
    "shapes.yaml": (
        "{trainable: [gemm], settings: {dtype: [float32]}, shapes: [simple, {m: 1, n: 2, k: 3, weight: 2}]}",
        lambda path: Search.load(path).problems(),
    ),
    "override": (
        "space.e={int: [1, 9], step: 2}",
        lambda path: check("good.yaml", dict([parse_assignment(text_of(path))])),
    ),
    "expression": (
        "max(a, 2) ** 2 % 3 << 1 in [1, 2] or int(a / 0.5) >= len('b') + [4][0 if a else 1]",
        lambda path: Expression(text_of(path))({"a": 3}),
    ),
    "results.csv": ("Title\na;b;value;status\n1;x;2,5;ok\n1;x;1e308;ok\n2;[1];;failed\n", replay),
    "export.csv": ("number,status,a,value,seconds,error,first_metric\n0,ok,'=a,1,2,,value\n", replay),
    "examples.csv": ('x,y,label\n1,2.5,"a"\n3,4,7\n', load_labelled),
    "shapes.csv": ("m,n,k,weight\n1,2,3,1\n4,5,6,0.5\n", shapes),
    "cache.json": (json.dumps(CACHE), replay),
    "t4.json": (json.dumps(T4), replay),
    "t1.json": (json.dumps(T1), lambda path: parse_document(import_t1(path, path.parent).text().encode())),
    "profiles.json": (json.dumps(PROFILES), choose),
    "images.idx": (IDX, read_idx),
    "images.idx.gz": (gzip.compress(IDX, mtime=0), read_idx),
    "examples.npz": (npz(), load_labelled),
    "records.txt": ("opcode|disassembly\n# a\n48 89 e5|mov rbp,rsp\n", lambda path: list(read_records(path))),
    "input": (SOURCE, lambda path: Source(path, [])),
}


def edited(content, rng):
    for _ in range(rng.randint(1, 2)):
        at, kind = rng.randrange(len(content) + 1), rng.random()
        if kind < 0.65 and (token := TOKEN.search(content, at)):
            content = content[: token.start()] + rng.choice(VALUES).encode() + content[token.end() :]
        else:
            new = rng.choice([rng.choice(MARKS).encode(), rng.randbytes(1), b"", content[at : at + 20]])
            content = content[:at] + new + content[at + rng.choice([0, 1, 1, 5]) :]
    return content


def write_neighbours():
    Path("f.py").write_text("def score(config):\n    return 1\n")
    Path("k.cl").write_text(SOURCE)
    Path("good.yaml").write_text(SEARCH)


@pytest.mark.parametrize("name", ["\\u0000", "\\ud800"])
def test_a_t1_file_with_an_impossible_path(project, name):
    path = project.write("t1.json", json.dumps(T1).replace("k.cl", name))
    with pytest.raises(InputError, match="cannot be a path"):
        import_t1(path, project.folder)


@pytest.mark.parametrize("name", PARSERS)
def test_an_edited_file_is_read_or_refused(project, name):
    write_neighbours()
    (good, read), path = PARSERS[name], project.folder / name
    content = good.encode() if isinstance(good, str) else good
    path.write_bytes(content)
    assert read(path) is not None
    refusals = []
    for seed in range(30):
        path.write_bytes(edited(content, Random(seed)))
        try:
            read(path)
        except (InputError, ExpressionError, ProfilesError) as error:
            refusals.append(str(error))
    # Nearly any text is a kernel's source, until it is compiled.
    assert refusals or name == "input"
    assert [text for text in refusals if re.search("Traceback|NoneType|object at 0x|pydantic", text)] == []
