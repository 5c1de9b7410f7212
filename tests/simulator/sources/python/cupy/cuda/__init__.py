from . import driver, runtime
from .device import Device
from .function import Function, Module
from .memory import MemoryPointer, MemoryPool
from .stream import Event, Stream, get_current_stream, get_elapsed_time

__all__ = [
    "Device",
    "Event",
    "Function",
    "MemoryPointer",
    "MemoryPool",
    "Module",
    "Stream",
    "driver",
    "get_current_stream",
    "get_elapsed_time",
    "runtime",
]
