"""Finds the result for a shape: one that was kept, another process's, or that of a search of its own."""

import functools
import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ... import templates
from ...backends.device import DeviceInfo
from .store import Result, Slot

# A process that began at the same moment needs this long to write its result after the time is up.
_GRACE_SECONDS = 0.5


class Answer(NamedTuple):
    params: Mapping[str, Any] | None
    reason: str


class Tuner:
    def __init__(self, seconds: float, folder: Path) -> None:
        self._seconds, self._folder = seconds, folder
        self._answers: dict[Path, Answer] = {}

    def answer(
        self,
        device: DeviceInfo,
        operation: str,
        dtype: str,
        sizes: Mapping[str, int],
        hints: Sequence[Mapping[str, Any]],
    ) -> Answer:
        """Shapes whose sizes round up to the same powers of two share one."""
        rounded = {name: 1 << (size - 1).bit_length() for name, size in sizes.items()}
        key = [device.kind, device.driver, operation, dtype, rounded, _templates_digest()]
        slot = Slot(self._folder, f"{operation}-{dtype}", key)
        if slot.path not in self._answers:
            order = {"operation": operation, "dtype": dtype, "sizes": dict(sizes), "hints": list(hints)}
            order |= {"device": device.id, "kind": device.kind}
            self._answers[slot.path] = self._find(slot, order)
        return self._answers[slot.path]

    def _find(self, slot: Slot, order: dict[str, Any]) -> Answer:
        deadline = time.monotonic() + self._seconds
        failure = "another process was still tuning it"
        if not self._suffices(kept := slot.read()):
            with slot.turn(deadline + _GRACE_SECONDS) as has_turn:
                if not self._suffices(kept := slot.read()) and has_turn:
                    hints = [kept.params, *order["hints"]] if kept else order["hints"]
                    found = self._search(order | {"hints": hints}, deadline - time.monotonic())
                    if isinstance(found, str):
                        failure = found
                    elif not kept or found.tried >= kept.tried:
                        return Answer(found.params, f"{_described(found)}, {_keep(slot, found)}")
                    else:
                        _keep(slot, Result(kept.params, kept.tried, found.seconds))
        if kept:
            return Answer(kept.params, f"{_described(kept)}, read from {slot.path}")
        return Answer(None, f"tuning on first use gave nothing: {failure}")

    def _suffices(self, kept: Result | None) -> bool:
        """One that had far less time is tuned again, as after a wait for a process that was killed."""
        return kept is not None and kept.seconds >= self._seconds / 2

    def _search(self, order: dict[str, Any], seconds: float) -> Result | str:
        """Its result, or why it has none. A process can be ended on time, and crashes alone."""
        too_short = f"no configuration was compiled, checked and timed within {self._seconds:g} s"
        if seconds <= 0:
            return too_short
        command = [sys.executable, "-P", "-m", f"{__package__}.climb", json.dumps(order)]
        paths = os.pathsep.join(path for path in sys.path if path)
        # The search ends when this pipe closes, also if this process is killed.
        lifeline = os.pipe()
        try:
            ended = subprocess.run(
                command,
                stdin=lifeline[0],
                capture_output=True,
                timeout=seconds,
                env=os.environ | {"PYTHONPATH": paths},
                check=False,
            )
        except subprocess.TimeoutExpired as expired:
            output, failure = expired.stdout or b"", too_short
        except OSError as error:
            return f"its process did not start ({error})"
        else:
            output, errors = ended.stdout, ended.stderr.decode(errors="replace").strip()
            failure = "no configuration gave the right result"
            if ended.returncode:
                failure = errors.rpartition("\n")[2] or f"its process ended with status {ended.returncode}"
        finally:
            for end in lifeline:
                os.close(end)
        # The last line may be cut short.
        reports = [line for line in output.split(b"\n")[:-1] if line.startswith(b'{"params"')]
        return Result(**json.loads(reports[-1]), seconds=round(seconds, 2)) if reports else failure


def _keep(slot: Slot, result: Result) -> str:
    try:
        slot.write(result)
    except OSError as error:
        return f"not kept, as {slot.path.parent} cannot be written ({error.strerror})"
    return f"kept in {slot.path}"


def _described(result: Result) -> str:
    return f"tuned on first use: the fastest right one of {result.tried} tried within {result.seconds:.3g} s"


@functools.cache
def _templates_digest() -> str:
    """What another release's kernels were checked to do says nothing about these."""
    files = sorted(Path(templates.__file__).parent.rglob("*"))
    contents = (path.read_bytes() for path in files if path.suffix in (".py", ".cl", ".cu"))
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]
