"""Vendors' libraries as profiles. A library that is not installed is skipped."""

import ctypes
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import ANY

import numpy as np
import pytest

from tunewright.core.trial import Job, Problem
from tunewright_kernels import DeviceArray, Library
from tunewright_kernels.errors import InvalidConfiguration, WrongResult
from tunewright_kernels.launching.plan import Workspaces
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.templates import TEMPLATES, get_template
from tunewright_kernels.templates.gemm import LAYOUTS, gemm_template
from tunewright_kernels.templates.gemm.strides import Strides
from tunewright_kernels.templates.workload import check_output
from tunewright_kernels.vendors import NAMES, supports
from tunewright_kernels.vendors.cublas import CuBlas
from tunewright_kernels.vendors.routine import installed_vendors
from tunewright_trainables.kernels.devices import device_info
from tunewright_trainables.kernels.evaluator import TemplateEvaluator

SIZES = {"m": 13, "n": 7, "k": 29}


def profile_of(name, device):
    if name not in installed_vendors(device):
        pytest.skip(f"{name} is not installed for {device.info.name}")
    return {"vendor": name}


@pytest.fixture
def openblas(device):
    return profile_of("openblas", device)


def library(device, *profiles):
    entries = [
        Entry(
            device_kind=device.info.kind,
            operation=name,
            dtype="float32",
            size_names=template.size_names,
            profiles=list(profiles),
        )
        for name, template in TEMPLATES.items()
    ]
    return Library(ProfileSet(entries), device)


