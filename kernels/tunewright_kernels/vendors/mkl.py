"""Intel's MKL, through the CBLAS interface of its `libmkl_rt`."""

import ctypes
import ctypes.util
import functools
import importlib.metadata
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from .host import HostBlas

_FILES = "libmkl_rt.so*"
_ROW_MAJOR, _AS_STORED, _TRANSPOSED = 101, 111, 112
_PRECISIONS: dict[str, tuple[str, Any]] = {"f": ("s", ctypes.c_float), "d": ("d", ctypes.c_double)}


def _paths() -> Iterator[str]:
    """That of Intel's wheel, then conda's, then the system's."""
    with suppress(importlib.metadata.PackageNotFoundError):
        yield from (
            str(file.locate()) for file in importlib.metadata.files("mkl") or () if file.match(_FILES)
        )
    yield from map(str, sorted(Path(sys.prefix, "lib").glob(_FILES)))
    yield ctypes.util.find_library("mkl_rt") or "libmkl_rt.so"


@functools.cache
def _library() -> Any:
    for path in _paths():
        with suppress(OSError):
            library = ctypes.CDLL(path)
            library.cblas_sdot.restype, library.cblas_ddot.restype = ctypes.c_float, ctypes.c_double
            return library
    return None


class Mkl(HostBlas):
    name = "mkl"

    @staticmethod
    def is_installed() -> bool:
        return _library() is not None

    @staticmethod
    def matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> Callable[[], object]:
        if right.ndim == 1:
            right, out = right[:, None], out[..., None]
        if left.ndim == 1:
            left, out = left[None], out.reshape(1, -1)
        if out.ndim == 2:
            return _product(left, right, out)
        calls = [_product(*matrices) for matrices in zip(left, right, out, strict=True)]
        return lambda: [call() for call in calls]


def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> Callable[[], object]:
    """By the routine that is made for the shape, as NumPy chooses OpenBLAS's.

    Sizes are passed in 64 bits, which serves whichever width MKL_INTERFACE_LAYER gives them.
    """
    letter, scalar = _PRECISIONS[out.dtype.char]
    (m, k), n = left.shape, right.shape[1]
    if m == n == 1:
        dot, vectors = getattr(_library(), f"cblas_{letter}dot"), (*_vector(left[0]), *_vector(right[:, 0]))
        return lambda: out.fill(dot(c_int64(k), *vectors))
    if m == 1:
        return _product(right.T, left.T, out.T)
    (form_a, *a), one, zero = _matrix(left), scalar(1), scalar(0)
    if n == 1:
        sides = map(c_int64, (m, k) if form_a == _AS_STORED else (k, m))
        arguments = (form_a, *sides, one, *a, *_vector(right[:, 0]), zero, *_vector(out[:, 0]))
        return functools.partial(getattr(_library(), f"cblas_{letter}gemv"), _ROW_MAJOR, *arguments)
    form_b, *b = _matrix(right)
    arguments = (form_a, form_b, *map(c_int64, (m, n, k)), one, *a, *b, zero, *_matrix(out)[1:])
    return functools.partial(getattr(_library(), f"cblas_{letter}gemm"), _ROW_MAJOR, *arguments)


def _matrix(matrix: np.ndarray) -> tuple[int, c_void_p, c_int64]:
    """Its form, address and leading dimension. The stride of a side of 1 means nothing."""
    as_stored = matrix.shape[1] == 1 or matrix.strides[1] == matrix.itemsize
    stored = matrix if as_stored else matrix.T
    ld = stored.strides[0] // stored.itemsize if len(stored) > 1 else stored.shape[1]
    return _AS_STORED if as_stored else _TRANSPOSED, matrix.ctypes.data_as(c_void_p), c_int64(ld)


def _vector(vector: np.ndarray) -> tuple[c_void_p, c_int64]:
    step = vector.strides[0] // vector.itemsize if len(vector) > 1 else 1
    return vector.ctypes.data_as(c_void_p), c_int64(step)
