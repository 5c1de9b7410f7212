"""cuBLAS's GEMM on a CUDA device's own stream and buffers. It has not run on a GPU."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends.device import Device
from ..errors import InvalidConfiguration
from ..templates import Template
from ..templates.gemm.cuda_recipe import AMPERE
from ..templates.gemm.recipe import sum_dtype
from ..templates.gemm.strides import Strides
from .routine import BlasGemm

_TRANSPOSES = {"n": 0, "t": 1}
# cudaDataType, and cublasComputeType_t: CUBLAS_COMPUTE_32F, which rules out TF32, or _64F.
_TYPES = {"float16": (2, 68), "bfloat16": (14, 68), "float32": (0, 68), "float64": (1, 70)}
_DEFAULT_ALGORITHM = -1


class CuBlas(BlasGemm):
    def __init__(
        self,
        device: Any,
        template: Template,
        dtype: str,
        sizes: Mapping[str, int],
        strides: Strides | None = None,
    ) -> None:
        super().__init__("cublas", device, template, dtype, sizes, strides)
        if dtype == "bfloat16" and device.info.compute_capability < AMPERE:
            raise InvalidConfiguration(f"cublas has no bfloat16 on {device.info.name}; it needs a newer GPU")
        # cuBLAS is column-major, so it is asked for the transpose of C, as that of B times that of A.
        self._problem = (
            *(_TRANSPOSES[side] for side in self._layout[::-1]),
            *(sizes[name] for name in "nmk"),
        )

    @staticmethod
    def runs_on(device: Device) -> bool:
        return getattr(device, "cublas_handle", None) is not None

    def launch(self, arguments: Mapping[str, Any]) -> None:
        self._copy_addend(arguments)
        stored_as, computed_as = _TYPES[self._dtype]
        itemsize, batched = np.dtype(self._dtype).itemsize, self._batch > 1
        a, b, c = (
            [int(arguments[name].address) + offset * itemsize, stored_as, ld, *([stride] if batched else [])]
            for name, (offset, ld, stride) in zip("abc", self._placements, strict=True)
        )
        scalars = np.array([arguments["alpha"], arguments["beta"]], sum_dtype(self._dtype))
        alpha, beta = scalars.ctypes.data, scalars.ctypes.data + scalars.itemsize
        product = (*self._problem, alpha, *b, *a, beta, *c)
        if batched:
            self._device.cublas_gemm_batched(*product, self._batch, computed_as, _DEFAULT_ALGORITHM)
        else:
            self._device.cublas_gemm(*product, computed_as, _DEFAULT_ALGORITHM)

    def time_ms(self, arguments: Mapping[str, Any]) -> float:
        return self._device.time_queued_ms(functools.partial(self.launch, arguments))
