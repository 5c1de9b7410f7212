"""Finding and choosing a device. A backend is imported only when this is asked for one."""

import ctypes
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..errors import NoDeviceError
from .device import Device, DeviceInfo

INSTALL_HINT = (
    "Install your GPU vendor's OpenCL driver, or PoCL to use the CPU: "
    "`sudo apt-get install pocl-opencl-icd` on Debian and Ubuntu, `sudo dnf install pocl` on Fedora, "
    "or `conda install -c conda-forge pocl`."
)
CUDA_INSTALL_HINT = "CUDA needs an NVIDIA GPU, its driver and `pip install 'tunewright[cuda]'`."
_BINDINGS = {"opencl": "pyopencl", "cuda": "cupy"}
_TITLES = {"opencl": "OpenCL", "cuda": "CUDA"}


def list_devices() -> list[DeviceInfo]:
    """Every usable device; empty where no driver is installed."""
    return [info for backend in _BINDINGS for info in _devices_of(backend)]


def open_device(choice: str | None = None, *, type: str | None = None, backend: str | None = None) -> Device:
    """Open the device with this id or part of a name, of this type and backend ("cuda" or "opencl").

    By default the likely fastest, and a GPU through CUDA rather than OpenCL.
    """
    info = choose_device(list_devices(), choice, type=type, backend=backend)
    if info.backend == "cuda":
        from .cuda import CudaDevice

        return CudaDevice(info)
    from .opencl import OpenCLDevice

    return OpenCLDevice(info)


def open_queue(queue: Any, choice: str | None = None) -> Device:
    """The device of an application's PyOpenCL queue, working on that queue."""
    from .opencl import OpenCLDevice, describe_queue

    info = describe_queue(queue)
    if choice is not None and not _matching([info], choice):
        raise ValueError(f"the queue is on {info.id} ({info.name}), not on {choice!r}; leave `device` out")
    return OpenCLDevice(info, queue)


def open_stream(stream: Any, choice: str | None = None) -> Device:
    """A CUDA device working on an application's stream. By default the stream's, or the current one."""
    devices = list_devices()
    choose_device(devices, backend="cuda")  # says what is missing, before CuPy is needed
    from .cuda import CudaDevice, device_of_stream

    own = choose_device(devices, device_of_stream(stream), backend="cuda")
    if choice is None or _matching([own], choice):
        return CudaDevice(own, stream)
    return CudaDevice(choose_device(devices, choice, backend="cuda"), stream)


def _matching(devices: list[DeviceInfo], choice: str) -> list[DeviceInfo]:
    by_id = [info for info in devices if info.id == choice]
    return by_id or [info for info in devices if choice.lower() in info.name.lower()]


def choose_device(
    devices: list[DeviceInfo],
    choice: str | None = None,
    *,
    type: str | None = None,
    backend: str | None = None,
) -> DeviceInfo:
    """The one of `devices` that `open_device` would open."""
    if backend not in (None, *_BINDINGS):
        raise ValueError(f"backend must be 'cuda' or 'opencl', not {backend!r}")
    if choice is None:
        fitting = [info for info in devices if "oclgrind" not in info.name.lower()]
    else:
        fitting = _matching(devices, choice)
    fitting = [info for info in fitting if type in (None, info.type) and backend in (None, info.backend)]
    if fitting:
        return max(fitting, key=_promise)

    if backend is None and choice and choice.startswith("cuda"):
        backend = "cuda"
    wanted = f"no {_TITLES[backend or 'opencl']} {type.upper() + ' ' if type else ''}device"
    wanted += f" matches {choice!r}" if choice else " was found"
    present = ", ".join(f"{info.id} ({info.name}, {info.type})" for info in devices)
    hint = CUDA_INSTALL_HINT if backend == "cuda" else INSTALL_HINT
    if backend is None and type == "gpu":
        hint += f" {CUDA_INSTALL_HINT}"
    raise NoDeviceError(f"{wanted}{f'; this machine has {present}' if present else ''}. {hint}")


def _devices_of(backend: str) -> list[DeviceInfo]:
    if find_spec(_BINDINGS[backend]) is None or (backend == "cuda" and not _has_cuda_driver()):
        return []
    try:
        module = import_module(f".{backend}", __package__)
    except ImportError as error:  # a broken installation must not hide the other backend
        warnings.warn(f"{_TITLES[backend]} is left out, as it cannot be imported: {error}", stacklevel=2)
        return []
    devices: list[DeviceInfo] = module.list_devices()
    return devices


def _has_cuda_driver() -> bool:
    """Far quicker than importing CuPy to ask."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _promise(info: DeviceInfo) -> tuple[bool, bool, bool, bool, int, str]:
    # The name breaks ties, so that the order in which drivers load does not matter.
    is_gpu = info.type == "gpu"
    is_discrete = is_gpu and not info.shares_host_memory
    return is_gpu, is_discrete, info.backend == "cuda", info.type == "cpu", info.compute_units, info.name
