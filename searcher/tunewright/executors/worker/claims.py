"""Lets the runs on one machine see which of them time kernels on the same hardware.

Each keeps a locked file that names it. Nobody waits for a lock, and that of a killed run is freed.
"""

import fcntl
import hashlib
import os
import socket
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

_MAX_NAME_BYTES = 1_000


def run_name(folder: Path) -> str:
    """For the run that this process drives."""
    return f"{folder.absolute()} (process {os.getpid()} on {socket.gethostname()})"


def sharing_warning(device: str, rivals: Sequence[str]) -> str:
    return (
        f"Warning: {device} is also being timed by {' and '.join(rivals)}. "
        "The runs disturb each other's timings, so either may pick a slower kernel; run one at a time."
    )


class Claim:
    """Says until `close` that `run` times kernels on `hardware`. `rivals` are the other runs that do."""

    def __init__(self, hardware: str, run: str) -> None:
        self.rivals: list[str] = []
        self._held = ExitStack()
        prefix = f"tunewright-timing-{hashlib.sha256(hardware.encode()).hexdigest()[:16]}-"
        name = run.encode(errors="replace")[:_MAX_NAME_BYTES]
        # A full or read-only folder costs only the warning.
        with suppress(OSError):
            folder = Path(tempfile.gettempdir())
            # Claiming before looking, of two runs that start together at least one sees the other.
            with suppress(OSError):
                self._publish(folder / f"{prefix}{uuid.uuid4().hex}", name)
            others = {_holder(path) for path in folder.glob(f"{prefix}*")} - {b"", name}
            self.rivals = sorted(map(_printable, others))

    def close(self) -> None:
        with suppress(OSError):
            self._held.close()

    def _publish(self, path: Path, name: bytes) -> None:
        # Under its real name, a file that is not locked yet would be taken for a dead run's.
        draft = path.with_name(f".{path.name}")
        file = self._held.enter_context(draft.open("xb", buffering=0))
        self._held.callback(draft.unlink, missing_ok=True)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        file.write(name)
        draft.chmod(0o644)  # other users share the device too
        draft.rename(path)
        self._held.callback(path.unlink)


def _holder(path: Path) -> bytes:
    """Empty if its run has died, whose file is then removed."""
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW  # anybody may have put a pipe or a link there
    with suppress(OSError), os.fdopen(os.open(path, flags), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read(_MAX_NAME_BYTES) or b""
        path.unlink()
    return b""


def _printable(name: bytes) -> str:
    return "".join(each if each.isprintable() else " " for each in name.decode(errors="replace"))
