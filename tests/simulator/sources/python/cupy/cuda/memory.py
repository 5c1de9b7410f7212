import weakref
from functools import partial

from simulated_gpu import devices, streams
from simulated_gpu.errors import Failure, Status

from ._errors import raising
from .runtime import CUDARuntimeError
from .stream import Stream, get_current_stream


class OutOfMemoryError(MemoryError):
    pass


class MemoryPointer:
    ptr: int
    device_id: int


class MemoryPool:
    """Memory that is let go of ends as soon as its stream could give it to other work."""

    @raising(CUDARuntimeError)
    def malloc(self, size: int) -> MemoryPointer:
        device, stream = devices.current_device(), streams.stream_at(get_current_stream().ptr)
        pointer = MemoryPointer()
        try:
            pointer.ptr, pointer.device_id = _allocate(device, stream, size), device.index
        except Failure as failure:
            if failure.status != Status.OUT_OF_MEMORY:
                raise
            raise OutOfMemoryError(failure.detail) from None
        weakref.finalize(
            pointer, stream.when_idle, partial(device.memory.release, pointer.ptr)
        ).atexit = False
        return pointer

    def free_all_blocks(self, stream: Stream | None = None) -> None:
        """This pool keeps none."""


def _allocate(device: devices.Device, stream: streams.Stream, size: int) -> int:
    try:
        return device.memory.allocate(size)
    except Failure:  # a real pool would use again what queued work has yet to let go of
        stream.synchronize()
        return device.memory.allocate(size)
