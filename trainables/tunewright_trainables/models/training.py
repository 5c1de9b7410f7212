"""The training loop that models share: cross-validation, with the folds advancing together.

`Model.fit` builds and traces a model for each fold, and returns to Python after each batch. Here
one model serves every fold: a single graph loads a fold's variables, trains a whole epoch, scores
the held-out rows and hands the variables back.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from tunewright.core.trial import Metrics, Status, TrialFailure
from tunewright_trainables.data.folds import Fold
from tunewright_trainables.models.options import TrainingOptions

_SCORING_BATCH_SIZE = 1024
Variables = list[tf.Tensor]


class Task(ABC):
    """What a model learns. The methods are traced, so they use TensorFlow's operations."""

    folds: Sequence[Fold]
    metrics: Sequence[str]

    @abstractmethod
    def batch(self, rows: tf.Tensor, fold_index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The inputs and targets of these rows, prepared with what was fitted on that fold."""

    @abstractmethod
    def scores(self, targets: tf.Tensor, outputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each metric for each example. Training minimises the mean of `loss`."""


def cross_validate(
    build_model: Callable[[], keras.Model], task: Task, options: TrainingOptions, seed: int
) -> Iterator[Metrics]:
    """After each epoch, every held-out metric's mean over the folds, and its deviation as NAME_std."""
    # Keras keeps state between models, and setting the seed also empties TensorFlow's kernel cache.
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed % 2**32)
    shuffler = np.random.default_rng(seed % 2**32)
    try:
        trainer = _Trainer(build_model(), task, options)
        states = [trainer.initial_state] * len(task.folds)
        for epoch in range(1, options.epochs + 1):
            scores = []
            for index, fold in enumerate(task.folds):
                order = shuffler.permutation(fold.training)
                states[index], fold_scores = trainer.run_epoch(states[index], index, order, fold.held_out)
                scores.append(fold_scores)
            yield _summarise(scores, epoch)
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        message = "out of memory; use a smaller model or batch_size"
        raise TrialFailure(Status.FAILED, message, str(error)) from None


def _summarise(fold_scores: list[dict[str, float]], epoch: int) -> Metrics:
    if not all(math.isfinite(scores["loss"]) for scores in fold_scores):
        raise TrialFailure(Status.FAILED, f"the loss is not finite in epoch {epoch}; lower the learning_rate")
    metrics = {}
    for name in fold_scores[0]:
        values = [scores[name] for scores in fold_scores]
        metrics[name] = float(np.mean(values))
        metrics[f"{name}_std"] = float(np.std(values))
    return metrics


def _build_optimizer(options: TrainingOptions) -> keras.Optimizer:
    shared = {"learning_rate": options.learning_rate, "weight_decay": options.weight_decay or None}
    momentum = options.momentum
    if momentum is None:
        momentum = 0.0 if options.optimizer in ("sgd", "rmsprop") else 0.9
    if options.optimizer == "adam":
        return keras.optimizers.Adam(beta_1=momentum, **shared)
    if options.optimizer == "rmsprop":
        return keras.optimizers.RMSprop(momentum=momentum, **shared)
    return keras.optimizers.SGD(momentum=momentum, nesterov=options.optimizer == "nest_mom", **shared)


class _Trainer:
    def __init__(self, model: keras.Model, task: Task, options: TrainingOptions) -> None:
        self._model = model
        self._task = task
        self._batch_size = options.batch_size
        self._optimizer = _build_optimizer(options)
        self._optimizer.build(model.trainable_variables)
        # With the optimizer's moments and dropout's seeds, so that nothing passes between folds.
        self._variables = [variable.value for variable in (*model.variables, *self._optimizer.variables)]
        self.initial_state: Variables = [variable.read_value() for variable in self._variables]
        rows = tf.TensorSpec([None], tf.int64)
        self._graph = tf.function(self._epoch, autograph=False).get_concrete_function(
            self.initial_state, tf.TensorSpec([], tf.int32), rows, rows
        )

    def run_epoch(
        self, state: Variables, fold_index: int, training: np.ndarray, held_out: np.ndarray
    ) -> tuple[Variables, dict[str, float]]:
        state, totals = self._graph(
            state, tf.constant(fold_index), tf.constant(training, tf.int64), tf.constant(held_out, tf.int64)
        )
        return state, {name: float(total) / len(held_out) for name, total in totals.items()}

    def _epoch(
        self, state: Variables, fold_index: tf.Tensor, training: tf.Tensor, held_out: tf.Tensor
    ) -> tuple[Variables, dict[str, tf.Tensor]]:
        for variable, value in zip(self._variables, state, strict=True):
            variable.assign(value)
        self._train(training, fold_index)
        totals = self._score(held_out, fold_index)
        return [variable.read_value() for variable in self._variables], totals

    def _train(self, rows: tf.Tensor, fold_index: tf.Tensor) -> None:
        def step(start: tf.Tensor) -> list[tf.Tensor]:
            inputs, targets = self._task.batch(rows[start : start + self._batch_size], fold_index)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(self._task.scores(targets, self._model(inputs, training=True))["loss"])
            weights = self._model.trainable_variables
            self._optimizer.apply(tape.gradient(loss, weights), weights)
            return [start + self._batch_size]

        tf.while_loop(lambda start: start < tf.size(rows), step, [0], parallel_iterations=1)

    def _score(self, rows: tf.Tensor, fold_index: tf.Tensor) -> dict[str, tf.Tensor]:
        def step(start: tf.Tensor, totals: dict[str, tf.Tensor]) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
            inputs, targets = self._task.batch(rows[start : start + _SCORING_BATCH_SIZE], fold_index)
            scores = self._task.scores(targets, self._model(inputs, training=False))
            return start + _SCORING_BATCH_SIZE, {
                name: total + tf.reduce_sum(tf.cast(scores[name], tf.float64))
                for name, total in totals.items()
            }

        zeros = {name: tf.zeros([], tf.float64) for name in self._task.metrics}
        return tf.while_loop(lambda start, _: start < tf.size(rows), step, (0, zeros), parallel_iterations=1)[
            1
        ]
