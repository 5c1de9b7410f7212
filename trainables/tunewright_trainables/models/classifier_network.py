"""The `classifier` trainable on a worker: its Keras network and what that learns."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tunewright.core.errors import InputError
from tunewright.core.trainable import Evaluator
from tunewright.core.trial import Job, Metrics, Status, TrialFailure
from tunewright.core.validation import validate
from tunewright_trainables.data.folds import Fold, fit_scaling
from tunewright_trainables.data.labelled import LabelledData
from tunewright_trainables.models.classifier_options import Hyperparameters
from tunewright_trainables.models.training import Task, cross_validate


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


class ClassifierEvaluator(Evaluator):
    def __init__(self, base: dict[str, Any], data: LabelledData, folds: Sequence[Fold]) -> None:
        self._base = base
        self._task = Classification(data, folds)
        self._feature_count = data.features.shape[1]
        self._class_count = len(data.classes)

    def evaluate(self, job: Job) -> Iterator[Metrics]:
        try:
            options = validate(Hyperparameters, self._base | job.params)
        except InputError as error:
            raise TrialFailure(Status.INVALID, str(error)) from None
        yield from cross_validate(
            lambda: build_network(options, self._feature_count, self._class_count),
            self._task,
            options,
            job.seed,
        )
