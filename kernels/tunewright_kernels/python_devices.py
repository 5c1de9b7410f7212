"""What a kernel that Python launches runs on, named without OpenCL or CuPy.

Tuning files profiles under these kinds, and `Library.choice` looks them up by the same.
"""

import ctypes
import functools
import os
import platform
import re
import uuid
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import DeviceFault

# The backend of such a kernel in a profiles file, and of its device in a run.
PYTHON = "python"
INTERPRETED = "interpreted:"
# By module: the variable that has Python interpret its GPU kernels, and what that is called.
_INTERPRETERS = {
    "triton": ("TRITON_INTERPRET", "Triton's interpreter"),
    "numba.cuda": ("NUMBA_ENABLE_CUDASIM", "Numba's CUDA simulator"),
}
_NAME_BYTES = 256


@functools.cache
def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: *(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1].strip()
    return platform.processor() or platform.machine()


def interpreter_name(modules: Container[str] = _INTERPRETERS) -> str | None:
    """The interpreter that the environment turns on for one of these modules."""
    for module, (variable, name) in _INTERPRETERS.items():
        if module in modules and os.environ.get(variable, "").lower() in ("1", "true", "on", "yes", "y"):
            return name
    return None


class Gpu:
    """One of NVIDIA's, through the driver that PyTorch, Triton, CuPy and Numba all share."""

    def __init__(self, number: int | None) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.handle = ctypes.c_int()
        # Without a current context, a thread's first launch would go to the first GPU.
        if number is not None or self._driver.cuCtxGetDevice(ctypes.byref(self.handle)):
            self.call("cuDeviceGet", ctypes.byref(self.handle), number or 0)

    @classmethod
    def find(cls, number: int | None = None) -> "Gpu | None":
        """By default the thread's current one. It makes no context."""
        with suppress(OSError, DeviceFault):
            return cls(number)
        return None

    @property
    def name(self) -> str:
        text = ctypes.create_string_buffer(_NAME_BYTES)
        self.call("cuDeviceGetName", text, _NAME_BYTES, self.handle)
        return text.value.decode().strip()

    @property
    def card(self) -> str:
        """As `nvidia-smi -L` names it."""
        found = ctypes.create_string_buffer(16)
        self.call("cuDeviceGetUuid_v2", found, self.handle)
        return f"{'MIG' if ' MIG ' in self.name else 'GPU'}-{uuid.UUID(bytes=found.raw)}"

    def call(self, function: str, *arguments: Any) -> None:
        if code := getattr(self._driver, function)(*arguments):
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(code, ctypes.byref(name))
            raise DeviceFault(f"the GPU reported {(name.value or b'').decode() or code} in {function}")

    def result(self, function: str, kind: Callable[[], Any], *arguments: Any) -> Any:
        """For a function that writes to its first argument."""
        self.call(function, ctypes.byref(value := kind()), *arguments)
        return value
