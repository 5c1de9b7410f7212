"""Trains one network through a schedule of precisions."""

import time
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tunewright.core.trial import Metrics
from tunewright_trainables.models.dense import DenseLearner, Task
from tunewright_trainables.models.learner import Learner, State, Turn, build_optimizer
from tunewright_trainables.models.progressive.options import PRECISIONS, Precision, Schedule


class ProgressiveLearner(Learner):
    """A variable's type is fixed, so each precision has a copy of the network, which hands on its weights."""

    def __init__(self, build: Callable[[], keras.Model], task: Task, schedule: Schedule) -> None:
        self._build, self._task, self._schedule = build, task, schedule
        self._copies: dict[Precision, tuple[DenseLearner, State]] = {}
        self._current, _ = self._copy(schedule.precisions[0])
        # The last loss and the total seconds in each precision.
        self._report = np.zeros((len(PRECISIONS), 2))

    def get_state(self) -> State:
        return [self._report.copy(), *self._current.get_state()]

    def set_state(self, state: State, epochs_done: int) -> None:
        self._report = np.array(state[0])
        self._current, _ = self._copy(self._schedule.precision_in(epochs_done))
        self._current.set_state(state[1:], epochs_done)

    def trained_model(self) -> keras.Model:
        return self._current.trained_model()

    def run_epoch(self, turn: Turn) -> Metrics:
        precision = self._schedule.precision_in(turn.epoch)
        if turn.epoch - 1 in self._schedule.switches:
            self._switch_to(precision)
        started = time.perf_counter()
        metrics = self._current.run_epoch(turn)
        row = self._report[PRECISIONS.index(precision)]
        row[:] = metrics.get("loss", 0), row[1] + time.perf_counter() - started
        for reached, (loss, seconds) in zip(PRECISIONS, self._report, strict=True):
            if seconds:
                metrics |= {f"loss_{reached}": float(loss), f"seconds_{reached}": float(seconds)}
        return metrics

    def _switch_to(self, precision: Precision) -> None:
        weights = self._current.get_state()[: len(self._current.model.variables)]
        self._current, fresh = self._copy(precision)
        cast = [tf.cast(weight, like.dtype) for weight, like in zip(weights, fresh, strict=False)]
        # The optimizer starts afresh: cast down, Adam's moments underflow and give NaN.
        self._current.set_state([*cast, *fresh[len(cast) :]], 0)

    def _copy(self, precision: Precision) -> tuple[DenseLearner, State]:
        """The learner in that precision, and its state before any training."""
        if precision not in self._copies:
            optimizer = _build_optimizer(self._schedule, precision)
            learner = DenseLearner(self._network(precision), self._task, self._schedule, optimizer)
            self._copies[precision] = learner, learner.get_state()
        return self._copies[precision]

    def _network(self, precision: Precision) -> keras.Model:
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            network = self._build()
        finally:
            keras.config.set_dtype_policy(before)
        # A loss in 16 bits would overflow, and be too coarse to compare.
        widen = keras.layers.Identity(dtype="float64" if precision == "float64" else "float32")
        return keras.Model(network.inputs[0], widen(network.outputs[0]))


def _build_optimizer(schedule: Schedule, precision: Precision) -> keras.Optimizer:
    # In float16 the squares of small gradients are 0, and the usual epsilon nearly is.
    optimizer = build_optimizer(schedule, 1e-4) if precision == "float16" else build_optimizer(schedule)
    if schedule.optimizer == "adam" and precision in ("float16", "bfloat16"):
        # bfloat16 rounds the usual 0.999 to 1, which makes every step 0.
        optimizer.beta_2 = 0.99
    return optimizer
