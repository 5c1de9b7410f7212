import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from simulated_gpu import kernels, streams
from simulated_gpu.errors import Status

from tunewright_kernels.backends import nvrtc

from ._errors import raising
from .driver import CUDADriverError
from .memory import MemoryPointer
from .stream import Stream, get_current_stream

# The interpreter cannot run machine code, so it is given the PTX that each image was made from.
_ptx_of_image: dict[bytes, str] = {}


def _noting_ptx(compile_kernel: Callable[..., nvrtc.Binary]) -> Callable[..., nvrtc.Binary]:
    @functools.wraps(compile_kernel)
    def compile_and_note(*args: Any, **kwargs: Any) -> nvrtc.Binary:
        binary = compile_kernel(*args, **kwargs)
        _ptx_of_image[hashlib.sha256(binary.image).digest()] = binary.ptx
        return binary

    return compile_and_note


nvrtc.compile_kernel = _noting_ptx(nvrtc.compile_kernel)


class Module:
    @raising(CUDADriverError)
    def load(self, cubin: bytes) -> None:
        text = _ptx_of_image.get(hashlib.sha256(cubin).digest())
        if text is None and (cubin.startswith(b"\x7fELF") or b".version" not in cubin):
            raise CUDADriverError(Status.INVALID_IMAGE, "an image must be PTX, or come from compile_kernel")
        self._module = kernels.Module(text or cubin.rstrip(b"\0").decode())

    @raising(CUDADriverError)
    def get_global_var(self, name: str) -> int:
        if name not in self._module.addresses:
            raise CUDADriverError(Status.NOT_FOUND, f"the module has no variable {name}")
        return self._module.addresses[name]

    def get_function(self, name: str) -> "Function":
        return Function(self, name)


class Function:
    ptr: int

    @raising(CUDADriverError)
    def __init__(self, module: Module, funcname: str) -> None:
        self._kernel = kernels.Kernel(module._module, funcname)
        self.ptr = streams.register(self._kernel)

    @raising(CUDADriverError)
    def __call__(
        self, grid: tuple, block: tuple, args: tuple, shared_mem: int = 0, stream: Stream | None = None
    ) -> None:
        if not all(isinstance(each, tuple) for each in (grid, block, args)):
            raise TypeError("grid, block and args must be tuples")
        if shared_mem < 0:
            raise OverflowError("shared_mem cannot be negative")
        queue = streams.stream_at((stream or get_current_stream()).ptr)
        self._kernel.launch(_sides(grid), _sides(block), list(map(_bytes_of, args)), shared_mem, queue)


def _sides(given: tuple) -> kernels.Sides:
    if any(side >= 2**32 for side in given):
        raise OverflowError("value too large to convert to unsigned int")
    return (*(max(int(side), 1) for side in given), 1, 1, 1)[:3]


def _bytes_of(argument: Any) -> bytes:
    """Python's numbers are 64 bits wide, as in CuPy."""
    if argument is None or isinstance(argument, MemoryPointer):
        return np.uint64(argument.ptr if argument else 0).tobytes()
    if isinstance(argument, np.generic | np.ndarray | int | float) and np.size(argument) == 1:
        return np.asarray(argument).tobytes()
    raise TypeError(f"Unsupported type {type(argument)}")
