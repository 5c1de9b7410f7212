"""cuBLAS's GEMM on a CUDA device's own stream and buffers. It has not run on a GPU."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..device import Device
from ..templates import Template
from ..templates.gemm_recipe import sum_dtype
from .routine import Routine, plain_gemm, row_lengths

_TRANSPOSES = {"n": 0, "t": 1}
# cudaDataType, and cublasComputeType_t: CUBLAS_COMPUTE_32F, which rules out TF32, or _64F.
_TYPES = {"float16": (2, 68), "float32": (0, 68), "float64": (1, 70)}
_DEFAULT_ALGORITHM = -1


class CuBlas(Routine):
    def __init__(self, device: Any, template: Template, dtype: str, sizes: Mapping[str, int]) -> None:
        gemm = plain_gemm("cublas", template)
        self._device, self._dtype, self._adds = device, dtype, bool(gemm.epilogue.beta)
        # cuBLAS is column-major, so it is asked for the transpose of C, as that of B times that of A.
        self._problem = (*(_TRANSPOSES[side] for side in gemm.layout[::-1]), *(sizes[name] for name in "nmk"))
        self._row_lengths = row_lengths(gemm, dtype, sizes)
        self._result_bytes = sizes["m"] * sizes["n"] * np.dtype(dtype).itemsize

    @staticmethod
    def runs_on(device: Device) -> bool:
        return getattr(device, "cublas_handle", None) is not None

    def launch(self, arguments: Mapping[str, Any]) -> None:
        if self._adds and arguments["addend"] is not arguments["c"]:
            self._device.copy(arguments["c"], arguments["addend"], self._result_bytes)
        stored_as, computed_as = _TYPES[self._dtype]
        a, b, c = (
            (int(arguments[name].address), stored_as, length)
            for name, length in zip("abc", self._row_lengths, strict=True)
        )
        scalars = np.array([arguments["alpha"], arguments["beta"]], sum_dtype(self._dtype))
        alpha, beta = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
        self._device.cublas_gemm(*self._problem, alpha, *b, *a, beta, *c, computed_as, _DEFAULT_ALGORITHM)

    def time_ms(self, arguments: Mapping[str, Any]) -> float:
        return self._device.time_queued_ms(functools.partial(self.launch, arguments))
