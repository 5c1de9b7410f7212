"""The devices that this process sees, and each thread's current context."""

import ctypes
import functools
import os
import threading

from .errors import Failure, Status
from .libraries import libcuda
from .memory import Memory

# An H100's, but for the name, the memory and the cache. Their names are CUDA's.
PROPERTIES = {
    "name": b"Simulated GPU",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 132,
    "warpSize": 32,
    "maxThreadsPerBlock": 1024,
    "maxThreadsDim": (1024, 1024, 64),
    "maxGridSize": (2**31 - 1, 65535, 65535),
    "regsPerBlock": 65536,
    "sharedMemPerBlock": 48 * 1024,
    "sharedMemPerBlockOptin": 227 * 1024,
    "totalGlobalMem": 4 * 2**30,
    "l2CacheSize": 64 * 1024,
    "integrated": 0,
}
CLOCK_KHZ, MEMORY_CLOCK_KHZ = 1_755_000, 2_619_000


class Device:
    def __init__(self, index: int) -> None:
        self.index, self.context = index, 0
        self.memory = Memory(PROPERTIES["totalGlobalMem"])
        self.fault: Failure | None = None
        self.busy_seconds = 0.0

    def check(self) -> None:
        if self.fault:
            raise Failure(self.fault.status, self.fault.detail)


class _Thread(threading.local):
    device: Device | None = None


_thread = _Thread()


@functools.cache
def _initialise() -> tuple[int, list[Device]]:
    if status := libcuda.cuInit(0):
        raise Failure(status, f"CUDA_VISIBLE_DEVICES is {os.environ.get('CUDA_VISIBLE_DEVICES')!r}")
    count = ctypes.c_int()
    libcuda.cuDeviceGetCount(ctypes.byref(count))
    return os.getpid(), [Device(index) for index in range(count.value)]


def visible_devices() -> list[Device]:
    process, devices = _initialise()
    if process != os.getpid():
        raise Failure(Status.NOT_INITIALIZED, "CUDA cannot be used after a fork")
    return devices


def device_at(index: int) -> Device:
    if not 0 <= index < len(visible_devices()):
        raise Failure(Status.INVALID_DEVICE, f"there is no device {index}")
    return visible_devices()[index]


def selected_device() -> Device | None:
    """The one whose context is this thread's current one."""
    return _thread.device


def select(device: Device | None) -> None:
    if device:
        device.context = id(device)
    _thread.device = device


def current_device() -> Device:
    """For a call that needs a context. A thread that has none makes the first device's, as in CUDA."""
    first = device_at(0)
    select(_thread.device or first)
    _thread.device.check()
    return _thread.device


def devices_with_context() -> list[int]:
    return [device.index for device in visible_devices() if device.context]


def reset_faults() -> None:
    """Makes the devices usable again, which on real ones takes a new process."""
    for device in visible_devices():
        device.fault = None
