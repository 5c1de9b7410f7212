"""What all trackers do: log each trial once, and never end a search."""

import hashlib
import importlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.trial import Trial, text_of
from tunewright.ledger import Ledger

# A server that is down can take minutes to fail. The next attempt waits this many times as long.
_PAUSE_FACTOR = 20


class TrackedRun:
    """A run, and which of its trials one tracker has. A file in the run's folder lists those."""

    def __init__(self, folder: Path, destination: str) -> None:
        with Ledger.open(folder) as ledger:
            metadata, trials = ledger.metadata(), ledger.trials(logs=False)
        self.name = metadata.name
        self.settings: dict[str, Any] = metadata.settings or {}
        # The same after a resume or a move, and different for each search.
        self.group = f"{self.name[:100]}-{short_hash(str(metadata.started_at))}"
        self._file = folder / f".tracked-{short_hash(f'{self.group} {destination}')}"
        self._logged = set(self._file.read_text().split() if self._file.exists() else ())
        self.waiting: dict[str, Trial] = {}
        self.add(trials)

    def key(self, trial: Trial) -> str:
        return f"{trial.number}-{trial.status}"

    def add(self, trials: Sequence[Trial]) -> None:
        self.waiting |= {self.key(each): each for each in trials if self.key(each) not in self._logged}

    def mark_logged(self, key: str) -> None:
        self._logged.add(key)
        del self.waiting[key]
        with self._file.open("a") as file:
            file.write(f"{key}\n")


class Tracker(ABC):
    """Pass one as `on_trial`. It also logs the run's earlier trials that it has not had."""

    def __init__(self, destination: str) -> None:
        self._destination = f"{type(self).__name__} {destination}"
        self._run: TrackedRun | None = None
        self._folder: Path | None = None
        self._next_attempt = 0.0
        self._is_failing = False

    def __call__(self, trial: Trial) -> None:
        # Trial 0 may belong to a new run in the same folder.
        if self._run and self._folder == trial.run_folder and trial.number:
            self._run.add([trial])
        else:
            self._run, self._folder = TrackedRun(trial.run_folder, self._destination), trial.run_folder
        if time.monotonic() >= self._next_attempt:
            self._log_waiting(self._run)

    def log_run(self, folder: str | Path) -> None:
        """Logs the trials of the run in `folder` that this tracker does not have yet."""
        self._run, self._folder = TrackedRun(Path(folder), self._destination), Path(folder)
        self._log_waiting(self._run)

    def _log_waiting(self, run: TrackedRun) -> None:
        for key, trial in list(run.waiting.items()):
            began = time.monotonic()
            try:
                self._log(trial, run)
                run.mark_logged(key)
            except Exception as error:
                self._next_attempt = began + (time.monotonic() - began) * _PAUSE_FACTOR
                if key in run.waiting:  # to the back, or one that is always refused would hold up the rest
                    run.waiting[key] = run.waiting.pop(key)
                self._warn(trial, error)
                return
            self._is_failing = False

    def _warn(self, trial: Trial, error: Exception) -> None:
        if not self._is_failing:
            logging.getLogger(__name__).warning(
                "warning: %s did not take trial %d (%s). The run has every trial, and the tracker "
                "gets what it lacks later, or on `resume`.",
                *(type(self).__name__, trial.number, text_of(error)[:300]),
            )
        self._is_failing = True

    @abstractmethod
    def _log(self, trial: Trial, run: TrackedRun) -> None: ...


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def require(package: str) -> ModuleType:
    try:
        module = importlib.import_module(package)
    except ImportError as error:
        cause = str(error)
    else:
        if getattr(module, "__file__", None):
            return module
        cause = "only a folder has that name"  # as W&B leaves one
    raise InputError(f"needs the package `{package}` ({cause}); use `pip install {package}`", "trackers")
