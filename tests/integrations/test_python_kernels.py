"""`python_kernel` with the real Numba, PyTorch and Triton. Triton interprets, and compiles without a GPU."""

import json
import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

import tunewright
from tunewright_kernels import Library

GUIDES = runpy.run_path(str(Path(__file__).parents[1] / "guides/conftest.py"))
needs_triton = pytest.mark.skipif(not (find_spec("triton") and find_spec("torch")), reason="needs Triton")


def tune(project, name, source, space, sizes):
    project.write(f"{name}.py", source)
    roles = {"function": "launch", "inputs": "make", "reference": "expected"}
    settings = {key: f"{name}.py:{function}" for key, function in roles.items()} | {"sizes": sizes}
    search = {"trainable": "python_kernel", "settings": settings, "space": space}
    project.write("search.json", json.dumps(search | {"search": {"strategy": "grid"}}))
    project.run("search.json")
    return tunewright.Run("out")


def statuses(run, parameter):
    return {trial.params[parameter]: trial.status for trial in run.trials}


NUMBA = """
import functools, numba, numpy as np

@functools.cache
def compiled(form):
    step = 2 if form == "skips" else 1
    def prefix(x):
        for i in range(1, len(x), step):
            x[i] += x[i - 1]
    def mistyped(x):
        x[0] = "text"
    return prefix if form == "plain" else numba.njit(mistyped if form == "mistyped" else prefix)

def launch(params, x):
    compiled(params["form"])(x)
    return {"x": x}

def make(sizes, rng):
    return {"x": rng.random(sizes["n"])}

def expected(x):
    return {"x": np.cumsum(x)}
"""


@pytest.mark.skipif(not find_spec("numba"), reason="needs Numba")
def test_a_numba_loop(project):
    run = tune(project, "prefix", NUMBA, {"form": ["skips", "mistyped", "jitted", "plain"]}, {"n": 50_000})
    expected = {"skips": "wrong_result", "mistyped": "build_failed", "jitted": "ok", "plain": "ok"}
    assert statuses(run, "form") == expected
    # Compiling takes far longer than the plain loop.
    assert run.best.params == {"form": "jitted"}


PYTORCH = """
import torch

def launch(params, x, weight):
    if params["form"] == "in_place":
        return {"y": x.mul_(weight.detach())}
    return {"y": torch.empty_like(x) if params["form"] == "lazy" else x * weight}

def make(sizes, rng):
    x = torch.from_numpy(rng.random((3, sizes["n"]))).bfloat16().T
    return {"x": x, "weight": torch.tensor(3.0, dtype=torch.bfloat16, requires_grad=True).expand(3)}

def expected(x, weight):
    return {"y": x * weight}
"""


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_pytorchs_tensors_in_bfloat16(project):
    run = tune(project, "weigh", PYTORCH, {"form": ["new", "lazy", "in_place"]}, {"n": 100})
    assert statuses(run, "form") == {"new": "ok", "lazy": "wrong_result", "in_place": "ok"}
    assert run.best.problem.dtype == "bfloat16"


def guides_file(name):
    page = (GUIDES["ROOT"] / "docs/guides/triton.md").read_text(encoding="utf-8")
    return re.search(rf"# {name}\n(.*?)```", page, re.DOTALL)[1]


def matmul(launch):
    return f"{guides_file('ops.py')}{guides_file('checks.py')}{launch}\nmake, expected = factors, product\n"


@needs_triton
def test_a_triton_matmul_that_drops_its_last_step_loses(project, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    source = matmul("def launch(params, a, b): return matmul(params | {'ROWS': 32, 'COLS': 32}, a, b)")
    source = source.replace("range(0, k, DEPTH)", "range(0, k - DEPTH + 1, DEPTH)")
    run = tune(project, "dropping", source, {"DEPTH": [16, 24, 64]}, {"m": 32, "n": 32, "k": 80})
    assert statuses(run, "DEPTH") == {16: "ok", 24: "build_failed", 64: "wrong_result"}
    assert run.best.device_kind == "interpreted:Triton's interpreter"

    project.cli("export", "out", "--format", "profiles", "--to", "profiles.json")
    monkeypatch.delenv("TRITON_INTERPRET")
    with pytest.warns(UserWarning, match="tuned on interpreted:Triton's interpreter"):
        assert Library.load("profiles.json").choice("launch", m=1, n=1, k=16).origin == "fallback"


# Without a GPU nothing can be launched, so this does what Triton does before a launch on an A100.
COMPILE = """
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

def build(kernel, types, constants, **options):
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)]))
    source = ASTSource(kernel, signature, constants)
    return triton.compile(source, GPUTarget("cuda", 80, 32), options).metadata.shared

def launch(params, a, b):
    build(softmax_kernel, ["*fp32", "*fp32", "i32"], {"CHUNK": 128})
    tiles = {"ROWS": 32, "COLS": 32, "DEPTH": params["DEPTH"]}
    if (shared := build(product_kernel, 3 * ["*fp16"] + 3 * ["i32"], tiles)) > 8192:
        raise triton.OutOfResources(shared, 8192, "shared memory")
    return product(a, b)
"""


@needs_triton
def test_what_tritons_compiler_refuses(project, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    run = tune(project, "compiling", matmul(COMPILE), {"DEPTH": [16, 24, 128]}, {"m": 8, "n": 8, "k": 8})
    assert statuses(run, "DEPTH") == {16: "ok", 24: "build_failed", 128: "invalid"}
    assert "power of 2" in run.trials[1].error


@needs_triton
def test_the_guide():
    with GUIDES["open_terminal"]() as terminal:
        folder, _ = terminal.follow("docs/guides/triton.md")
        for name in ("matmul", "softmax"):
            assert {trial.status for trial in tunewright.Run(folder / "runs" / name).trials} == {"ok"}
