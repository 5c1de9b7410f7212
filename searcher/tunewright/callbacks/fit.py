"""What all the callbacks do with one call of a framework's `fit` or `train`."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from tunewright.core.running import RunningTrial, current_trial
from tunewright_kernels.files import atomic_write

Writer = Callable[[Path], object]

# A trial is in here from its first fit on.
_latest_epochs: WeakKeyDictionary[RunningTrial, int] = WeakKeyDictionary()


def metric_name(data: str, metric: str) -> str:
    """One word, so that `require` can name it too."""
    return re.sub(r"\W", "_", f"{data}_{metric}")


def report(epoch: int, metrics: Mapping[str, Any]) -> None:
    """`epoch` is how many the framework has done. A later fit of the trial counts on from the earlier."""
    trial = current_trial()
    _latest_epochs[trial] = epoch = max(epoch, _latest_epochs.get(trial, 0) + 1)
    trial.report({**metrics, "epoch": epoch})


class Fit:
    """Has its checkpoint and its finished model. Save a checkpoint after its epoch is reported.

    Only a trial's first fit has a checkpoint, and only until it ends. A later fit, such as another fold,
    may depend on all that the script did before it.
    """

    def __init__(self, checkpoint_name: str, save: bool) -> None:
        trial = current_trial()
        self._folder = trial.dir if save else None
        self._checkpoint = trial.dir / checkpoint_name if save and trial not in _latest_epochs else None
        if save and not self._checkpoint:
            (trial.dir / checkpoint_name).unlink(missing_ok=True)  # of a fit that was broken off
        _latest_epochs.setdefault(trial, 0)

    def go_on(self, restore: Writer) -> None:
        """Calls `restore` with the checkpoint, if there is one."""
        if self._checkpoint and self._checkpoint.exists():
            print(f"Going on from {self._checkpoint.name}.", flush=True)
            restore(self._checkpoint)

    def save_checkpoint(self, write: Writer) -> None:
        if self._checkpoint:
            with atomic_write(self._checkpoint) as draft:
                write(draft)

    def save_model(self, name: str, write: Writer) -> None:
        if self._folder:
            with atomic_write(self._folder / name) as draft:
                write(draft)

    def finish(self, model_name: str, write: Writer) -> None:
        self.save_model(model_name, write)
        if self._checkpoint:
            self._checkpoint.unlink(missing_ok=True)
