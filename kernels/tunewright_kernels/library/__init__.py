"""Tuned kernels for production code: each call runs the profile that suits its shape."""

import os
from typing import Any

from ..backends.device import Device
from ..backends.discovery import open_device, open_queue, open_stream
from ..profiles import ProfileSet
from .custom import CustomOperations
from .gemm import GemmOperations
from .streaming import StreamingOperations


class Library(GemmOperations, StreamingOperations, CustomOperations):
    """Runs kernels on one device. Threads may share it."""

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: str | Device | None = None,
        *,
        queue: Any = None,
        stream: Any = None,
    ) -> "Library":
        """Read a profiles file. `device` is an id or part of a name; by default a GPU, else the CPU.

        With your PyOpenCL `queue` or your CUDA `stream`, it works there, in order with your own commands.
        """
        if sum([isinstance(device, Device), queue is not None, stream is not None]) > 1:
            raise ValueError("give only one of `queue`, `stream` and an opened device")
        profiles = ProfileSet.load(path)
        if isinstance(device, Device):
            return cls(profiles, device)
        if queue is not None:
            return cls(profiles, open_queue(queue, device))
        return cls(profiles, open_device(device) if stream is None else open_stream(stream, device))
