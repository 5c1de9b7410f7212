"""Tuned kernels for production code: each call runs the profile that suits its shape."""

import os

from .device import Device
from .discovery import open_device
from .operations.custom import CustomOperations
from .operations.gemm import GemmOperations
from .operations.streaming import StreamingOperations
from .profiles import ProfileSet


class Library(GemmOperations, StreamingOperations, CustomOperations):
    """Runs kernels on one device. Threads may share it."""

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | Device | None = None) -> "Library":
        """Read a profiles file. `device` is an id or part of a name; by default a GPU, else the CPU."""
        profiles = ProfileSet.load(path)
        return cls(profiles, device if isinstance(device, Device) else open_device(device))
