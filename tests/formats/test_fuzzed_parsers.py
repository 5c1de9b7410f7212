"""Damaged files give a result that can be used, or an InputError."""

import copy
import json
import math
from random import Random

import pytest

from tunewright.config.t1 import import_t1
from tunewright.core.errors import InputError
from tunewright.formats.isaac import entries_of, read_database, workspace
from tunewright.formats.recorded import read_recorded
from tunewright.formats.yaml import parse_document
from tunewright_trainables.models.seq2seq.text import Pair, Vocabulary, read_parallel

ROUNDS = 200
ODD_VALUES = [
    *(None, True, 0, -1, 1, 2, 0.5, 3e38, -3e38, 1e308, 10**30, 10**400, math.nan, math.inf),
    *("", " ", "x", "a b", "block", "\0", "\ud800", "\n- a", "x" * 5000, "../..", "²", "1e999", "9" * 5000),
    *("[]", "[[1]]", "[1, 1]", "[1e999]", "[None]", "['\\ud800']", "[1j]", "[1/0]", "range(0)", "max(block)"),
    *("block // 0", "ProblemSize[7]", "(" * 300, "[x for x in 'ab']", "[y for x in [1]]", "-I\0", "a if"),
    *([], {}, [[]], [None], [0], [-1], ["x"], ["n", "n"], {"x": {}}, {"": 1}, [10**400]),
]
TREE = {
    **{"children_left": [1, -1, -1], "children_right": [2, -1, -1], "feature": [0, -2, -2]},
    **{"threshold": [64, -2, -2], "value": [[0, 0], [1, 0.5], [0.5, 1]]},
}
LEGEND = {
    **{"device_kind": "cpu", "size_names": ["n"], "parameters": ["tile", "mode", None]},
    **{"codes": {"mode": ["a", "b"]}, "constraints": ["tile <= n * pad"], "constants": {"pad": 2}},
}
ISAAC = {
    "version": "1.0",
    "reduce_1d": {"float32": {"profiles": [[1, 64, 8], [2, 32, 1]], "predictor": [TREE, TREE]}},
    "scale": {"float32": {"profiles": [[4, 0, 0], [8, 1, 0]], "predictor": [TREE], "tunewright": LEGEND}},
}
T1 = {
    "General": {"BenchmarkName": "scale"},
    "ConfigurationSpace": {
        "TuningParameters": [
            {"Name": "block", "Type": "int", "Values": "[8, 16]", "Default": 8},
            {"Name": "pad", "Values": "[2 * i for i in range(2)]"},
        ],
        "Conditions": [{"Expression": "block > pad"}],
    },
    "KernelSpecification": {
        **{"Language": "OpenCL", "KernelName": "scale", "KernelFile": "scale.cl", "SimulationInput": "none"},
        **{"CompilerOptions": ["-I.", "-O2"], "ProblemSize": [64], "GridDivY": ["block"]},
        **{"GlobalSize": {"X": "64"}, "LocalSize": {"X": "block"}},
        "Arguments": [
            {"Type": "float", "MemoryType": "Vector", "Size": "64", "FillType": "Random", "FillValue": 4},
            {"Name": "by", "Type": "int32", "MemoryType": "Scalar", "FillValue": 3},
        ],
    },
    "Search": {"Name": "random", "Attributes": [{"Name": "seed", "Value": "1"}]},
    "Budget": [{"Type": "ConfigurationFraction", "BudgetValue": 0.5}],
}
RESULT = {"configuration": {"x": "1"}, "measurements": [{"name": "time", "value": 2}], "objectives": ["time"]}
RECORDINGS = [
    {"tune_params_keys": ["x"], "objective": "time", "cache": {"1": {"x": 1, "time": "2"}, "2": {"x": 2}}},
    {"metadata": {}, "results": [RESULT, {"configuration": {"x": 2}, "times": {"runtimes": [1, 2]}}]},
    {"Results": [{"Configuration": [{"Name": "x", "Value": 1}], "Status": "Ok", "TotalDuration": 2}]},
]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damaged(document, path):
    """Writes the file again and again, each time with a value or two replaced, deleted or renamed."""
    for seed in range(ROUNDS):
        rng, changed = Random(seed), json.loads(json.dumps(document))
        for node, key in (rng.choice(list(places(changed)) or [({0: 0}, 0)]) for _ in range(1 + seed % 2)):
            odd = copy.deepcopy(rng.choice(ODD_VALUES))
            if rng.random() < 0.85:
                node[key] = odd
            elif (value := node.pop(key)) and isinstance(node, dict) and isinstance(odd, str):
                node[odd] = value
        path.write_text(json.dumps(changed))
        yield path


