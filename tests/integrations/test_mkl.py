"""Intel's MKL as a vendor."""

import itertools

import numpy as np
import pytest

import tunewright
from tunewright_kernels import Library
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.templates import TEMPLATES
from tunewright_kernels.vendors import supports
from tunewright_kernels.vendors.mkl import Mkl

pytestmark = pytest.mark.skipif(not Mkl.is_installed(), reason="MKL is not installed")

MKL = {"vendor": "mkl"}
OPERATIONS = [name for name in TEMPLATES if supports("mkl", name, "float32")]


@pytest.fixture(scope="module")
def device():
    return open_device(type="cpu")


@pytest.fixture
def blas(device, monkeypatch):
    monkeypatch.setattr(np, "matmul", None)  # which would be OpenBLAS's
    key = {"device_kind": device.info.kind, "dtype": "float32", "profiles": [MKL]}
    entries = [Entry(**key, operation=name, size_names=TEMPLATES[name].size_names) for name in OPERATIONS]
    return Library(ProfileSet(entries), device)


def whole(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_operation_is_correct_with_any_side_of_one(device, operation, dtype):
    template = TEMPLATES[operation]
    for shape in itertools.product([1, 2, 37], repeat=len(template.size_names)):
        testbed = Testbed(device, template, dtype, dict(zip(template.size_names, shape, strict=True)))
        assert isinstance(testbed.check(MKL).routine, Mkl)


@pytest.mark.parametrize(("transpose_a", "transpose_b"), list(itertools.product([False, True], repeat=2)))
def test_slices_and_batches_on_the_device(blas, transpose_a, transpose_b):
    def part(array, rows, cols, transposed=False):
        return array[:, 1 : 1 + cols, 2 : 2 + rows].mT if transposed else array[:, 1 : 1 + rows, 2 : 2 + cols]

    for m, n, k in itertools.product([1, 5], repeat=3):
        a, b, c = whole(3, 9, 8), whole(1, 8, 9), whole(3, 7, 10)
        x, y, z = map(blas.to_device, (a, b, c))
        out = part(z, m, n)
        blas.gemm(part(x, m, k, transpose_a), part(y, k, n, transpose_b), out, alpha=2, beta=-1, out=out)
        part(c, m, n)[...] = 2 * part(a, m, k, transpose_a) @ part(b, k, n, transpose_b) - part(c, m, n)
        np.testing.assert_array_equal(z, c)


def test_numpy_arrays_leave_the_device_alone(blas, device, monkeypatch):
    monkeypatch.setattr(device, "allocate", None)
    a, b, bias = whole(9, 18)[:, ::2], whole(5, 9).T, whole(5)
    np.testing.assert_array_equal(blas.gemm(a, b, bias=bias, relu=True), np.maximum(a @ b + bias, 0))
    assert blas.reduce_1d(bias, bias) == bias @ bias
    np.testing.assert_array_equal(blas.reduce_2d_rows(b, bias), b @ bias, strict=True)
    np.testing.assert_array_equal(blas.reduce_2d_cols(b), b.sum(axis=0), strict=True)


def test_a_campaign_times_it(device, tmp_path):
    search = {"trainable": "gemm", "settings": {"device": device.info.id}, "search": {"budget": 1}}
    run = tunewright.profile(
        search | {"shapes": [{"m": 8, "n": 8, "k": 8}]}, tmp_path / "run", executor="local", progress=False
    )
    assert any(trial.ok and trial.params == MKL for trial in run.trials)
