"""CLBlast's GEMM on an OpenCL device's own queue and buffers, through its C interface."""

import ctypes
import ctypes.util
import functools
from collections.abc import Mapping
from ctypes import c_size_t, c_void_p
from typing import Any

from ..backends.device import Device
from ..errors import BuildError, InvalidConfiguration, KernelError
from ..templates import Template
from ..templates.gemm.strides import Strides
from .routine import BlasGemm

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


class ClBlast(BlasGemm):
    """A batch is one call for each matrix, as CLBlast's batched GEMM takes no workspace."""

    def __init__(
        self,
        device: Any,
        template: Template,
        dtype: str,
        sizes: Mapping[str, int],
        strides: Strides | None = None,
    ) -> None:
        super().__init__("clblast", device, template, dtype, sizes, strides)
        letter, self._scalar = _PRECISIONS[dtype]
        self._gemm = getattr(_library(), f"CLBlast{letter}gemmWithTempBuffer")
        self._queue = ctypes.byref(c_void_p(device.queue_address))
        self._problem = (
            _ROW_MAJOR,
            *(_TRANSPOSES[side] for side in self._layout),
            *(c_size_t(sizes[name]) for name in "mnk"),
        )
        # Without a workspace of ours, CLBlast would allocate one in every call. It copies any matrix that
        # has an offset, so the last product needs the most.
        needed = c_size_t()
        if status := getattr(_library(), f"CLBlast{letter}GemmTempBufferSize")(
            *self._problem,
            *(number for place in self._places(self._batch - 1) for number in place),
            self._queue,
            ctypes.byref(needed),
        ):
            raise InvalidConfiguration(
                f"clblast refuses {template.name} on {device.info.name}: status {status}"
            )
        self.workspace_bytes = {_WORKSPACE: needed.value}

    @staticmethod
    def runs_on(device: Device) -> bool:
        return device.info.backend == "opencl" and _library() is not None

    def launch(self, arguments: Mapping[str, Any]) -> None:
        self._enqueue(arguments)
        self._device.flush()

    def time_ms(self, arguments: Mapping[str, Any]) -> float:
        return self._device.time_queued_ms(functools.partial(self._enqueue, arguments))

    def _places(self, matrix: int) -> list[tuple[c_size_t, c_size_t]]:
        """The offset and leading dimension of A, B and C."""
        return [(c_size_t(offset + matrix * stride), c_size_t(ld)) for offset, ld, stride in self._placements]

    def _enqueue(self, arguments: Mapping[str, Any]) -> None:
        self._copy_addend(arguments)
        alpha, beta = self._scalar(arguments["alpha"]), self._scalar(arguments["beta"])
        workspace = c_void_p(arguments[_WORKSPACE].int_ptr)
        for matrix in range(self._batch):
            a, b, c = (
                (c_void_p(arguments[name].int_ptr), *place)
                for name, place in zip("abc", self._places(matrix), strict=True)
            )
            if status := self._gemm(*self._problem, alpha, *a, *b, beta, *c, self._queue, None, workspace):
                failure = BuildError if status == _BUILD_FAILED else KernelError
                raise failure(f"clblast's GEMM failed on {self._device.info.name} with status {status}")
