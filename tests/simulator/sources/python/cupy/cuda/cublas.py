"""GEMM by NumPy behind cuBLAS's interface: column-major, and on the thread's current stream."""

import itertools

import ml_dtypes
import numpy as np
from simulated_gpu import devices, memory, streams
from simulated_gpu.errors import Failure

from .stream import get_current_stream

_NOT_INITIALIZED, _INVALID_VALUE, _EXECUTION_FAILED, _NOT_SUPPORTED = 1, 7, 13, 15
# cudaDataType, and cublasComputeType_t.
_STORED = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
_COMPUTED = {68: np.float32, 70: np.float64}

_numbers = itertools.count(1)
_device_of_handle: dict[int, devices.Device] = {}


class CUBLASError(RuntimeError):
    def __init__(self, status: int, _detail: str = "") -> None:
        super().__init__(status, _detail)
        self.status = status


def create() -> int:
    handle = next(_numbers)
    try:
        _device_of_handle[handle] = devices.current_device()
    except Failure as failure:
        raise CUBLASError(_NOT_INITIALIZED, failure.detail) from None
    return handle


def destroy(handle: int) -> None:
    _device_of(handle)
    del _device_of_handle[handle]


def setMathMode(handle: int, mode: int) -> None:
    _device_of(handle)


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb,
    beta, C, Ctype, ldc, computeType, algo,
) -> None:  # fmt: skip
    a, b, c = (A, Atype, lda, 0), (B, Btype, ldb, 0), (C, Ctype, ldc, 0)
    gemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, *a, *b, beta, *c, 1, computeType, algo)


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB,
    beta, C, Ctype, ldc, strideC, batchCount, computeType, algo,
) -> None:  # fmt: skip
    device, real = _device_of(handle), _COMPUTED.get(computeType)
    is_double = {Atype == 1, Ctype == 1, real is np.float64}
    if not real or Atype not in _STORED or Btype != Atype or Ctype not in (Atype, 0) or len(is_double) > 1:
        raise CUBLASError(_NOT_SUPPORTED, "no GEMM has these types")
    shape_a, shape_b = (k, m) if transa else (m, k), (n, k) if transb else (k, n)
    too_short = lda < max(shape_a[0], 1) or ldb < max(shape_b[0], 1) or ldc < max(m, 1)
    if too_short or min(m, n, k, batchCount) < 0 or not {transa, transb} <= {0, 1, 2}:
        raise CUBLASError(_INVALID_VALUE, "a size, a leading dimension or a transposition is wrong")
    scale, kept = (memory.host_view(at, real().nbytes).view(real)[0] for at in (alpha, beta))

    def multiply() -> None:
        for batch in range(batchCount):
            a = _matrix(device, A, Atype, shape_a, lda, batch * strideA).astype(real)
            b = _matrix(device, B, Btype, shape_b, ldb, batch * strideB).astype(real)
            c = _matrix(device, C, Ctype, (m, n), ldc, batch * strideC)
            with np.errstate(all="ignore"):
                product = scale * ((a.T if transa else a) @ (b.T if transb else b))
                c[:] = product + kept * c.astype(real) if kept else product

    try:
        if devices.current_device() is not device:
            raise CUBLASError(_EXECUTION_FAILED, "the handle belongs to another device")
        streams.stream_at(get_current_stream().ptr).enqueue(multiply)
    except Failure as failure:
        raise CUBLASError(_EXECUTION_FAILED, failure.detail) from None


def _device_of(handle: int) -> devices.Device:
    if handle not in _device_of_handle:
        raise CUBLASError(_NOT_INITIALIZED, f"{handle} is no handle")
    return _device_of_handle[handle]


def _matrix(
    device: devices.Device, address: int, type: int, shape: tuple[int, int], leading: int, offset: int
) -> np.ndarray:
    dtype, (rows, cols) = np.dtype(_STORED[type]), shape
    if not rows or not cols:
        return np.empty(shape, dtype)
    size = dtype.itemsize
    content = device.memory.view(address + offset * size, ((cols - 1) * leading + rows) * size)
    return np.ndarray(shape, dtype, content, strides=(size, leading * size))
