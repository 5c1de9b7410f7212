import ctypes
from typing import Any

from simulated_gpu import devices, memory, streams
from simulated_gpu.errors import Status
from simulated_gpu.libraries import libcuda

from ._errors import StatusError, raising

memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice, memcpyDefault = 1, 2, 3, 4
hostAllocDefault, hostAllocMapped = 0, 2
cudaDevAttrClockRate, cudaDevAttrMemoryClockRate = 13, 36
_ATTRIBUTES = {cudaDevAttrClockRate: devices.CLOCK_KHZ, cudaDevAttrMemoryClockRate: devices.MEMORY_CLOCK_KHZ}
# By whether the target and the source are on the device.
_KINDS = {
    (True, False): memcpyHostToDevice,
    (False, True): memcpyDeviceToHost,
    (True, True): memcpyDeviceToDevice,
}


class CUDARuntimeError(StatusError):
    pass


def driverGetVersion() -> int:
    version = ctypes.c_int()
    libcuda.cuDriverGetVersion(ctypes.byref(version))
    return version.value


@raising(CUDARuntimeError)
def getDeviceCount() -> int:
    return len(devices.visible_devices())


@raising(CUDARuntimeError)
def getDeviceProperties(device: int) -> dict[str, Any]:
    devices.device_at(device)
    return dict(devices.PROPERTIES)


@raising(CUDARuntimeError)
def deviceGetAttribute(attrib: int, device: int) -> int:
    devices.device_at(device)
    if attrib not in _ATTRIBUTES:
        raise NotImplementedError(f"the simulated GPU has no device attribute {attrib}")
    return _ATTRIBUTES[attrib]


@raising(CUDARuntimeError)
def getDevice() -> int:
    return (devices.selected_device() or devices.device_at(0)).index


@raising(CUDARuntimeError)
def setDevice(device: int) -> None:
    devices.select(devices.device_at(device))


@raising(CUDARuntimeError)
def deviceSynchronize() -> None:
    streams.synchronize_device(devices.current_device())


@raising(CUDARuntimeError)
def hostAlloc(size: int, flags: int) -> int:
    devices.current_device()
    return memory.pin(size)


def freeHost(ptr: int) -> None:
    if memory.pinned.pop(ptr, None) is None:
        raise CUDARuntimeError(Status.INVALID_VALUE, f"{ptr:#x} did not come from hostAlloc")


@raising(CUDARuntimeError)
def memcpy(dst: int, src: int, size: int, kind: int) -> None:
    memcpyAsync(dst, src, size, kind, 0)
    if kind != memcpyDeviceToDevice:
        streams.stream_at(0).synchronize()


@raising(CUDARuntimeError)
def memcpyAsync(dst: int, src: int, size: int, kind: int, stream: int) -> None:
    """Pageable memory is read at once, and a copy to it waits."""
    on_device, queue = (
        (memory.is_device_address(dst), memory.is_device_address(src)),
        streams.stream_at(stream),
    )
    if not size:
        return
    if kind not in (_KINDS.get(on_device), memcpyDefault):
        raise CUDARuntimeError(
            Status.INVALID_VALUE, f"a copy of kind {kind} cannot go from {src:#x} to {dst:#x}"
        )

    def view(address: int, status: Status = Status.ILLEGAL_ADDRESS) -> Any:
        if memory.is_device_address(address):
            return queue.device.memory.view(address, size, status)
        return memory.host_view(address, size)

    view(dst, Status.INVALID_VALUE)
    source = view(src, Status.INVALID_VALUE)
    snapshot = None if on_device[1] or memory.is_pinned(src) else source.copy()

    def copy() -> None:
        view(dst)[:] = view(src) if snapshot is None else snapshot

    command = queue.enqueue(copy)
    if not on_device[0] and not memory.is_pinned(dst):
        command.wait()


@raising(CUDARuntimeError)
def memsetAsync(ptr: int, value: int, size: int, stream: int) -> None:
    queue = streams.stream_at(stream)
    queue.device.memory.view(ptr, size, Status.INVALID_VALUE)
    queue.enqueue(lambda: queue.device.memory.view(ptr, size).fill(value % 256))


@raising(CUDARuntimeError)
def streamSynchronize(stream: int) -> None:
    streams.stream_at(stream).synchronize()


@raising(CUDARuntimeError)
def streamWaitEvent(stream: int, event: int, flags: int = 0) -> None:
    streams.look_up(event, streams.Event).hold_back(streams.stream_at(stream))
