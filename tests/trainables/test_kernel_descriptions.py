"""The types that a kernel's arguments may have, and mistakes in describing them."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright.core.errors import InputError
from tunewright.core.rehearsal import MISTAKE_OF_ONE, SOUND
from tunewright.core.space import Space
from tunewright.core.trainable import Placement
from tunewright.core.trial import Outcome, Problem, Status, TrialFailure
from tunewright.driver.rehearsal import rehearse
from tunewright.export.c.header import write_c
from tunewright_kernels import Library
from tunewright_kernels.backends.c_types import element_type
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.errors import WrongResult
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.templates.compiler_line import as_c, filled_in
from tunewright_kernels.templates.workload import Expected, check_output
from tunewright_trainables.kernels.user_kernel import UserKernel
from tunewright_trainables.kernels.user_settings import KernelSettings
from tunewright_trainables.kernels.user_template import UserTemplate

_open = functools.cache(open_device)
X, COUNT = (
    {"dtype": "float32", "shape": ["n"], "fill": "ones", "output": True},
    {"dtype": "int32", "value": "n"},
)
SOURCES = {
    "k.cl": "__kernel void k(__global float* x, TYPE count) { x[0] = count; }\n#define also 1",
    "k.cu": "__constant__ float w[2];\n"
    "__global__ void k(float* x, TYPE count) { x[0] = count; }\n#define also 1",
}
FUNCTIONS = """
def raises(*_): return {}["key"]
def nothing(*_): pass
def short(sizes, rng): return {"x": [1, 2]}
def stranger(sizes, rng): return {"y": 1}
def fraction(sizes, rng): return {"count": 0.5}
def wants(x, m): return {}
def empty(sizes, rng): return {}
"""
BASE = {
    "source": "k.cl",
    "entry": "k",
    "sizes": {"n": 4},
    "global_size": 1,
    "local_size": 1,
    "reference": "none",
}


def rehearsed(folder, settings, types=("int",)):
    """As a search does it, in this process."""
    for name, text in {**SOURCES, "f.py": FUNCTIONS}.items():
        (folder / name).write_text(text)
    kernel = UserKernel(BASE | {"arguments": {"x": X, "count": COUNT}} | settings, folder)
    kernel.check_names(["TYPE"])
    evaluator = kernel.open(Placement(cpus=1))
    evaluator._device = _open(backend=kernel.device_wish.backend)  # which keeps what it compiled

    def run(next_task, _):
        task = next_task()
        try:
            outcome = Outcome(Status.OK, evaluator.evaluate(*task.jobs))
        except TrialFailure as failure:
            outcome = Outcome(failure.status, error=str(failure))
        task.on_done([outcome], "")

    session = SimpleNamespace(seed=0, workers=SimpleNamespace(run=run))
    rehearse(session, kernel, "", kernel.problem(), Space({"TYPE": list(types)}))


def in_cuda(settings, message):
    return pytest.param({"source": "k.cu"} | settings, message, marks=pytest.mark.cuda)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arguments": {"x": X}}, "takes 2 arguments, not 1"),
        ({"arguments": {"x": X, "count": COUNT, "more": COUNT}}, "takes 2 arguments, not 3"),
        ({"arguments": {"x": X, "count": COUNT | {"dtype": "float"}}}, "`count` is the float32"),
        ({"arguments": {"x": X | {"image": True}, "count": COUNT}}, "`x` is an image"),
        ({"arguments": {"x": X, "count": {"dtype": "int32"}}}, "count.*needs a `shape`"),
        ({"arguments": {"x": X | {"local": True}}}, "`local`, so it cannot have `fill`"),
        ({"entry": "also"}, "no kernel `also`"),
        ({"options": "--no-such-option"}, "refuses the options `--no-such-option`"),
        ({"options": "-DX={m}"}, "options.*unknown name `m`"),
        ({"defines": {"M": "m"}}, "defines.M.*unknown name `m`"),
        ({"launches": [{"entry": "k", "global_size": 1, "local_size": 1}]}, "entry.*belongs in each"),
        ({"inputs": "f.py:raises"}, r"inputs: raised KeyError: 'key' \(f.py, line 2\)"),
        ({"inputs": "f.py:nothing"}, "should return a dict"),
        ({"inputs": "f.py:short"}, r"`x` has the shape \[2\], and the argument has \[4\]"),
        ({"inputs": "f.py:stranger"}, "`y`, which is no argument"),
        ({"inputs": "f.py:fraction"}, "`count` 0.5 does not fit int32"),
        ({"inputs": "f.py:empty", "arguments": {"x": X, "count": {"dtype": "int"}}}, "`count` is missing"),
        ({"verify": "f.py:raises"}, "verify: raised KeyError"),
        ({"verify": "f.py:nothing"}, "True or False, and returned None"),
        ({"reference": "f.py:wants"}, "reference: raised TypeError.*'m'"),
        ({"source": "f.py:raises"}, "source: raised KeyError"),
        in_cuda({"entry": "x"}, 'identifier "x" is undefined'),
        in_cuda({"options": "--no-such-option"}, "--no-such-option"),
        in_cuda({"arguments": {"x": X | {"image": True}}}, "textures are not supported"),
        in_cuda({"arguments": {"x": X, "count": COUNT, "v": COUNT | {"constant": True}}}, "variable `v`"),
        in_cuda(
            {"arguments": {"x": X, "count": COUNT, "w": {"dtype": "float", "shape": 3, "constant": True}}},
            "`w` has 12 bytes, and that variable has 8",
        ),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_named_before_the_search(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        rehearsed(tmp_path, settings)


@pytest.mark.slow
def test_only_a_mistake_of_every_configuration_stops_the_search(project):
    project.write("k.cl", SOURCES["k.cl"])
    settings = BASE | {"arguments": {"x": X, "count": COUNT}}
    file = project.write("s.yaml", f"trainable: kernel\nsettings: {settings}\nsearch: {{strategy: grid}}")
    trials = project.run(file, "--set", "space.TYPE=[float, int]")
    assert [trial["status"] for trial in trials] == ["failed", "ok"]
    assert project.run(file, "--set", "space.TYPE=[float]", out="other", status=2) == []


def test_one_sound_value_is_found_among_many_that_cannot_launch():
    tried = []

    def run(next_task, _):
        task = next_task()
        tried.append(params := task.jobs[0].params)
        fits, is_sound = params["GROUP"] < 4, params["TYPE"] == 6
        mistake = Outcome(MISTAKE_OF_ONE, error="a mistake")
        task.on_done(
            [mistake if fits and not is_sound else Outcome(Status.OK, {SOUND: 1} if fits else {})], ""
        )

    space = Space({"GROUP": list(range(8)), "TYPE": list(range(8)), "OTHER": list(range(8))})
    rehearse(SimpleNamespace(seed=0, workers=SimpleNamespace(run=run)), None, "", None, space)
    assert (tried[-1]["GROUP"] < 4, tried[-1]["TYPE"]) == (True, 6)


def test_a_rare_sound_combination_is_not_refused():
    def check(side, sound, message="a mistake".format, likely=()):
        def run(next_task, _):
            task = next_task()
            params = task.jobs[0].params
            mistake = Outcome(MISTAKE_OF_ONE, error=message(**params))
            task.on_done([Outcome(Status.OK, {SOUND: 1}) if params == sound else mistake], "")

        space = Space({"A": list(range(side)), "B": list(range(side))})
        rehearse(SimpleNamespace(seed=0, workers=SimpleNamespace(run=run)), None, "", None, space, likely)

    for a in range(7):
        check(7, {"A": a, "B": 3})
        check(12, {"A": a, "B": 3}, "wrong for {A}".format)
    check(99, rare := {"A": 5, "B": 77}, likely=[rare])
    with pytest.raises(InputError, match=r"None of the 49 .* `search.start`"):
        check(99, None)
    with pytest.raises(InputError, match=r"a mistake$"):
        check(7, None)


TYPES = """
typedef struct { char tag; float4 place; double mass; short codes[3]; } body;
typedef struct { int steps; float2 push; } move;
KERNEL void k(GLOBAL body* bodies, move how, float4 scale, GLOBAL BF16* halves, BF16 one) {
    for (int i = 0; i < 4; i++) {
        bodies[i].place.y = bodies[i].place.w * scale.z + how.push.y;
        bodies[i].codes[2] = how.steps + bodies[i].tag + WRONG * (i == 2);
        if (i % 2) halves[i] = one;
    }
}"""
DIALECTS = {
    "opencl": ("k.cl", "#define KERNEL __kernel\n#define GLOBAL __global\n#define BF16 ushort"),
    "cuda": ("k.cu", "#define KERNEL __global__\n#define GLOBAL\n#define BF16 unsigned short"),
}


def moved(bodies, how, scale, halves, one):
    bodies["place"][:, 1] = bodies["place"][:, 3] * scale[2] + how["push"][1]
    bodies["codes"][:, 2] = how["steps"] + bodies["tag"]
    halves[1::2] = one
    return {"bodies": bodies, "halves": halves}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["opencl", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_structs_vectors_and_bfloat16(backend, tmp_path):
    body = {"tag": "char", "place": "float4", "mass": "double", "codes": "short[3]"}
    arguments = {
        "bodies": X | {"dtype": body, "fill": "random"},
        "how": {"dtype": {"steps": "int", "push": "float2"}, "value": {"push": [0, 0.5], "steps": "n + 1"}},
        "scale": {"dtype": "float4", "value": [1, 2, "n", 4]},
        "halves": X | {"dtype": "bfloat16", "fill": "random"},
        "one": {"dtype": "bfloat16", "value": 1.5},
    }
    device, (file, macros) = _open(backend=backend), DIALECTS[backend]
    settings = KernelSettings.model_validate(BASE | {"source": file, "arguments": arguments})
    template = UserTemplate(settings, macros + TYPES, {}, moved)
    testbed = Testbed(device, template, template.dtypes[0], {"n": 4})
    assert testbed.time_ms(testbed.check({"WRONG": 0})) > 0
    with pytest.raises(WrongResult, match=r"bodies.codes\[2, 2\] is .*1 of 12 elements is wrong, off by 1"):
        testbed.check({"WRONG": 1})

    key = {"device_kind": device.info.kind, "operation": "k", "dtype": template.dtypes[0]}
    profiles = ProfileSet(
        [Entry(**key, size_names=("n",), profiles=[{"WRONG": 0}], kernel=template.description)]
    )
    profiles.save(tmp_path / "p.json")
    packed = np.ones(4, [("tag", "i1"), ("place", "f4", 4), ("mass", "f8"), ("codes", "i2", 3)])
    found = Library.load(tmp_path / "p.json", device=device.info.id).run(
        "k", {"n": 4}, bodies=packed, how={"steps": 7, "push": (0, 2)}
    )
    assert found["bodies"] is packed
    assert (packed["place"][3].tolist(), packed["codes"][0, 2]) == ([1, 6, 1, 1], 8)
    assert found["halves"].tolist() == [0, 1.5, 0, 1.5]
    with pytest.raises(InputError, match="how is a struct with a value"):
        write_c(profiles, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("written", [-np.inf, "-inf", "-Infinity"])
def test_a_scalar_may_be_infinite(written, tmp_path):
    arguments = {"x": X, "count": {"dtype": "float32", "value": written}}
    settings = KernelSettings.model_validate(BASE | {"arguments": arguments})
    kernel, device = UserTemplate(settings, SOURCES["k.cl"], {}).description, _open(backend="opencl")
    key = {"device_kind": device.info.kind, "operation": "k", "dtype": "float32"}
    profiles = ProfileSet([Entry(**key, size_names=("n",), profiles=[{"TYPE": "float"}], kernel=kernel)])
    profiles.save(tmp_path / "p.json")
    found = Library.load(tmp_path / "p.json", device=device.info.id).run("k", {"n": 2})
    assert found["x"].tolist() == [-np.inf, 1]
    write_c(profiles, tmp_path / "k.h")
    assert f"value.uint32 = UINT32_C({0xFF800000})" in (tmp_path / "k.h").read_text()


@pytest.mark.parametrize(
    ("backend", "offsets", "size"), [("opencl", [0, 16, 32], 64), ("cuda", [0, 4, 16], 48)]
)
def test_a_struct_is_laid_out_as_its_language_does(backend, offsets, size):
    dtype = element_type("struct", {"a": "int8", "b": "float3", "c": "double4"}, backend)
    assert ([dtype.fields[name][1] for name in "abc"], dtype.itemsize) == (offsets, size)


def test_a_kernel_without_sizes_is_named_without_a_gap():
    assert [str(Problem("k", "int8", sizes)) for sizes in ({}, {"m": 2, "n": 3})] == ["k int8", "k int8 2x3"]


def test_defines_and_options_come_out_as_c_would_have_them():
    values = {"n": 12, "rate": 2.0, "FAST": False, "ABSENT": None}
    formulas = ["n / 4", "n / 8", "n * 1.0", "rate", "n > 1", "'float'", "ABSENT + 1"]
    assert [as_c(each, values) for each in formulas] == ["3", "1.5", "12.0", "2.0", "1", "float", None]
    options = ["-D N={n} -w", "{'-fast' if FAST else ''}", "-r={ABSENT}"]
    assert [filled_in(each, values) for each in options] == [["-D N=12", "-w"], [], []]


@given(st.dictionaries(st.integers(0, 69_999), st.integers(1, 9), min_size=1, max_size=5))
def test_a_wrong_result_says_where_and_by_how_much(errors):
    output = np.zeros((700, 100), np.int32)
    output.flat[list(errors)] = list(errors.values())
    first, worst = min(errors), max(sorted(errors), key=errors.get)
    with pytest.raises(WrongResult) as raised:
        check_output("y", output, Expected(np.zeros_like(output)))
    message = str(raised.value)
    assert message.startswith(f"y[{first // 100}, {first % 100}] is {errors[first]}, not 0")
    assert f"y[{worst // 100}, {worst % 100}] is {errors[worst]}" in message
    assert f"; {len(errors)} of 70000 elements" in message
    assert message.endswith(f"off by {errors[worst]}")
