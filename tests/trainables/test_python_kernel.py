"""The `python_kernel` trainable. Numba, PyTorch and Triton are in tests/integrations."""

import json
import os
import re
import shutil
import textwrap
from pathlib import Path

import pytest

import tunewright
from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job, TrialFailure
from tunewright_kernels import Library
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.python_devices import Gpu
from tunewright_trainables.python_kernel.failures import failure_of
from tunewright_trainables.python_kernel.trainable import PythonKernel

PAGE = (Path(__file__).parents[2] / "docs/python-kernels.md").read_text(encoding="utf-8")
SETTINGS = {"function": "k.py:twice", "inputs": "k.py:make", "reference": "k.py:expected", "sizes": {"n": 64}}
BASE = """
import numpy as np

def make(sizes, rng):
    return {"x": rng.random(sizes["n"], np.float32)}

def expected(x):
    return {"y": 2 * x}

def twice(params, x):
    return {"y": 2 * x}
"""


def search(project, source, space=None, **settings):
    project.write("k.py", BASE + textwrap.dedent(source))
    given = {key: value for key, value in (SETTINGS | settings).items() if value}
    return {"trainable": "python_kernel", "settings": given, "space": space or {"form": ["a", "b"]}}


@pytest.fixture
def opened(project):
    """Gives a function that evaluates a configuration in this process."""

    def open_kernel(source, **settings):
        kernel = PythonKernel(search(project, source, **settings)["settings"], project.folder)
        evaluator = kernel.open(Placement(cpus=1))

        def evaluate(**params):
            try:
                return "ok", evaluator.evaluate(Job(params, 0, kernel.problem(), best_so_far=1e-9))
            except TrialFailure as failure:
                return failure.status, str(failure)

        evaluate.device = evaluator.device
        return evaluate

    return open_kernel


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler is installed")
def test_the_manuals_c_loop_with_planted_faults(project):
    for name, text in re.findall(r"^```\w+\n(?:#|//) (\S+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        project.write(name, text)
    faults = "if (UNROLL == 3) n--; if (UNROLL == 5) __builtin_trap(); char fits[UNROLL - 1]; int i = 0;"
    project.write("scale.c", Path("scale.c").read_text().replace("int i = 0;", faults))
    trials = project.run("scale.yaml", "--set", "space.UNROLL=[0,3,4,5,8]", "--set", "search.strategy=grid")
    statuses = {trial["params"]["UNROLL"]: trial["status"] for trial in trials}
    assert statuses == {0: "build_failed", 3: "wrong_result", 4: "ok", 5: "crashed", 8: "ok"}
    assert "negative" in trials[0]["error"]
    assert "y[99999]" in trials[1]["error"]
    assert tunewright.Run("out").best.finalist
    project.cli("rerun", "out", "best")
    project.cli("export", "out", "--format", "isaac", "--to", "isaac.json")
    refusal = project.cli("export", "out", "--format", "c", "--to", "c", status=2).output
    assert "scale" in refusal
    assert "C cannot call a `python_kernel`" in refusal


@pytest.mark.slow
def test_a_campaign_keeps_a_profile_off_the_sizes_that_it_gets_wrong(project):
    source = """
    def twice(params, x, pairs):
        y, whole = np.zeros_like(x), pairs // 2 // params["BLOCK"] * params["BLOCK"]
        y[:whole] = 2 * x[:whole]
        return {"y": y}
    """
    document = search(project, source, {"BLOCK": [4]}, sizes={"n": 8, "pairs": "2 * n"})
    tunewright.profile(document | {"shapes": [{"n": 8}, {"n": 64}]}, out="out", executor="local")
    project.cli("export", "out", "--format", "profiles", "--to", "profiles.json")
    assert project.json("select", "profiles.json", "twice", "n=500")["params"] == {"BLOCK": 4}
    library = Library.load("profiles.json")
    choice = library.choice("twice", n=500)
    assert (choice.params, choice.origin) == ({"BLOCK": 4}, "profile")
    with pytest.raises(Exception, match="no profile of twice is allowed for n=501 pairs=1002"):
        library.choice("twice", n=501)


@pytest.mark.parametrize("returned", ["kept", "kept.copy()", "kept[::-1][::-1]"])
def test_what_an_earlier_configuration_left_behind_does_not_pass(opened, returned):
    evaluate = opened(f"""
    kept = np.zeros(64, np.float32)
    def twice(params, x):
        kept[: params["end"]] = 2 * x[: params["end"]]
        return {{"y": {returned}}}
    """)
    assert evaluate(end=64)[0] == "ok"
    status, error = evaluate(end=63)
    assert status == "wrong_result"
    assert error.startswith("y[63] is ")


def test_nor_does_it_where_the_inputs_are_always_the_same(opened):
    evaluate = opened("""
    kept = np.zeros(64, np.int32)
    def make(sizes, rng): return {"x": np.arange(64, dtype=np.int32)}
    def twice(params, x):
        kept[: params["end"]] = 2 * x[: params["end"]]
        return {"y": kept}
    """)
    assert [evaluate(end=end)[0] for end in (64, 63)] == ["ok", "wrong_result"]


def test_every_call_gets_the_inputs_and_parameters_as_they_were(opened):
    evaluate = opened(
        """
        def make(sizes, rng): return {"x": rng.random((8, 16))[:, ::2], "seen": [], "factor": 2}
        def expected(x, seen, factor):
            x *= factor
            return {"x": x}
        def twice(params, x, seen, factor):
            assert x.max() < 1 and x.strides == (128, 16) and not seen and params.pop("form")
            seen.append(1)
            x *= factor
            return {"x": x}
        """,
        bytes="8 * n",
    )
    status, metrics = evaluate(form="a")
    assert status == "ok"
    assert metrics["runs"] > 1
    assert metrics["gbps"] == pytest.approx(512 / metrics["time_ms"] / 1e6)


def test_the_tolerance_follows_the_inputs_and_not_a_rounded_result(opened):
    source = """
    def expected(x): return {"y": x.astype(float) / 3}
    def twice(params, x): return {"y": (x / 3).astype(params["type"])}
    """
    evaluate = opened(source)
    assert [evaluate(type=name)[0] for name in ("float32", "float16")] == ["ok", "wrong_result"]
    assert opened(source, tolerance=0.01)(type="float16")[0] == "ok"


def test_verify_sees_the_result_beside_the_untouched_inputs(opened):
    source = """
    def twice(params, x):
        x *= params["factor"]
        return {"x": x}
    def close(outputs, inputs, params): return np.allclose(outputs["x"], 2 * inputs["x"])
    """
    evaluate = opened(source, reference=None, verify="k.py:close")
    assert [evaluate(factor=factor)[0] for factor in (2, 1)] == ["ok", "wrong_result"]


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("def twice(params, image): ...", {}, r"settings.function: .*twice\(params, x=...\).*image"),
        ("def twice(x): ...", {}, "settings.function: is called as"),
        ("def twice(params, x): params['from']", {}, "`from`, which `space` lacks; did you mean `form`"),
        ("def expected(x, y): ...", {}, "settings.reference: is called as"),
        ("def expected(x): return 2 * x", {}, "settings.reference: should return a dict"),
        ("def expected(x): return {'y': x * np.nan}", {}, "NaN in y"),
        ("def expected(x): 1 / 0", {}, r"ZeroDivisionError.*k.py, line \d+"),
        ("def make(sizes): ...", {}, "settings.inputs: is called as"),
        ("", {"sizes": {"m": 4}}, "settings.inputs: reads the size `n`"),
        ("", {"sizes": {"n": "2 * q"}}, "settings.sizes.n.*q"),
        ("", {"flops": "q"}, "settings.flops"),
        ("", {"reference": None}, "settings.reference: is required"),
        ("", {"verify": "k.py:twice"}, "settings.verify: takes the place"),
    ],
)
def test_a_mistake_is_named_before_there_is_a_run(project, source, settings, message):
    with pytest.raises(InputError, match=message):
        tunewright.search(search(project, source, **settings), out="out", executor="local")
    assert not Path("out").exists()


