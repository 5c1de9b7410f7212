"""The `progressive` trainable on a worker: its two tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tunewright.core.errors import InputError
from tunewright.core.trial import Metrics, Params, Status, TrialFailure
from tunewright.core.validation import validate
from tunewright_trainables.data.folds import Fold, fit_scaling
from tunewright_trainables.data.labelled import LabelledData
from tunewright_trainables.models.classifier_network import (
    Classification,
    ClassifierEvaluator,
    build_network,
    scaled_input,
)
from tunewright_trainables.models.dense import Task
from tunewright_trainables.models.evaluator import ModelEvaluator
from tunewright_trainables.models.progressive.learner import ProgressiveLearner
from tunewright_trainables.models.progressive.options import Hyperparameters, Schedule
from tunewright_trainables.models.training import fit


class _Scheduled(ModelEvaluator[Any]):
    def options(self, params: Params) -> Schedule:
        try:
            return validate(Hyperparameters, self._base | params).schedule()
        except InputError as error:
            raise TrialFailure(Status.INVALID, str(error)) from None


class ProgressiveClassifier(_Scheduled, ClassifierEvaluator):
    def __init__(
        self, base: dict[str, Any], data: LabelledData, folds: Sequence[Fold], identity: str | None
    ) -> None:
        super().__init__(base, data, folds, identity)
        self._baseline_loss = float(np.mean([_class_share_loss(data, fold) for fold in folds]))

    def constant_metrics(self) -> Metrics:
        return super().constant_metrics() | {"baseline_loss": self._baseline_loss}

    def _learner(self, options: Schedule, task: Task) -> ProgressiveLearner:  # type: ignore[override]
        sizes = self.data.features.shape[1], len(self.data.classes)
        return ProgressiveLearner(lambda: build_network(options, *sizes), task, options)


class Reconstruction(Classification):
    """The scaled features are their own targets."""

    metrics = ("loss",)  # type: ignore[assignment]

    def __init__(self, features: NDArray[np.float32], folds: Sequence[Fold]) -> None:
        super().__init__(LabelledData(features, np.zeros(len(features), np.int32), []), folds)

    def batch(self, rows: tf.Tensor, fold_index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features, _ = super().batch(rows, fold_index)
        return features, features

    def scores(self, targets: tf.Tensor, outputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"loss": tf.reduce_mean(tf.square(outputs - tf.cast(targets, outputs.dtype)), axis=1)}


class ProgressiveAutoencoder(_Scheduled):
    def __init__(
        self, base: dict[str, Any], features: NDArray[np.float32], folds: Sequence[Fold], identity: str | None
    ) -> None:
        super().__init__(Schedule, base, len(folds), identity)
        self._features = features
        self._task = Reconstruction(features, folds)
        # Scaled, the training rows' mean is 0.
        scaled = (self._task.batch(fold.held_out, index)[0] for index, fold in enumerate(folds))
        self._baseline_loss = float(np.mean([np.mean(np.square(rows)) for rows in scaled]))

    def learner(self, options: Schedule) -> ProgressiveLearner:
        return self._learner(options, self._task)

    def constant_metrics(self) -> Metrics:
        return {"baseline_loss": self._baseline_loss}

    def write_model(self, params: Params, seed: int, path: Path) -> None:
        options = self.options(params)
        task, checkpoint = self._task, self.checkpoint(options, seed)
        if self.fold_count > 1:
            everything = Fold(np.arange(len(self._features)), np.arange(0))
            task, checkpoint = Reconstruction(self._features, [everything]), None
        mean, deviation = fit_scaling(self._features, task.folds[0])
        layers = [
            *scaled_input(mean, deviation),
            fit(lambda: self._learner(options, task), options, seed, checkpoint).trained_model(),
            keras.layers.Rescaling(deviation.tolist(), mean.tolist(), name="rebuilt"),
        ]
        keras.Sequential(layers, name="autoencoder").save(path)

    def _learner(self, options: Schedule, task: Task) -> ProgressiveLearner:
        encoder, width = options.hidden_layers, self._features.shape[1]
        mirrored = options.model_copy(update={"hidden_layers": [*encoder, *encoder[-2::-1]]})
        return ProgressiveLearner(lambda: build_network(mirrored, width, width), task, options)


def _class_share_loss(data: LabelledData, fold: Fold) -> float:
    shares = np.bincount(data.labels[fold.training]) / len(fold.training)
    return float(-np.log(shares[data.labels[fold.held_out]]).mean())
