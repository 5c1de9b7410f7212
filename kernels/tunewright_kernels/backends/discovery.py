"""Finding and choosing a device. A backend is imported only when this is asked for one."""

import ctypes
import warnings
from importlib.util import find_spec
from typing import Any

from ..errors import NoDeviceError
from . import BACKENDS, DEFAULT_BACKEND, Backend, backend_named_in
from .device import Device, DeviceInfo

INSTALL_HINT = BACKENDS[DEFAULT_BACKEND].install_hint


def list_devices() -> list[DeviceInfo]:
    """Every usable device; empty where no driver is installed."""
    return [info for backend in BACKENDS.values() for info in _devices_of(backend)]


def open_device(choice: str | None = None, *, type: str | None = None, backend: str | None = None) -> Device:
    """Open the device with this id or part of a name, of this type and backend ("cuda" or "opencl").

    By default the likely fastest, and a GPU through CUDA rather than OpenCL.
    """
    info = choose_device(list_devices(), choice, type=type, backend=backend)
    return BACKENDS[info.backend].open(info)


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
    if backend not in (None, *BACKENDS):
        raise ValueError(f"backend must be {' or '.join(map(repr, sorted(BACKENDS)))}, not {backend!r}")
    if choice is None:
        fitting = [info for info in devices if "oclgrind" not in info.name.lower()]
    else:
        fitting = _matching(devices, choice)
    fitting = [info for info in fitting if type in (None, info.type) and backend in (None, info.backend)]
    if fitting:
        return max(fitting, key=_promise)

    backend = backend or backend_named_in(choice or "")
    meant = BACKENDS[backend or DEFAULT_BACKEND]
    wanted = f"no {meant.title} {type.upper() + ' ' if type else ''}device"
    wanted += f" matches {choice!r}" if choice else " was found"
    present = ", ".join(f"{info.id} ({info.name}, {info.type})" for info in devices)
    helpful = BACKENDS.values() if backend is None and type == "gpu" else [meant]
    hint = " ".join(each.install_hint for each in helpful)
    raise NoDeviceError(f"{wanted}{f'; this machine has {present}' if present else ''}. {hint}")


def _devices_of(backend: Backend) -> list[DeviceInfo]:
    if find_spec(backend.bindings) is None or (backend.drivers and not any(map(_loads, backend.drivers))):
        return []
    try:
        module = backend.module()
    except ImportError as error:  # a broken installation must not hide the other backend
        warnings.warn(f"{backend.title} is left out, as it cannot be imported: {error}", stacklevel=2)
        return []
    return module.list_devices()


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _promise(info: DeviceInfo) -> tuple[bool, bool, bool, bool, int, str]:
    # The name breaks ties, so that the order in which drivers load does not matter.
    is_gpu = info.type == "gpu"
    is_discrete = is_gpu and not info.shares_host_memory
    is_native = BACKENDS[info.backend].is_native
    return is_gpu, is_discrete, is_native, info.type == "cpu", info.compute_units, info.name