def test_the_description_is_tried_with_the_trials_variables_and_prints_nothing(project):
    source = "import os\nprint('loading', os.environ['ONLY_IN_TRIALS'])"
    project.write(
        "s.json", json.dumps(search(project, source) | {"runtime_env": {"env_vars": {"ONLY_IN_TRIALS": 1}}})
    )
    assert project.json("check", "s.json")
    assert "ONLY_IN_TRIALS" not in os.environ


def test_a_reference_may_return_an_array_that_it_keeps(opened):
    evaluate = opened("""
    ANSWER = np.full(4, 2.0)
    def make(sizes, rng): return {"x": np.ones(4)}
    def expected(x): return {"y": ANSWER}
    """)
    assert evaluate()[0] == "ok"


@pytest.mark.slow
def test_a_shape_is_the_references_mistake_only_if_no_configuration_has_it(project):
    source = "def twice(params, x): return {'y': 2 * x[: params['end']]}"
    grid = {"search": {"strategy": "grid"}}
    with pytest.raises(InputError, match=r"settings.reference: .*\(64,\), but the function \(8,\)"):
        tunewright.search(search(project, source, {"end": [8, 9]}) | grid, out="a", executor="local")
    assert tunewright.Run("a").trials == []
    run = tunewright.search(search(project, source, {"end": [8, 64]}) | grid, out="b", executor="local")
    assert [trial.status for trial in run.trials] == ["wrong_result", "ok"]


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("OutOfResources", "out of resource: shared memory", "invalid"),
        ("CudaAPIError", "[1] Call to cuLaunchKernel results in CUDA_ERROR_INVALID_VALUE", "invalid"),
        ("RuntimeError", "CUDA error: too many resources requested for launch", "invalid"),
        ("RuntimeError", "CUDA error: an illegal memory access was encountered", "crashed"),
        ("ValueError", "invalid value", None),
    ],
)
def test_the_status_of_an_error(name, text, status):
    failure = failure_of(type(name, (Exception,), {})(text))
    assert (failure and failure.status) == status
    assert bool(failure and failure.restart) == (status == "crashed")


