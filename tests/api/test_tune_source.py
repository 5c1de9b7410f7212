import itertools
import threading

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tunewright
from tunewright.config.in_memory import KernelInMemory
from tunewright.config.in_memory.formulas import as_expression
from tunewright.config.in_memory.sources import code_of, declared_names, language_of
from tunewright_kernels import Library
from tunewright_kernels.expressions import Expression

SCALE = """
// Not __global__: a comment says nothing of the language.
kernel void scale(global float* x, const float by, const int n) {
    if (get_global_id(0) < n - SKIPPED) x[get_global_id(0)] *= by;
}
"""


def tune(source=SCALE, entry="scale", **changes):
    keywords = {
        "arguments": {"x": np.arange(1, 101, dtype=np.float32), "by": np.float32(0.1), "n": np.int32(100)},
        "outputs": ["x"],
        "global_size": "n",
        "local_size": ["GROUP"],
        "space": {"GROUP": [4], "SKIPPED": [0, 1]},
        "reference": lambda x, by, n: {"x": by * x},
        "out": "runs/a",
        "executor": "local",
        "progress": False,
    }
    return tunewright.tune_source(source, entry, **keywords | changes)


def statuses(run, name="SKIPPED"):
    return {trial.params[name]: trial.status for trial in run.trials}


@pytest.mark.slow
def test_a_run_outlives_its_script_and_the_modules_beside_it(project, monkeypatch):
    helper = project.write("scripts/scaling_helper.py", "def scaled(x, by):\n    return by * x")
    monkeypatch.syspath_prepend(helper.parent)
    module = __import__("scaling_helper")
    x = np.arange(1, 201, dtype=np.float32)[::2]
    run = tune(
        arguments={"n": 100, "by": 0.1, "x": x},
        reference=lambda x, by, n: {"x": module.scaled(x, by)},
        search={"strategy": "grid", "budget": 1},
    )
    np.testing.assert_array_equal(x, np.arange(1, 201, 2))
    helper.unlink()
    assert statuses(run) == {0: "ok"}
    assert statuses(tunewright.resume("runs/a", add_trials=1)) == {0: "ok", 1: "wrong_result"}
    assert tunewright.rerun("runs/a").trial.ok
    assert tunewright.check("runs/a/kernel/search.yaml")["size"] == 2

    run.export("c", "scale.h")
    run.export("profiles", "profiles.json")
    scaled = Library.load("profiles.json").run("scale", {"n": 100}, x=np.ones(100, np.float32))["x"]
    np.testing.assert_allclose(scaled, 0.1)

    before = sorted(project.folder.rglob("kernel*/*"))
    with pytest.raises(tunewright.InputError, match="already holds a run"):
        tune()
    assert sorted(project.folder.rglob("kernel*/*")) == before


@pytest.mark.slow
def test_a_generator_is_verified_on_structs_vectors_and_bfloat16(project):
    body = np.dtype([("mass", "f4"), ("counts", "i4", (2,))])
    types = "typedef struct { float mass; int counts[2]; } Body;"
    points = np.arange(8) * np.complex64(1 + 2j)

    def generator(params):
        return f"""
        kernel void weigh(global float2* z, global Body* bodies, Body own, float2 by, global ushort* h) {{
            const int i = get_global_id(0);
            z[i] *= bodies[i].mass * own.counts[{params["PLACE"]}] * by.y * as_float((uint)h[i] << 16);
        }}"""

    run = tune(
        [types, generator],
        "weigh",
        arguments=[
            points.astype(np.complex64),
            np.ones(8, body),
            np.array((1, (5, 2)), body)[()],
            np.complex64(3j),
            np.full(8, 1.5, bfloat16),
        ],
        outputs="z",
        global_size=8,
        local_size=lambda p: 4 + 4 * p["PLACE"],
        space={"PLACE": [0, 1]},
        reference=None,
        verify=lambda outputs, inputs, params: np.allclose(outputs["z"] @ [1, 1j], 9 * points),
    )
    assert statuses(run, "PLACE") == {0: "wrong_result", 1: "ok"}


