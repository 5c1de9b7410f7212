"""The state of unfinished and finished trainings, in a folder of bounded size on the worker."""

import json
import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.trial import Metrics
from tunewright_kernels.files import atomic_write
from tunewright_trainables.data.cache import cache_folder

MAX_BYTES = 2**30


@dataclass
class Progress:
    history: list[Metrics]
    # Each fold's arrays.
    states: list[Sequence[Any]]
    rng_state: Any
    finished: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """One that is damaged, or cannot be written, only costs the time to train again."""

    key: str

    def load(self) -> Progress | None:
        try:
            path = self._path()
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                record = json.loads(archive["record"].tobytes())
                # NumPy's format does not name bfloat16.
                states: list[Sequence[Any]] = [
                    [archive[f"{fold}_{index}"].view(dtype) for index, dtype in enumerate(dtypes)]
                    for fold, dtypes in enumerate(record.pop("dtypes"))
                ]
            os.utime(path)
            return Progress(states=states, **record)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def save(self, progress: Progress) -> None:
        states = [list(map(np.asarray, state)) for state in progress.states]
        record = {
            "history": progress.history,
            "rng_state": progress.rng_state,
            "finished": progress.finished,
            "dtypes": [[array.dtype.name for array in state] for state in states],
        }
        arrays: dict[str, Any] = {
            f"{fold}_{index}": array for fold, state in enumerate(states) for index, array in enumerate(state)
        }
        arrays["record"] = np.frombuffer(json.dumps(record, default=float).encode(), np.uint8)
        if sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
            return
        with suppress(OSError):
            path = self._path()
            with atomic_write(path) as draft:
                np.savez(draft, **arrays)
            _drop_least_recently_used(path.parent)

    def _path(self) -> Path:
        return cache_folder("checkpoints") / f"{self.key}.npz"


def _drop_least_recently_used(folder: Path) -> None:
    files = []
    for path in folder.rglob("*.npz"):  # also what a killed worker was writing
        # Another worker may be dropping files too.
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
