"""The callback for Lightning, under either of its package names."""

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

from tunewright.callbacks.fit import Fit, report
from tunewright.core.running import current_trial

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


class LightningCallback:
    """Reports what was logged in each epoch of `fit`.

    With `save`, it goes on from its checkpoint, and leaves `model.ckpt`.
    """

    def __new__(cls, *_: Any, **__: Any) -> Any:
        current_trial()
        own: type = cls
        return object.__new__(_derived(own, "Callback", _imported_packages()))

    def __init__(self, *, save: bool = True) -> None:
        self._save = save

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        def restore(path: Path) -> None:
            # `fit` has taken its `ckpt_path` by now. It restores whatever this has loaded.
            trainer._checkpoint_connector.resume_start(path, weights_only=False)

        if stage == "fit":
            fit = Fit("checkpoint.ckpt", self._save)
            fit.go_on(restore)
            trainer.callbacks.append(_derived(_Reporter, "Checkpoint", _imported_packages())(fit))

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        trainer.callbacks = [each for each in trainer.callbacks if not isinstance(each, _Reporter)]


class _Reporter:
    """As a `Checkpoint`, it is called after the module has logged all of an epoch.

    It joins late, since a trainer that is given one leaves out its own `ModelCheckpoint`.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """It follows the epoch's validation, and the sanity check does not call it."""
        report(epochs := trainer.current_epoch + 1, trainer.callback_metrics)
        is_last = epochs == trainer.max_epochs or trainer.global_step == trainer.max_steps
        # The script may read the metrics, so a checkpoint always leaves an epoch to run.
        if not (is_last or trainer.should_stop):
            self._fit.save_checkpoint(functools.partial(trainer.save_checkpoint, weights_only=False))

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._fit.finish("model.ckpt", functools.partial(trainer.save_checkpoint, weights_only=True))


def _imported_packages() -> tuple[str, ...]:
    return tuple(name for name in _PACKAGES if name in sys.modules) or _PACKAGES[:1]


@functools.cache
def _derived(cls: type, base: str, packages: tuple[str, ...]) -> type:
    """Each package takes only callbacks of its own classes, so the script's imports decide the bases."""
    bases = [getattr(importlib.import_module(f"{name}.callbacks"), base) for name in packages]
    lacking = [each for each in bases if not issubclass(cls, each)]
    return type(cls.__name__, (cls, *lacking), {}) if lacking else cls