def whole(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def assert_correct_when_launched_and_when_timed(testbed, profile):
    """A vendor's timed call takes a path of its own, which must do the work too."""
    plan = testbed.check(profile)
    assert plan.routine and not plan.dispatches
    operands = testbed._operands_for({})
    operands.reset()
    plan.time_ms(testbed.device, operands.arguments | Workspaces(testbed.device).provide(plan))
    operands.check()


def test_asking_what_is_supported_imports_no_backend():
    code = (
        "import sys; from tunewright_kernels.vendors import supports;"
        "assert supports('cublas', 'gemm_tn', 'float16') and not supports('openblas', 'fill', 'float32');"
        "assert not {'pyopencl', 'cupy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["openblas", "cublas"])
def test_all_that_is_supported_is_correct(device, name):
    profile, rng = profile_of(name, device), np.random.default_rng(0)
    for operation, template in TEMPLATES.items():
        for dtype in [dtype for dtype in template.dtypes if supports(name, operation, dtype)]:
            for _ in range(5):
                sizes = {size: rng.choice([1, 2, 17, 130]) for size in template.size_names}
                assert_correct_when_launched_and_when_timed(Testbed(device, template, dtype, sizes), profile)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_with_alpha_and_beta(device, name, layout):
    profile = profile_of(name, device)
    for beta in (0, 2):
        testbed = Testbed(device, gemm_template(layout, alpha=0.5, beta=beta), "float32", SIZES)
        assert testbed.compilations(profile) == []
        assert_correct_when_launched_and_when_timed(testbed, profile)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_cublas_gets_the_arguments_of_a_column_major_gemm(layout, dtype):
    template = gemm_template(layout, alpha=0.5)
    workload = template.workload(dtype, SIZES, np.random.default_rng(0))
    arrays = {**workload.inputs, "c": np.zeros((SIZES["m"], SIZES["n"]), dtype)}
    by_address = {array.ctypes.data: array for array in arrays.values()}

    def column_major(address, stored_as, leading, transposed=0):
        assert ["float32", "float64", "float16"][stored_as] == dtype
        matrix = by_address[address].reshape(-1, leading).T
        return matrix.T if transposed else matrix

    def gemm_ex(transpose_a, transpose_b, m, n, k, alpha, *rest):
        a, b = column_major(*rest[:3], transpose_a), column_major(*rest[3:6], transpose_b)
        scalar = {68: ctypes.c_float, 70: ctypes.c_double}[rest[10]]
        assert (a.shape, b.shape, scalar.from_address(rest[6]).value) == ((m, k), (k, n), 0)
        column_major(*rest[7:10])[...] = scalar.from_address(alpha).value * (a.astype(float) @ b)

    buffers = {name: SimpleNamespace(address=array.ctypes.data) for name, array in arrays.items()}
    CuBlas(SimpleNamespace(cublas_gemm=gemm_ex), template, dtype, SIZES).launch(buffers | workload.scalars)
    check_output("c", arrays["c"], workload.outputs["c"])


def test_cublas_gets_a_batchs_strides_and_offsets(h100):
    calls = []
    device = SimpleNamespace(info=h100, cublas_gemm_batched=lambda *arguments: calls.append(arguments))
    strides = Strides(3, 30, 31, 8, 0, stride_a=400, stride_c=200, offset_a=1, offset_b=2, offset_c=3)
    buffers = {name: SimpleNamespace(address=1000 * (1 + index)) for index, name in enumerate("abc")}
    template = gemm_template("nt")
    CuBlas(device, template, "bfloat16", SIZES, strides).launch(buffers | {"alpha": 1, "beta": 0})
    (call,) = calls
    b, a, c = (2004, 14, 31, 0), (1002, 14, 30, 400), (3006, 14, 8, 200)
    assert call == (1, 0, 7, 13, 29, ANY, *b, *a, ANY, *c, 3, 68, -1)
    with pytest.raises(InvalidConfiguration, match="cublas has no bfloat16"):
        CuBlas(SimpleNamespace(info=replace(h100, compute_capability=75)), template, "bfloat16", SIZES)


def test_a_vendor_is_compared_with_kernels_and_checked_like_them(
    device, gemm, small_tile, openblas, monkeypatch
):
    testbed = Testbed(device, gemm, "float32", SIZES)
    refused = [{"vendor": "cublas"}, {"vendor": "atlas"}, {"vendor": ["openblas"]}]
    ours, theirs, *errors = testbed.compare([small_tile, openblas, *refused])
    assert ours["runs"] == theirs["runs"]
    assert [type(error) for error in errors] == [InvalidConfiguration] * 3
    with pytest.raises(InvalidConfiguration, match="openblas has no float16 gemm_nn"):
        Testbed(device, gemm, "float16", SIZES).measure(openblas)
    monkeypatch.setattr(np, "matmul", lambda a, b, out: out)
    with pytest.raises(WrongResult, match="never written"):
        testbed.measure(openblas)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("resident", [False, True])
def test_library_adds_to_c_in_place_or_not(device, name, resident):
    blas = library(device, profile_of(name, device))
    a, b, c = whole(13, 29), whole(29, 7), whole(13, 7)
    expected = 2 * a @ b - 3 * c
    a, b, c = map(blas.to_device if resident else np.asarray, (a, b, c))
    result = blas.gemm(a, b, c, alpha=2, beta=-3)
    assert isinstance(result, DeviceArray) == resident
    np.testing.assert_array_equal(result, expected)
    assert blas.gemm(a, b, c, alpha=2, beta=-3, out=c) is c
    np.testing.assert_array_equal(c, expected)


def test_openblas_on_numpy_arrays_leaves_the_device_alone(device, openblas, monkeypatch):
    blas = library(device, openblas)
    monkeypatch.setattr(device, "allocate", None)
    a, b, bias, out = whole(9, 18)[:, ::2], whole(5, 9).T, whole(5), whole(9, 10)[:, ::2]
    assert blas.gemm(a, b, bias=bias, relu=True, out=out) is out
    np.testing.assert_array_equal(out, np.maximum(a @ b + bias, 0))
    np.testing.assert_array_equal(blas.gemm(a[:, :0], b[:0], bias=bias), np.tile(bias, (9, 1)))
    assert blas.reduce_1d(bias, bias) == bias @ bias
    np.testing.assert_array_equal(blas.reduce_2d_rows(b, bias), b @ bias, strict=True)
    np.testing.assert_array_equal(blas.reduce_2d_cols(b), b.sum(axis=0), strict=True)
    square = whole(6, 6)
    expected = square @ square
    np.testing.assert_array_equal(blas.gemm(square, square, out=square), expected)


def test_an_unread_device_array_still_keeps_the_result_there(device, openblas):
    blas, a = library(device, openblas), whole(4, 4)
    assert isinstance(blas.gemm(a, a, blas.to_device(a)), DeviceArray)


@pytest.mark.slow
def test_library_passes_over_a_vendor_that_cannot_do_the_call(device, small_tile):
    absent = next(name for name in NAMES if name not in installed_vendors(device))
    choice = library(device, {"vendor": absent}, small_tile).choice("gemm_nn", **SIZES)
    assert choice.index == 1
    assert f"{absent} is not installed" in choice.reason
    blas, a = library(device, {"vendor": "clblast"}, {"vendor": "cublas"}, small_tile), whole(4, 4)
    np.testing.assert_array_equal(blas.gemm(a, a, relu=True), np.maximum(a @ a, 0))


def test_a_kernel_without_a_default_is_refused_without_a_warning(device, gemm, monkeypatch, recwarn):
    space = replace(gemm.space(device.info, "float32"), starts=[])
    monkeypatch.setattr(gemm, "space", lambda *_: space)
    with pytest.raises(InvalidConfiguration, match="no vendor called 'atlas'"):
        library(device, {"vendor": "atlas"}).choice("gemm_nn", **SIZES)
    assert not recwarn


def test_a_vendors_time_is_not_the_one_to_beat(device, monkeypatch, small_tile):
    evaluator = TemplateEvaluator(lambda problem: get_template("gemm_nn"), device.info.id)
    assert evaluator.device["vendors"] == installed_vendors(device)
    assert device_info(evaluator.device, None) == device.info
    limits = []

    def measure(self, params, to_beat_ms):
        limits.append(to_beat_ms)
        return {"time_ms": 1.0 if "vendor" in params else 9.0}

    monkeypatch.setattr(Testbed, "measure", measure)
    problem = Problem(operation="gemm_nn", dtype="float32", sizes=SIZES)
    for params in [{"vendor": "openblas"}, small_tile, small_tile]:
        evaluator.evaluate(Job(params, 0, problem))
    assert limits == [None, None, 9.0]
