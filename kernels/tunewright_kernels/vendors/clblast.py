"""CLBlast's GEMM on an OpenCL device's own queue and buffers, through its C interface."""

import ctypes
import ctypes.util
import functools
from collections.abc import Mapping
from ctypes import c_size_t, c_void_p
from typing import Any

import numpy as np

from ..device import Device
from ..errors import BuildError, InvalidConfiguration, KernelError
from ..templates import Template
from .routine import Routine, plain_gemm, row_lengths

_ROW_MAJOR, _TRANSPOSES = 101, {"n": 111, "t": 112}
_PRECISIONS: dict[str, tuple[str, Any]] = {
    "float32": ("S", ctypes.c_float),
    "float64": ("D", ctypes.c_double),
}
_BUILD_FAILED = -11
_WORKSPACE = "clblast_workspace"


@functools.cache
def _library() -> ctypes.CDLL | None:
    path = ctypes.util.find_library("clblast")
    try:
        library = ctypes.CDLL(path) if path else None
    except OSError:
        return None
    return library if hasattr(library, "CLBlastSgemmWithTempBuffer") else None  # since 1.4


class ClBlast(Routine):
    def __init__(self, device: Any, template: Template, dtype: str, sizes: Mapping[str, int]) -> None:
        gemm = plain_gemm("clblast", template)
        letter, self._scalar = _PRECISIONS[dtype]
        self._device, self._adds = device, bool(gemm.epilogue.beta)
        self._gemm = getattr(_library(), f"CLBlast{letter}gemmWithTempBuffer")
        self._queue = ctypes.byref(c_void_p(device.queue_address))
        self._problem = (
            _ROW_MAJOR,
            *(_TRANSPOSES[side] for side in gemm.layout),
            *(c_size_t(sizes[name]) for name in "mnk"),
        )
        # Each matrix's offset and leading dimension.
        self._placements = [(c_size_t(0), c_size_t(length)) for length in row_lengths(gemm, dtype, sizes)]
        self._result_bytes = sizes["m"] * sizes["n"] * np.dtype(dtype).itemsize
        # Without a workspace of ours, CLBlast would allocate one in every call.
        needed = c_size_t()
        if status := getattr(_library(), f"CLBlast{letter}GemmTempBufferSize")(
            *self._problem,
            *(number for placement in self._placements for number in placement),
            self._queue,
            ctypes.byref(needed),
        ):
            raise InvalidConfiguration(f"clblast refuses {gemm.name} on {device.info.name}: status {status}")
        self.workspace_bytes = {_WORKSPACE: needed.value}

    @staticmethod
    def runs_on(device: Device) -> bool:
        return device.info.backend == "opencl" and _library() is not None

    def launch(self, arguments: Mapping[str, Any]) -> None:
        self._enqueue(arguments)
        self._device.flush()

    def time_ms(self, arguments: Mapping[str, Any]) -> float:
        return self._device.time_queued_ms(functools.partial(self._enqueue, arguments))

    def _enqueue(self, arguments: Mapping[str, Any]) -> None:
        if self._adds and arguments["addend"] is not arguments["c"]:
            self._device.copy(arguments["c"], arguments["addend"], self._result_bytes)
        a, b, c = (
            (c_void_p(arguments[name].int_ptr), *placement)
            for name, placement in zip("abc", self._placements, strict=True)
        )
        alpha, beta = self._scalar(arguments["alpha"]), self._scalar(arguments["beta"])
        workspace = c_void_p(arguments[_WORKSPACE].int_ptr)
        if status := self._gemm(*self._problem, alpha, *a, *b, beta, *c, self._queue, None, workspace):
            failure = BuildError if status == _BUILD_FAILED else KernelError
            raise failure(f"clblast's GEMM failed on {self._device.info.name} with status {status}")
