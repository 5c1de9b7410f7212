"""Streams and events. Work runs as late as CUDA allows: when something waits for it, and no sooner."""

import itertools
import threading
import time
import weakref
from collections.abc import Callable, Iterable

from .devices import Device, current_device
from .errors import Failure, Status

LEGACY, PER_THREAD = 1, 2
# A program that keeps asking whether work is done is waiting for it.
_POLLS_THAT_WAIT = 20

_lock = threading.RLock()
_handles = itertools.count(0x1000, 0x10)
_by_handle: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


def register(item: object) -> int:
    handle = next(_handles)
    _by_handle[handle] = item
    return handle


def look_up(handle: int, kind: type):
    if not isinstance(item := _by_handle.get(handle), kind):
        raise Failure(Status.INVALID_HANDLE, f"{handle:#x} is no {kind.__name__.lower()}")
    return item


class Command:
    def __init__(
        self, device: Device, action: Callable[[], object] | None, needs: Iterable["Command"]
    ) -> None:
        self.device, self.action, self.needs = device, action, list(needs)
        self.is_done, self.polls, self.ended_at = False, 0, 0.0
        self.afterwards: list[Callable[[], object]] = []

    def wait(self) -> None:
        with _lock:
            stack = [self]
            while stack:
                if unfinished := [need for need in stack[-1].needs if not need.is_done]:
                    stack.append(unfinished[0])
                elif not (command := stack.pop()).is_done:
                    command._run()
        self.device.check()

    def poll(self) -> bool:
        self.polls += 1
        if self.polls >= _POLLS_THAT_WAIT:
            self.wait()
        self.device.check()
        return self.is_done

    def _run(self) -> None:
        if self.action and not self.device.fault:
            started = time.thread_time()
            try:
                self.action()
            except Failure as fault:
                self.device.fault = fault.with_traceback(None)
            self.device.busy_seconds += time.thread_time() - started
        self.is_done, self.action, self.needs, self.ended_at = True, None, [], self.device.busy_seconds
        while self.afterwards:
            self.afterwards.pop()()


class Stream:
    """A blocking stream and the default stream wait for each other's earlier work."""

    def __init__(self, device: Device, *, is_blocking: bool) -> None:
        self.device, self.is_blocking, self.handle = device, is_blocking, register(self)

    def enqueue(self, action: Callable[[], object] | None = None, after: Iterable[Command] = ()) -> Command:
        if current_device() is not self.device:
            raise Failure(Status.INVALID_HANDLE, "the stream belongs to another device")
        with _lock:
            command = Command(self.device, action, [*after, *self._unfinished()])
            _latest[self.handle] = command, self.is_blocking
            return command

    def synchronize(self) -> None:
        Command(self.device, None, self._unfinished()).wait()

    def when_idle(self, action: Callable[[], object]) -> None:
        """Does something as soon as what is queued so far has run."""
        _after_all(self._unfinished(), action)

    def _unfinished(self) -> list[Command]:
        """What the next command has to wait for."""
        default = _defaults.get(self.device)
        return [
            command
            for handle, command, is_blocking in _unfinished_on(self.device)
            if handle == self.handle
            or (is_blocking and self is default)
            or (self.is_blocking and default and handle == default.handle)
        ]


_defaults: dict[Device, Stream] = {}
_per_thread: dict[tuple[Device, threading.Thread], Stream] = {}
# By handle, each stream's last command and whether the stream blocks. Work outlives its stream.
_latest: dict[int, tuple[Command, bool]] = {}


def _unfinished_on(device: Device) -> list[tuple[int, Command, bool]]:
    return [
        (handle, command, is_blocking)
        for handle, (command, is_blocking) in _latest.copy().items()
        if command.device is device and not command.is_done
    ]


def _after_all(commands: list[Command], action: Callable[[], object]) -> None:
    if unfinished := [command for command in commands if not command.is_done]:
        unfinished[0].afterwards.append(lambda: _after_all(unfinished, action))
    else:
        action()


def stream_at(handle: int) -> Stream:
    if handle > PER_THREAD:
        return look_up(handle, Stream)
    device = current_device()
    known, key = (
        (_per_thread, (device, threading.current_thread())) if handle == PER_THREAD else (_defaults, device)
    )
    return known.get(key) or known.setdefault(key, Stream(device, is_blocking=True))


def synchronize_device(device: Device) -> None:
    Command(device, None, [command for _, command, _ in _unfinished_on(device)]).wait()


class Event:
    def __init__(self, *, is_timed: bool) -> None:
        self.device, self.is_timed, self.handle = current_device(), is_timed, register(self)
        self.mark: Command | None = None

    def record(self, stream: Stream) -> None:
        if stream.device is not self.device:
            raise Failure(Status.INVALID_HANDLE, "the event and the stream belong to different devices")
        self.mark = stream.enqueue()

    def hold_back(self, stream: Stream) -> None:
        """The one use of an event that CUDA allows on another device."""
        stream.enqueue(after=[self.mark] if self.mark else [])

    def seconds_since(self, start: "Event") -> float:
        """The CPU time that the device's commands took in between."""
        if self.device is not start.device or not all(
            event.is_timed and event.mark for event in (start, self)
        ):
            raise Failure(Status.INVALID_HANDLE, "both events must be timed, recorded, and of one device")
        if not (start.mark.poll() and self.mark.poll()):
            raise Failure(Status.NOT_READY, "nothing has waited for the events")
        return self.mark.ended_at - start.mark.ended_at
