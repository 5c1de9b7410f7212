"""Tuned kernels for production code: each call runs the profile that suits its shape."""

import os
from typing import Any

from ..backends.device import Device
from ..backends.discovery import open_device, open_queue, open_stream
from ..profiles import ProfileSet
from .choices import is_launched_by_python, kinds_named
from .first_use.operations import FirstUseTuning
from .gemm import GemmOperations
from .streaming import StreamingOperations


class Library(GemmOperations, StreamingOperations, FirstUseTuning):
    """Runs kernels on one device. Threads may share it."""

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None,
        device: str | Device | None = None,
        *,
        queue: Any = None,
        stream: Any = None,
        tune_seconds: float | None = None,
        tune_cache: str | os.PathLike[str] | None = None,
    ) -> "Library":
        """Read a profiles file. `device` is an id or part of a name; by default a GPU, else the CPU.

        With your PyOpenCL `queue` or your CUDA `stream`, it works there, in order with your own commands.
        A file with kernels of your own needs no driver until something is run.
        With `tune_seconds`, a built-in kernel that the file has no profile for is tuned on first use for
        that long, and the result is kept in the folder `tune_cache`. `path` may then be None.
        """
        if sum([isinstance(device, Device), queue is not None, stream is not None]) > 1:
            raise ValueError("give only one of `queue`, `stream` and an opened device")
        if path is None and tune_seconds is None:
            raise ValueError("give the path of a profiles file, or `tune_seconds` to tune on first use")
        library = cls._opened_for(
            ProfileSet() if path is None else ProfileSet.load(path), device, queue, stream
        )
        library._tune_on_first_use(tune_seconds, tune_cache)
        return library

    @classmethod
    def _opened_for(
        cls, profiles: ProfileSet, device: str | Device | None, queue: Any, stream: Any
    ) -> "Library":
        if isinstance(device, Device):
            return cls(profiles, device)
        if queue is not None:
            return cls(profiles, open_queue(queue, device))
        if stream is not None:
            return cls(profiles, open_stream(stream, device))
        own = [entry for entry in profiles.entries if entry.kernel]
        if own and (device is None or kinds_named(device, own) or any(map(is_launched_by_python, own))):
            return cls(profiles, device)
        return cls(profiles, open_device(device))
