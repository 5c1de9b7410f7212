"""A user's kernel is timed and shipped in the state in which it was checked."""

import dataclasses
import functools
import subprocess

import numpy as np
import pytest

from tunewright.export.c.header import write_c
from tunewright_kernels import Library
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.errors import InvalidConfiguration, KernelError, NoDeviceError, WrongResult
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.measurement.timing import Method
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_trainables.kernels.user_settings import KernelSettings
from tunewright_trainables.kernels.user_template import UserTemplate

pytestmark = pytest.mark.slow
SIZES = {"n": 8}
OUTPUT = {"shape": ["n"], "output": True}
_open = functools.cache(open_device)


@pytest.fixture
def device():
    return _open(backend="opencl")


def template(source, arguments, reference=None, file="k.cl", **settings):
    given = {"source": file, "entry": "k", "sizes": SIZES, "global_size": 1, "local_size": 1}
    given |= {"arguments": arguments, "reference": "r.py:f" if reference else "none", **settings}
    return UserTemplate(KernelSettings.model_validate(given), source, {}, reference)


def bed(device, kernel, **options):
    return Testbed(device, kernel, kernel.dtypes[0], SIZES, **options)


WORK_LIST = """__kernel void k(__global int* pending, __global int* count, __global int* out) {
    for (int i = 0; i < 8; i++) { out[i] = pending[i]; count[i] += 1; if (CLEARS) pending[i] = 0; }
}"""


@pytest.mark.parametrize(("kind", "cache"), [("cpu", "warm"), ("gpu", "warm"), ("gpu", "cold")])
def test_every_timed_run_starts_as_the_checked_one_did(device, monkeypatch, kind, cache):
    arguments = {
        "pending": {"dtype": "int32", "shape": ["n"], "fill": "ones"},
        "count": {"dtype": "int32", "shape": ["n"], "fill": 5},
        "out": {"dtype": "int32", **OUTPUT},
    }
    starts, launch = set(), device.launch

    def first_element(buffer):
        device.read(buffer, found := np.empty(1, np.int32))
        return found.item()

    def watched(dispatches, buffers):
        starts.add(tuple(first_element(buffers[name]) for name in arguments))
        launch(dispatches, buffers)

    monkeypatch.setattr(device, "info", dataclasses.replace(device.info, type=kind, cache_bytes=64, card=""))
    kernel = template(WORK_LIST, arguments, lambda **_: {"out": np.ones(8)})
    testbed = bed(device, kernel, method=Method(cache, warm_up_ms=0))
    clearing, keeping = (testbed.check({"CLEARS": clears}) for clears in (1, 0))
    assert (clearing.changes, keeping.changes) == ({*arguments}, {"count", "out"})
    monkeypatch.setattr(device, "launch", watched)
    monkeypatch.setattr(device, "time_ms", lambda *run: watched(*run) or 0.03)
    monkeypatch.setattr(device, "time_queued_ms", lambda enqueue: enqueue() or 0.1)
    monkeypatch.setattr("tunewright_kernels.measurement.timing._MAX_ROUNDS", 3)
    results = testbed.time_plans([clearing, keeping])
    assert results[0].get("batch") == (3 if kind == "gpu" else None)
    assert starts == {(1, 5, 0x5B5B5B5B)}


LEAST = """__kernel void k(__global float* least, __global const float* x, __global const int* on) {
    for (int i = 0; i < 8; i++) if (on[i]) least[0] = fmin(least[0], x[i]);
}"""


def least(**more):
    arguments = {
        "least": {"dtype": "float32", "shape": [1], "output": True, **more},
        "x": {"dtype": "float32", "shape": ["n"], "range": [1, 2]},
        "on": {"dtype": "int32", "shape": ["n"], "fill": "ones"},
    }
    return template(LEAST, arguments, lambda x, **_: {"least": x.min()})


def shipped(device, kernel, params):
    entry = Entry(
        device_kind=device.info.kind,
        operation="k",
        dtype=kernel.dtypes[0],
        size_names=("n",),
        profiles=[params],
        kernel=kernel.description,
    )
    return ProfileSet([entry])


def printed_by_c(profiles, folder, statement):
    write_c(profiles, folder)
    (folder / "main.c").write_text(f"""#include <stdio.h>
        #include "tunewright_profiles.h"
        int main(void) {{
            const int64_t sizes[] = {{8}};
            tunewright_plan plan;
            if (!tunewright_make_plan(tunewright_entries, 0, sizes, 1, &plan)) return 1;
            const tunewright_argument *a = plan.launches[0].arguments;
            {statement};
        }}""")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c"], cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"], text=True)


def test_a_kernel_that_is_right_only_thanks_to_the_poison_is_refused(device):
    with pytest.raises(WrongResult, match="relies on what `least` starts with"):
        bed(device, least()).check({})


def test_starting_values_reach_the_library_and_c(device, tmp_path):
    kernel = least(fill=float("inf"))
    bed(device, kernel).check({})
    profiles = shipped(device, kernel, {})
    profiles.save(tmp_path / "p.json")
    library = Library.load(tmp_path / "p.json", device=device.info.id)
    assert library.run("k", SIZES, x=np.arange(3, 11, dtype=np.float32))["least"] == 3
    statement = (
        'printf("%g %d %d%d%d", a[0].value.float32, a[2].value.int32, a[0].fill == TUNEWRIGHT_FILL,'
        "a[1].fill == TUNEWRIGHT_NO_FILL, a[2].fill == TUNEWRIGHT_FILL)"
    )
    assert printed_by_c(profiles, tmp_path, statement) == "inf 1 111"