def test_only_an_interpreted_kernel_is_filed_under_the_interpreter(opened, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert opened("").device["kind"].startswith("cpu:")
    assert opened("def later(): import triton").device["kind"] == "interpreted:Triton's interpreter"


@pytest.mark.cuda
def test_on_a_gpu_its_events_time_it_and_its_profiles_are_found(opened, monkeypatch, tmp_path):
    if not (gpu := Gpu.find()):
        pytest.skip("there is no CUDA device")
    assert opened("").device["type"] == "cpu"
    calls, call = [], Gpu.call
    monkeypatch.setattr(Gpu, "call", lambda *given: calls.append(given[1]) or call(*given))
    evaluate = opened("def later(): import cupy")
    assert evaluate.device["kind"] == f"cuda:{gpu.name}" == open_device(backend="cuda").info.kind
    assert evaluate()[0] == "ok"
    timed = ["cuMemsetD8Async", "cuEventRecord", "cuEventRecord", "cuCtxSynchronize", "cuEventElapsedTime"]
    assert calls[-5:] == timed

    common = {"operation": "twice", "dtype": "float32", "size_names": (), "profiles": [{}]}
    kernel = PythonKernel(SETTINGS | {"sizes": {"n": 4}}, tmp_path).source
    entry = Entry(device_kind=evaluate.device["kind"], kernel=kernel, **common)
    assert Library(ProfileSet([entry]), None).choice("twice").origin == "profile"
