"""The learner for examples of one size that fit in memory.

`Model.fit` builds and traces a model for each fold, and returns to Python after each batch. Here
one model serves every fold: a single graph loads a fold's variables, trains a whole epoch, scores
the held-out rows and hands the variables back.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import keras
import tensorflow as tf

from tunewright.core.trial import Metrics
from tunewright_trainables.data.folds import Fold
from tunewright_trainables.models.learner import KerasLearner, State, Turn, build_optimizer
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


class DenseLearner(KerasLearner):
    def __init__(
        self,
        model: keras.Model,
        task: Task,
        options: TrainingOptions,
        optimizer: keras.Optimizer | None = None,
    ) -> None:
        super().__init__(model, optimizer or build_optimizer(options))
        self._task = task
        self._batch_size = options.batch_size
        self._state: Variables = [variable.read_value() for variable in self.variables]
        rows = tf.TensorSpec([None], tf.int64)
        self._graph = tf.function(self._epoch, autograph=False).get_concrete_function(
            self._state, tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32), rows, rows
        )

    def get_state(self) -> State:
        return self._state

    def set_state(self, state: State, epochs_done: int) -> None:
        # The graph assigns them, which is quicker than doing it one by one here.
        self._state = list(map(tf.convert_to_tensor, state))

    def trained_model(self) -> keras.Model:
        """The model with the current state's weights."""
        super().set_state(self._state, 0)
        return self.model

    def run_epoch(self, turn: Turn) -> Metrics:
        """A fold with nothing held out has no scores."""
        fold = self._task.folds[turn.fold]
        self._state, totals = self._graph(
            self._state,
            tf.constant(turn.fold),
            tf.constant(turn.learning_rate, tf.float32),
            tf.constant(turn.rng.permutation(fold.training), tf.int64),
            tf.constant(fold.held_out, tf.int64),
        )
        count = len(fold.held_out)
        return {name: float(total) / count for name, total in totals.items() if count}

    def _epoch(
        self,
        state: Variables,
        fold_index: tf.Tensor,
        learning_rate: tf.Tensor,
        training: tf.Tensor,
        held_out: tf.Tensor,
    ) -> tuple[Variables, dict[str, tf.Tensor]]:
        for variable, value in zip(self.variables, state, strict=True):
            variable.assign(value)
        self.optimizer.learning_rate = tf.cast(learning_rate, self.optimizer.learning_rate.dtype)
        self._train(training, fold_index)
        totals = self._score(held_out, fold_index)
        return [variable.read_value() for variable in self.variables], totals

    def _train(self, rows: tf.Tensor, fold_index: tf.Tensor) -> None:
        def step(start: tf.Tensor) -> list[tf.Tensor]:
            inputs, targets = self._task.batch(rows[start : start + self._batch_size], fold_index)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(self._task.scores(targets, self.model(inputs, training=True))["loss"])
            weights = self.model.trainable_variables
            self.optimizer.apply(tape.gradient(loss, weights), weights)
            return [start + self._batch_size]

        tf.while_loop(lambda start: start < tf.size(rows), step, [0], parallel_iterations=1)

    def _score(self, rows: tf.Tensor, fold_index: tf.Tensor) -> dict[str, tf.Tensor]:
        def step(start: tf.Tensor, totals: dict[str, tf.Tensor]) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
            inputs, targets = self._task.batch(rows[start : start + _SCORING_BATCH_SIZE], fold_index)
            scores = self._task.scores(targets, self.model(inputs, training=False))
            return start + _SCORING_BATCH_SIZE, {
                name: total + tf.reduce_sum(tf.cast(scores[name], tf.float64))
                for name, total in totals.items()
            }

        zeros = {name: tf.zeros([], tf.float64) for name in self._task.metrics}
        return tf.while_loop(lambda start, _: start < tf.size(rows), step, (0, zeros), parallel_iterations=1)[
            1
        ]