def test_shapes_scalars_and_the_reference_follow_the_configuration(device, tmp_path):
    source = """__kernel void k(__global float* parts, __global const float* x, int count) {
        for (int i = 0; i < 8; i++) parts[i % count] += x[i];
    }"""
    arguments = {
        "parts": {"dtype": "float32", "shape": ["PARTS"], "fill": "zeros", "output": True},
        "x": {"dtype": "float32", "shape": ["n"]},
        "count": {"dtype": "int32", "value": "PARTS"},
    }
    kernel = template(source, arguments, lambda x, n, PARTS, **_: {"parts": x[:n].reshape(-1, PARTS).sum(0)})
    testbed = bed(device, kernel)
    plans = [testbed.check({"PARTS": parts}) for parts in (2, 4)]
    assert [plan.operands.specs["parts"].shape for plan in plans] == [(2,), (4,)]
    assert all(testbed.time_ms(plan) > 0 for plan in plans)
    with pytest.raises(InvalidConfiguration, match=r"parts\.shape"):
        testbed.prepare({"PARTS": 0})
    profiles = shipped(device, kernel, {"PARTS": 4})
    profiles.save(tmp_path / "p.json")
    library = Library.load(tmp_path / "p.json", device=device.info.id)
    assert library.run("k", SIZES, x=np.arange(8, dtype=np.float32))["parts"].tolist() == [4, 6, 8, 10]
    assert printed_by_c(profiles, tmp_path, 'printf("%zu %d", a[0].elements, a[2].value.int32)') == "4 4"


TYPED = {
    "opencl": (
        "k.cl",
        "typedef float real; typedef real amount; typedef struct { int a; } pair;\n"
        "__kernel void k(__global real* y, __global const float4* x, amount rounds, uint count,"
        "                __constant pair* pairs, __global int* bits) {}",
    ),
    "cuda": (
        "k.cu",
        "typedef float real; typedef real amount; struct pair { int a; };\n"
        'extern "C" __global__ void k(real* __restrict__ y, const float4* x, amount rounds, unsigned count,'
        "                             pair* pairs, int* bits) {}",
    ),
}
RIGHT = {
    "y": {"dtype": "float32", **OUTPUT},
    "x": {"dtype": "float32", "shape": ["n"]},
    "rounds": {"dtype": "float32", "value": 3},
    "count": {"dtype": "int32", "value": 3},
    "pairs": {"dtype": "uint8", "shape": ["n"]},
    "bits": {"dtype": "uint32", "shape": ["n"]},
}


@pytest.mark.parametrize("backend", ["opencl", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_arguments_are_held_against_the_compiled_kernel(backend):
    try:
        device, (file, source) = _open(backend=backend), TYPED[backend]
    except NoDeviceError as error:
        pytest.skip(str(error))
    bed(device, template(source, RIGHT, file=file)).check({})
    for change, message in [
        ({"rounds": {"dtype": "int32", "value": 3}}, "`rounds` is the int32 3.*declare it as float32"),
        ({"rounds": {"dtype": "float64", "value": 3}}, "`rounds` is the float64"),
        ({"rounds": {"dtype": "float32", "shape": [1]}}, "`rounds` is a buffer.*which is a scalar"),
        ({"count": {"dtype": "int32", "value": -3}}, "`count` is the int32 -3"),
        ({"y": {"dtype": "float64", **OUTPUT}}, "`y` holds float64"),
        ({"x": {"dtype": "int32", "shape": ["n"]}}, "`x` holds int32"),
        ({"x": {"dtype": "uint64", "value": 0}}, "`x` is a scalar.*which is a buffer"),
        ({"bits": {"dtype": "int64", "shape": ["n"]}}, "`bits` holds int64.*or give a reference"),
        ({"more": {"dtype": "int32", "value": 1}}, r"takes 6 arguments, not 7.*bits, more\)"),
    ]:
        with pytest.raises(KernelError, match=message):
            bed(device, template(source, RIGHT | change, file=file)).check({})


def test_a_buffer_is_not_local_memory(device):
    kernel = template("__kernel void k(__local float* tile) {}", {"tile": {"dtype": "float32", "shape": [4]}})
    with pytest.raises(KernelError, match=r"`tile` is a buffer.*local memory"):
        bed(device, kernel).check({})


def test_the_reference_decides_whether_reading_bits_is_meant(device):
    source = "__kernel void k(__global uint* y) { for (int i = 0; i < 8; i++) y[i] = 0x3f800000; }"
    arguments = {"y": {"dtype": "float32", **OUTPUT}}
    bed(device, template(source, arguments, lambda y: {"y": y + 1})).check({})
    with pytest.raises(WrongResult, match="`y` holds float32"):
        bed(device, template(source, arguments, lambda y: {"y": y + 0x3F800000})).check({})


def test_a_hopeless_kernel_on_a_cpu_runs_for_its_two_checks_alone(device, monkeypatch):
    source = "__kernel void k(__global int* out) { for (int i = 0; i < 8; i++) out[i] = 1; }"
    kernel = template(source, {"out": {"dtype": "int32", **OUTPUT}}, lambda **_: {"out": np.ones(8)})
    testbed, runs, launch = bed(device, kernel), [], device.launch
    monkeypatch.setattr(device, "launch", lambda *run: runs.append("plain") or launch(*run))
    monkeypatch.setattr(device, "time_ms", lambda *run: runs.append("timed") or launch(*run) or 30.0)
    result = testbed.measure({}, to_beat_ms=10)
    assert (result["time_ms"], result["runs"], runs) == (30, 1, ["plain", "timed"])
    assert testbed.measure({}, to_beat_ms=30)["runs"] == 5
