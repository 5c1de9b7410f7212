"""The folder that a dump is written to."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.trial import Trial
from tunewright_kernels.backends.dtypes import is_bfloat16

SUMMARY_NAME = "trial.json"


class Dump:
    """A folder that holds one trial. Its summary lists its files, and is right at every moment."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._summary: dict[str, Any] = {"files": []}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._remove_an_earlier_dump()
            self.note()
        except OSError as error:
            raise InputError(
                f"cannot write to {folder} ({error.strerror}); choose another", "--dump"
            ) from None

    def _remove_an_earlier_dump(self) -> None:
        """Its outputs would be taken for this trial's."""
        present = {str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if not path.is_dir()}
        earlier = set()
        with suppress(OSError, ValueError, KeyError, TypeError):
            earlier = {SUMMARY_NAME, *json.loads((self.folder / SUMMARY_NAME).read_bytes())["files"]}
        if others := sorted(present - earlier):
            raise InputError(f"{self.folder} holds `{others[0]}`; give a new or empty folder", "--dump")
        for name in present:
            (self.folder / name).unlink()

    def note(self, **facts: Any) -> None:
        self._summary |= facts
        (self.folder / SUMMARY_NAME).write_text(json.dumps(self._summary, indent=2, default=str) + "\n")

    def text(self, name: str, text: str) -> None:
        self._new_file(name).write_bytes(text.encode(errors="replace"))

    def arrays(self, folder: str, arrays: Mapping[str, Any]) -> None:
        for name, given in arrays.items():
            array = np.asarray(given)
            if is_bfloat16(array.dtype):  # NumPy's files lack it, and float32 holds it exactly
                array = array.astype(np.float32)
            if not array.dtype.hasobject:
                np.save(self._new_file(f"{folder}/{quote(name, safe='')}.npy"), array)

    def conclude(self, trial: Trial) -> None:
        if trial.log:
            self.text("log.txt", trial.log)
        self.note(status=trial.status.value, error=trial.error, metrics=trial.metrics)

    def _new_file(self, name: str) -> Path:
        self.note(files=list(dict.fromkeys([*self._summary["files"], name])))
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name
