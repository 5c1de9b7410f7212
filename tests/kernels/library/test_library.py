import dataclasses
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tunewright_kernels import DeviceArray, Library
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.errors import UnsupportedError
from tunewright_kernels.profiles import Entry, ProfileSet


@pytest.fixture
def load(device, tmp_path):
    def load(*profiles, kind=device.info.kind):
        entries = [
            Entry(
                device_kind=kind,
                operation=operation,
                dtype=dtype,
                size_names=("m", "n", "k"),
                profiles=list(profiles),
            )
            for operation in ("gemm_nn", "gemm_nt", "gemm_tn", "gemm_tt")
            for dtype in ("float16", "float32")
        ]
        ProfileSet(entries).save(tmp_path / "profiles.json")
        return Library.load(tmp_path / "profiles.json", device)

    return load


@pytest.fixture
def blas(load, small_tile):
    return load(small_tile | {"split_k": 2})


def matrix(rows, cols):
    """Small whole numbers, whose products are exact."""
    return np.random.default_rng([rows, cols]).integers(-9, 10, (rows, cols)).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 1, 1), (13, 7, 101), (1100, 1000, 3), (0, 3, 2), (3, 0, 2), (3, 2, 0)]
)
def test_numpy_in_numpy_out(blas, m, n, k):
    a, b = matrix(m, k), matrix(k, n)
    np.testing.assert_array_equal(blas.gemm(a, b), a @ b, strict=True)


@pytest.mark.slow
def test_strided_arrays(blas):
    a, b, out = matrix(40, 9).T, matrix(80, 10)[::-2, ::2], matrix(5, 9).T
    assert blas.gemm(a, b, out=out) is out
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize("k", [0, 101])
@pytest.mark.parametrize("split_k", [1, 2])
def test_the_epilogue_with_out_as_c(load, small_tile, k, split_k):
    blas = load(small_tile | {"split_k": split_k})
    a, b, c, bias = matrix(13, k), matrix(k, 7), matrix(13, 7), matrix(1, 7)[0]
    expected = np.maximum(2 * a @ b - 3 * c + bias, 0)
    options = {"alpha": 2, "beta": -3, "bias": bias, "relu": True}
    kept = blas.to_device(c)
    np.testing.assert_array_equal(blas.gemm(a, b, kept, **options), expected)
    np.testing.assert_array_equal(kept, c)
    for out in (kept, c):
        assert blas.gemm(a, b, out, out=out, **options) is out
        np.testing.assert_array_equal(out, expected)


def test_a_repeated_call_follows_its_arrays_and_factors_and_is_still_checked(blas):
    rng = np.random.default_rng(0)
    hosts = [rng.integers(-9, 10, (6, 6)).astype(np.float32) for _ in range(3)]
    arrays, outs = [*map(blas.to_device, hosts)], [None, *map(blas.to_device, hosts[:2])]
    for _ in range(200):
        (a, b, c), (alpha, beta, relu) = rng.integers(3, size=3), rng.integers(2, size=3).tolist()
        out, expected = outs[rng.integers(3)], (alpha + 1) * hosts[a] @ hosts[b] + beta * hosts[c]
        result = blas.gemm(arrays[a], arrays[b], arrays[c], alpha=alpha + 1, beta=beta, relu=relu, out=out)
        assert out is None or result is out
        np.testing.assert_array_equal(result, np.maximum(expected, 0) if relu else expected)
    blas.gemm(arrays[0], arrays[1], out=arrays[2])
    with pytest.raises(ValueError, match="out cannot be one of the inputs"):
        blas.gemm(arrays[0], arrays[1], out=arrays[1])


def test_c_is_not_read_when_beta_is_zero(blas):
    a, c = matrix(5, 5), blas.to_device(np.full((5, 5), np.nan, np.float32))
    np.testing.assert_array_equal(blas.gemm(a, a, c, out=c), a @ a)


def test_relu_keeps_nan(blas):
    a = np.full((2, 2), np.nan, np.float32)
    assert np.isnan(blas.gemm(a, matrix(2, 11), relu=True)).all()


@pytest.mark.slow
def test_float16_is_rounded_once(load, small_tile):
    a, b = matrix(9, 700).astype(np.float16) / 7, matrix(700, 5).astype(np.float16)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    product = load(small_tile).gemm(a, b)
    assert product.dtype == np.float16
    np.testing.assert_allclose(product, exact, rtol=2**-11, atol=1e-4)


