"""The callback for Keras 3, on any of its backends."""

import json
from pathlib import Path
from typing import Any

import h5py
import keras

from tunewright.callbacks.fit import Fit, report
from tunewright.core.running import current_trial

_NOTES = "tunewright"


class KerasCallback(keras.callbacks.Callback):
    """Reports each epoch of `fit`. With `save`, it goes on from its checkpoint, and leaves `model.keras`."""

    def __init__(self, *, save: bool = True) -> None:
        super().__init__()
        current_trial()
        self._save = save

    def on_train_begin(self, logs: Any = None) -> None:
        self._metrics: dict[str, Any] = {}
        self._epochs = 0
        self._fit = Fit("checkpoint.weights.h5", self._save)
        self._fit.go_on(self._restore)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model._initial_epoch = None  # or the model's next fit would start there too

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        # With `validation_freq`, an epoch has the latest validation's metrics.
        self._metrics |= logs or {}
        self._epochs = epoch + 1
        report(self._epochs, self._metrics)
        # The script may read the history, so a checkpoint always leaves an epoch to run.
        if self._epochs < self.params["epochs"] and not self.model.stop_training:
            self._fit.save_checkpoint(self._write)

    def on_train_end(self, logs: Any = None) -> None:
        try:
            self._fit.finish("model.keras", self.model.save)
        except (NotImplementedError, TypeError):  # a model or a layer that cannot describe itself
            self._fit.finish("model.weights.h5", self.model.save_weights)

    def _write(self, path: Path) -> None:
        self.model.save_weights(path)
        notes = {"epochs": self._epochs, "build": self.model.get_build_config()}
        with h5py.File(path, "a") as file:
            file.attrs[_NOTES] = json.dumps(keras.saving.serialize_keras_object(notes))

    def _restore(self, path: Path) -> None:
        with h5py.File(path) as file:
            notes = keras.saving.deserialize_keras_object(json.loads(file.attrs[_NOTES]))
        model = self.model
        if not model.built:
            model.build_from_config(notes["build"])
        if model.optimizer and not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        model.load_weights(path)
        # As Keras's own BackupAndRestore tells `fit` where to start.
        model._initial_epoch = notes["epochs"]
