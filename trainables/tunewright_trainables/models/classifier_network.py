"""The `classifier` trainable on a worker: its Keras network and what that learns."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tunewright.core.trial import Metrics, Params
from tunewright_trainables.data.folds import Fold, fit_scaling
from tunewright_trainables.data.labelled import LabelledData
from tunewright_trainables.models.classifier import Hyperparameters
from tunewright_trainables.models.dense import DenseLearner, Task
from tunewright_trainables.models.evaluator import ModelEvaluator
from tunewright_trainables.models.training import fit


def build_network(options: Hyperparameters, feature_count: int, class_count: int) -> keras.Model:
    """From scaled features to one logit for each class."""
    layers = [keras.Input((feature_count,))]
    for size in options.hidden_layers:
        layers.append(keras.layers.Dense(size))
        if options.batch_norm:
            # Keras's momentum of 0.99 lags far behind on data with few batches per epoch.
            layers.append(keras.layers.BatchNormalization(momentum=0.9))
        layers.append(keras.layers.Activation(options.activation))
        if options.dropout:
            layers.append(keras.layers.Dropout(options.dropout))
    return keras.Sequential([*layers, keras.layers.Dense(class_count)])


def scaled_input(mean: np.ndarray, deviation: np.ndarray) -> list[Any]:
    """The first layers of an export, which takes features as they are."""
    return [
        keras.Input(mean.shape, name="features"),
        keras.layers.Rescaling(1, (-mean).tolist(), name="centre"),
        keras.layers.Rescaling((1 / deviation).tolist(), name="scale"),
    ]


class Classification(Task):
    """Scales each batch as it is drawn, so the folds share one copy of the data."""

    metrics = ("accuracy", "loss")

    def __init__(self, data: LabelledData, folds: Sequence[Fold]) -> None:
        self.folds = folds
        self._features = tf.constant(data.features)
        self._labels = tf.constant(data.labels)
        means, deviations = zip(*(fit_scaling(data.features, fold) for fold in folds), strict=True)
        self._means = tf.constant(np.stack(means))
        self._deviations = tf.constant(np.stack(deviations))

    def batch(self, rows: tf.Tensor, fold_index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        centred = tf.gather(self._features, rows) - self._means[fold_index]
        return centred / self._deviations[fold_index], tf.gather(self._labels, rows)

    def scores(self, targets: tf.Tensor, outputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return {
            "accuracy": tf.equal(tf.argmax(outputs, axis=1, output_type=tf.int32), targets),
            "loss": tf.nn.sparse_softmax_cross_entropy_with_logits(targets, outputs),
        }


class ClassifierEvaluator(ModelEvaluator[Hyperparameters]):
    def __init__(
        self, base: dict[str, Any], data: LabelledData, folds: Sequence[Fold], identity: str | None = None
    ) -> None:
        super().__init__(Hyperparameters, base, len(folds), identity)
        self.data = data
        self.task = Classification(data, folds)
        self._baseline = float(np.mean([_commonest_class_accuracy(data, fold) for fold in folds]))

    def learner(self, options: Hyperparameters) -> DenseLearner:
        return self._learner(options, self.task)

    def constant_metrics(self) -> Metrics:
        return {"baseline_accuracy": self._baseline}

    def final_network(self, params: Params, seed: int) -> tuple[keras.Model, np.ndarray, np.ndarray]:
        """The network, and its inputs' mean and deviation: as validated, or after k-fold fitted on all."""
        options = self.options(params)
        task, checkpoint = self.task, self.checkpoint(options, seed)
        if self.fold_count > 1:
            everything = Fold(np.arange(len(self.data.labels)), np.arange(0))
            task, checkpoint = Classification(self.data, [everything]), None
        network = fit(lambda: self._learner(options, task), options, seed, checkpoint).trained_model()
        return network, *fit_scaling(self.data.features, task.folds[0])

    def write_model(self, params: Params, seed: int, path: Path) -> None:
        network, mean, deviation = self.final_network(params, seed)
        layers = [
            *scaled_input(mean, deviation),
            network,
            keras.layers.Softmax(name="probabilities"),
        ]
        keras.Sequential(layers, name="classifier").save(path)
        # Keras ignores members of the archive that it does not know.
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("classes.json", json.dumps(self.data.classes))

    def _learner(self, options: Hyperparameters, task: Task) -> DenseLearner:
        network = build_network(options, self.data.features.shape[1], len(self.data.classes))
        return DenseLearner(network, task, options)


def _commonest_class_accuracy(data: LabelledData, fold: Fold) -> float:
    return float(np.mean(data.labels[fold.held_out] == np.bincount(data.labels[fold.training]).argmax()))
