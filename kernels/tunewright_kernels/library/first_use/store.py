"""The results of tuning on first use: a small file for each, which processes share."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...files import atomic_write

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Result:
    params: dict[str, Any]
    tried: int
    seconds: float
    """The time that its search was allowed."""


class Slot:
    """The place of one result."""

    def __init__(self, folder: Path, name: str, key: object) -> None:
        self._key = key
        self.path = folder / f"{name}-{_digest(key)[:24]}.json"

    def read(self) -> Result | None:
        """None also for a damaged file, which the next result replaces."""
        with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
            stored = json.loads(self.path.read_bytes())
            if stored["digest"] == _digest([self._key, stored["result"]]):
                return Result(**stored["result"])
        return None

    def write(self, result: Result) -> None:
        """Raises OSError."""
        fields = asdict(result)
        with atomic_write(self.path) as draft:
            draft.write_text(
                json.dumps({"for": self._key, "result": fields, "digest": _digest([self._key, fields])})
            )

    @contextmanager
    def turn(self, deadline: float) -> Iterator[bool]:
        """Whether this process may tune. A dead process holds no lock, and a read-only folder has none."""
        with ExitStack() as stack:
            has_turn = True
            with suppress(OSError):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context(self.path.with_suffix(".lock").open("a"))
                has_turn = _acquire(lock.fileno(), deadline)
            yield has_turn


def _acquire(descriptor: int, deadline: float) -> bool:
    import fcntl  # here, so that `Library` loads on a system without it

    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