@pytest.mark.slow
def test_transposed_operands_are_not_copied_on_the_host(blas, device, monkeypatch):
    a, b = matrix(30, 9), matrix(11, 30)
    flagged = blas.gemm(blas.to_device(a), b, transpose_a=True, transpose_b=True)
    np.testing.assert_array_equal(flagged, a.T @ b.T)
    written, write = [], device.write
    monkeypatch.setattr(device, "write", lambda buffer, array: (written.append(array), write(buffer, array)))
    np.testing.assert_array_equal(blas.gemm(a.T, b.T), a.T @ b.T)
    assert all(np.shares_memory(sent, given) for sent, given in zip(written, (a, b), strict=True))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"beta": 1}, ValueError, "needs c"),
        ({"c": matrix(3, 2), "beta": 1}, ValueError, r"c must have shape \(2, 3\)"),
        ({"bias": np.ones(3)}, TypeError, "bias must be float32"),
        ({"alpha": 1j}, TypeError, "real numbers"),
        ({"transpose_b": True}, ValueError, r"b of shape \(n, k\)"),
    ],
)
def test_a_bad_epilogue_is_explained(blas, options, error, message):
    with pytest.raises(error, match=message):
        blas.gemm(matrix(2, 4), matrix(4, 3), **options)


def test_device_arrays_stay_on_the_device(blas):
    a, b = matrix(9, 40), matrix(40, 40)
    product = blas.gemm(blas.to_device(a), b)
    out = blas.to_device(matrix(9, 40))
    assert isinstance(product, DeviceArray)
    assert blas.gemm(product, blas.to_device(b), out=out) is out
    blas.finish()
    np.testing.assert_array_equal(np.asarray(out), a @ b @ b, strict=True)


def test_threads_may_share_a_library(blas):
    pairs = [(matrix(side, 70), matrix(70, side)) for side in range(1, 60)]
    with ThreadPoolExecutor(4) as pool:
        for (a, b), c in zip(pairs, pool.map(lambda pair: blas.gemm(*pair), pairs), strict=True):
            np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize(
    ("a", "b", "out", "error", "message"),
    [
        (matrix(2, 3), matrix(2, 3), None, ValueError, r"got \(2, 3\) and \(2, 3\)"),
        (matrix(2, 3), matrix(1, 3)[0], None, ValueError, r"\(k, n\)"),
        (np.ones((2, 2)), matrix(2, 2), None, TypeError, "float64 and float32"),
        (np.ones((2, 2), ">f4"), np.ones((2, 2), ">f4"), None, TypeError, "astype"),
        (matrix(2, 2), matrix(2, 2), matrix(2, 3), ValueError, "out must have shape"),
        (matrix(2, 2), matrix(2, 2), np.ones((2, 2)), TypeError, "out must be float32"),
        (matrix(10**6, 1), matrix(1, 10**6), None, UnsupportedError, "largest buffer"),
    ],
)
def test_bad_arguments_are_explained(blas, a, b, out, error, message):
    with pytest.raises(error, match=message):
        blas.gemm(a, b, out=out)


def test_out_cannot_be_an_input(blas):
    a = blas.to_device(matrix(2, 2))
    with pytest.raises(ValueError, match="one of the inputs"):
        blas.gemm(a, a, out=a)


def test_an_array_from_another_library_is_refused(blas):
    foreign = Library(ProfileSet(), open_device()).to_device(matrix(2, 2))
    with pytest.raises(ValueError, match="another Library"):
        blas.gemm(foreign, matrix(2, 2))


def test_profiles_that_cannot_run_are_skipped(load, device, small_tile, monkeypatch):
    monkeypatch.setattr(device, "info", dataclasses.replace(device.info, max_buffer_bytes=2**20))
    too_wide = small_tile | {"block_cols": 2**16, "block_depth": 2**16}
    blas = load({"family": "systolic"}, too_wide, small_tile | {"split_k": 16}, small_tile)
    assert blas.choice("gemm_nn", m=8, n=8, k=256).index == 2
    choice = blas.choice("gemm_nn", m=256, n=256, k=256)
    assert (choice.origin, choice.index, choice.params) == ("profile", 3, small_tile)
    assert all(cause in choice.reason for cause in ("family must be", "local memory", "workspace"))


def test_a_repeated_shape_is_not_planned_again(blas, device, monkeypatch):
    a = matrix(4, 4)
    blas.gemm(a, a)
    monkeypatch.setattr(device, "build", lambda *_: pytest.fail("planned again"))
    np.testing.assert_array_equal(blas.gemm(a, a), a @ a)


@pytest.mark.slow
def test_another_devices_file_warns_once_and_uses_the_default(load, small_tile):
    blas = load(small_tile, kind="opencl:another device")
    a, b = matrix(50, 30), matrix(30, 70)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.testing.assert_array_equal(blas.gemm(a, b), a @ b)
        assert blas.choice("gemm_nn", m=51, n=70, k=30).origin == "default"
    (warning,) = [warning for warning in caught if warning.category is UserWarning]
    assert "no float32 gemm_nn profile" in str(warning.message)
    assert warning.filename == __file__
