"""Keeps a user's processes on one machine from timing on the same device at once."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunewright.core.trainable import DeviceDescription, hardware_of


@contextmanager
def exclusive_use(device: DeviceDescription) -> Iterator[None]:
    """Waits for its turn. The system frees the lock of a process that dies."""
    name = hashlib.sha256(hardware_of(device).encode()).hexdigest()[:16]
    with Path(tempfile.gettempdir(), f"tunewright-{os.getuid()}-{name}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