@pytest.mark.filterwarnings("error")
def test_isaac_databases(tmp_path):
    usable = 0
    for path in damaged(ISAAC, tmp_path / "device.json"):
        try:
            entries = entries_of(read_database(path) or {}, path)
        except InputError:
            continue
        for entry in entries:
            usable += 1
            sizes = dict.fromkeys(entry.size_names, 100)
            scores = entry.scores(sizes)
            assert len(scores) == len(entry.profiles)
            json.dumps(
                [scores, entry.profiles, entry.device_kind], allow_nan=False, ensure_ascii=False
            ).encode()
            for profile in entry.profiles:
                assert isinstance(profile, dict) or workspace(entry.operation, profile, sizes) >= 0
    assert usable


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"predictor": [TREE | {"value": [[3e38, 3e38]] * 3}] * 2}, "too large"),
        ({"profiles": [[1, 64, -8], "cublas"]}, "negative"),
        ({"profiles": [[1, 64, 8], "\ud800"]}, "not Unicode"),
    ],
)
def test_isaac_entries_that_could_not_be_used(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        entries_of(ISAAC | {"reduce_1d": {"float32": ISAAC["reduce_1d"]["float32"] | change}}, tmp_path)


@pytest.mark.slow
def test_t1_problems(tmp_path):
    (tmp_path / "scale.cl").write_text("kernel void scale(global float *x, int by) {}")
    usable = 0
    for path in damaged(T1, tmp_path / "problem.json"):
        try:
            imported = import_t1(path, tmp_path)
        except InputError:
            continue
        usable += 1
        assert parse_document(imported.text().encode().decode()) == imported.document
    assert usable


@pytest.mark.parametrize("document", RECORDINGS)
def test_recordings(tmp_path, document):
    usable = 0
    for path in damaged(document, tmp_path / "results.json"):
        try:
            recorded = read_recorded(path)
        except InputError:
            continue
        usable += 1
        assert all(value is None or math.isfinite(value) for value in recorded.values)
        assert len(recorded.params) == len(recorded)
    assert usable


def test_parallel_text_stays_aligned_however_it_is_saved(tmp_path):
    paths, gaps = [tmp_path / "source", tmp_path / "target"], [*" \t\r\x0b\x0c\x1c\x85\xa0\u2028\u3000"]
    for seed in range(ROUNDS):
        rng = Random(seed)
        count = rng.randint(2, 5)
        sides = [
            [
                tuple(rng.choices(["a", "é", "語", "<end", "token>"], k=rng.randint(1, 3)))
                for _ in range(count)
            ]
            for _ in paths
        ]
        for path, lines in zip(paths, sides, strict=True):
            end = rng.choice(["\n", "\r\n", "\r\r\n", "\r"])
            gap = " " if end == "\r" else rng.choice(gaps)
            text = end.join(rng.choice(["", "\ufeff"]) + gap.join(line) for line in lines)
            path.write_bytes((text + end * rng.randint(0, 2)).encode())
        assert read_parallel(paths, ["words", "words"], 3) == list(map(Pair, *sides))


def test_any_bytes_give_pairs_that_can_be_numbered_or_an_input_error(tmp_path):
    path, usable = tmp_path / "text", 0
    pieces = [b"a", b"bc", b" ", b"\n", b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b"\xc3\xa9", b"\x1f"]
    for seed in range(ROUNDS):
        path.write_bytes(b"".join(Random(seed).choices(pieces, k=seed % 9)))
        try:
            sources = [pair.source for pair in read_parallel([path, path], ["characters", "words"], 5)]
        except InputError:
            continue
        usable += 1
        vocabulary = Vocabulary.of(sources, 99)
        assert [vocabulary.decode(row) for row in vocabulary.encode(sources, end=True).tolist()] == sources
        assert "\0" not in vocabulary.tokens
    assert usable
