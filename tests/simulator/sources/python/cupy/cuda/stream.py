import threading
from collections import defaultdict
from typing import Any, ClassVar

from simulated_gpu import devices, streams

from . import runtime
from ._errors import raising
from .runtime import CUDARuntimeError


class _Entered(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int, list[Stream]] = defaultdict(lambda: [Stream.null])


_entered = _Entered()


def get_current_stream(device_id: int = -1) -> "Stream":
    return _entered.by_device[runtime.getDevice() if device_id == -1 else device_id][-1]


class Event:
    @raising(CUDARuntimeError)
    def __init__(self, block: bool = False, disable_timing: bool = False) -> None:
        self._event = streams.Event(is_timed=not disable_timing)
        self.ptr = self._event.handle

    @property
    @raising(CUDARuntimeError)
    def done(self) -> bool:
        return self._event.mark is None or self._event.mark.poll()

    @raising(CUDARuntimeError)
    def record(self, stream: "Stream | None" = None) -> None:
        self._event.record(streams.stream_at((stream or get_current_stream()).ptr))

    @raising(CUDARuntimeError)
    def synchronize(self) -> None:
        if self._event.mark:
            self._event.mark.wait()


@raising(CUDARuntimeError)
def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    return 1000 * end_event._event.seconds_since(start_event._event)


class Stream:
    null: ClassVar["Stream"]
    ptr: int
    device_id: int

    @raising(CUDARuntimeError)
    def __init__(self, null: bool = False, non_blocking: bool = False, ptds: bool = False) -> None:
        self.ptr, self.device_id = streams.PER_THREAD if ptds else 0, -1
        if not null and not ptds:
            self._owner = streams.Stream(devices.current_device(), is_blocking=not non_blocking)
            self.ptr, self.device_id = self._owner.handle, self._owner.device.index

    @classmethod
    def from_external(cls, obj: Any) -> "Stream":
        if not hasattr(obj, "__cuda_stream__"):
            raise TypeError(f"{type(obj).__name__} does not have __cuda_stream__")
        stream = cls(null=True)
        (_, stream.ptr), stream._owner = obj.__cuda_stream__(), obj
        return stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __enter__(self) -> "Stream":
        if self.device_id not in (-1, runtime.getDevice()):
            raise RuntimeError(f"this stream is of device {self.device_id}, which is not the current one")
        _entered.by_device[runtime.getDevice()].append(self)
        return self

    def __exit__(self, *args: object) -> None:
        _entered.by_device[runtime.getDevice()].pop()

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        runtime.streamSynchronize(self.ptr)

    def record(self, event: Event | None = None) -> Event:
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        runtime.streamWaitEvent(self.ptr, event.ptr)


Stream.null = Stream(null=True)