def test_cudas_memory_follows_the_listed_arguments(project):
    weights, kept = np.ones(3, np.float32), project.folder / "kernel"
    keywords = {"space": {"GROUP": [32]}, "reference": [2 * weights], "constants": {"weights": weights}}
    keywords["shared_bytes"] = lambda GROUP: 4 * GROUP
    kernel = KernelInMemory("__global__ void k(float* y) {}", "k", [0 * weights], (), None, keywords, kept)
    assert kernel.document()["settings"]["arguments"] == {
        "y": {"dtype": "float32", "shape": [3], "fill": 0, "output": True},
        "weights": {"dtype": "float32", "file": "kernel/weights.npy", "constant": True},
        "shared_bytes": {"dtype": "uint8", "shape": ["(4 * GROUP)"], "local": True},
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": "void scale(float* x) {}"}, "source: has neither"),
        ({"source": "scale.cl"}, "scale.cl cannot be read"),
        ({"source": lambda params: params["TILE"]}, "source: raised KeyError"),
        ({"entry": "scales"}, "^entry: .* did you mean `scale`"),
        ({"arguments": [np.ones(100, np.float32), 2.0]}, r"takes 3 \(x, by, n\), not 2"),
        ({"arguments": {"x": [1.0], "by": 1.0, "n": 1}}, "arguments.x: should be a NumPy array"),
        ({"arguments": {"x": np.ones(1), "by": 1.0, "n": 2**40}}, "arguments.n: .* does not fit"),
        ({"outputs": ["y"]}, "outputs: `y` is no argument"),
        ({"outputs": ["n"]}, "arguments.n: is a number"),
        ({"outputs": []}, "outputs: is required"),
        ({"global_size": "m"}, "^global_size: .*`m`"),
        ({"reference": [np.ones(100)]}, "reference: lists 1 values for 3"),
        ({"reference": lambda lock=threading.Lock(), **_: lock}, "reference: cannot be sent"),  # noqa: B008
        ({"constraints": lambda p: p["GRUOP"] > 1}, "constraints: reads 'GRUOP'"),
        ({"constraints": lambda p: str(p["GROUP"]) == "4"}, "constraints: .* cannot be written as an"),
        ({"space": None}, "space: is required"),
        ({"tolerence": 1}, "did you mean `tolerance`"),
        ({"budget": 1}, r'search=\{"budget"'),
        ({"restrictions": []}, "call it `constraints`"),
        ({"executor": "threads"}, "unknown executor"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(project, changes, message):
    with pytest.raises(tunewright.InputError, match=message):
        tune(**changes)
    assert not list(project.folder.iterdir())


LIMIT = np.int32(12)


def with_branches(p):
    for name in "ab":
        if p[name] > 3:
            return -1
    return max(p["a"], 2) ** 2 - p["b"] // 2


@pytest.mark.parametrize(
    "function",
    [
        lambda p: p["a"] * p["b"] <= LIMIT and (p["a"] == 1 or p["b"] % p["a"] == 0),
        lambda p: LIMIT // p["a"] - (-2) ** p["b"],
        lambda p: 1 < p["a"] < p["b"] or not p["b"] & 1,
        lambda p: p["a"] not in [2, 4] and p["kind"] != "it's",
        lambda b, a, unused=3: abs(a - b) / 4 + unused,
        with_branches,
    ],
)
def test_an_expression_agrees_with_its_function(function):
    expression = Expression(as_expression(function, ["a", "b", "kind"], "key"))
    for a, b, kind in itertools.product(range(1, 6), range(1, 6), ["it's", "other"]):
        values = {"a": a, "b": b, "kind": kind}
        by_name = function.__code__.co_argcount > 1
        assert expression(values) == (function(a=a, b=b) if by_name else function(values))


@pytest.mark.parametrize(
    ("source", "language", "names"),
    [
        ("__kernel void k(__global float*a, /* b, */ const int n) {}", "opencl", ["a", "n"]),
        ("template <class T> __global__ void\nk(Pair<T, T> p, T rows[4]) {}", "cuda", ["p", "rows"]),
        ("__global__ void __launch_bounds__(64) k(float* __restrict__ a) {}", "cuda", ["a"]),
        ("#define MORE , int n\nkernel void k(global float* a MORE) {}", "opencl", None),
        ("kernel void k(global float* a\n#if B\n, int b\n#endif\n) {}", "opencl", None),
        ("__global__ void k(int a) {}\n__global__ void k(int a, int b) {}", "cuda", None),
    ],
)
def test_a_source_shows_its_language_and_arguments(source, language, names):
    code = code_of([source])
    assert (language_of(code, None), declared_names(code, "k<float>", [])) == (language, names)
