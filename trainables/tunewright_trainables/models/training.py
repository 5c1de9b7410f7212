"""The training loop that models share. The folds advance together, an epoch at a time."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Generic, TypeVar

import keras
import numpy as np
import tensorflow as tf

from tunewright.core.trial import Metrics, Status, TrialFailure
from tunewright_trainables.memory import sampling_memory
from tunewright_trainables.models.checkpoints import Checkpoint, Progress
from tunewright_trainables.models.dense import DenseLearner, Task
from tunewright_trainables.models.learner import Learner, Turn
from tunewright_trainables.models.options import TrainingOptions

_CHECKPOINT_SECONDS = 20
LearnerT = TypeVar("LearnerT", bound=Learner)


class Costs:
    """Counts only within `counting`, so that pauses and checkpoints add nothing."""

    def __init__(self) -> None:
        self._gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
        self.metrics: Metrics = {"train_seconds": 0.0, "peak_memory_mb": 0.0}
        for gpu in self._gpus:
            tf.config.experimental.reset_memory_stats(gpu)
            self.metrics["peak_gpu_memory_mb"] = 0.0

    def go_on_from(self, earlier: Metrics) -> None:
        self.metrics = {name: earlier[name] for name in self.metrics}

    @contextmanager
    def counting(self) -> Iterator[None]:
        with sampling_memory(lambda held: self._note("peak_memory_mb", held)):
            started = time.perf_counter()
            try:
                yield
            finally:
                self.metrics["train_seconds"] += time.perf_counter() - started
        if self._gpus:
            peaks = [tf.config.experimental.get_memory_info(gpu)["peak"] for gpu in self._gpus]
            self._note("peak_gpu_memory_mb", sum(peaks))

    def _note(self, name: str, byte_count: int) -> None:
        self.metrics[name] = max(self.metrics[name], byte_count / 2**20)


def train(
    build: Callable[[], Learner],
    options: TrainingOptions,
    seed: int,
    fold_count: int = 1,
    checkpoint: Checkpoint | None = None,
) -> Generator[Metrics, None, None]:
    """After each epoch: every score's mean over the folds, its deviation as NAME_std, and the costs.

    One fold has no deviation, and a learner may give its own. `build` is called once the seeds are set.
    """
    return _Training(build, options, seed, fold_count, checkpoint).epochs(closing=True)


def fit(
    build: Callable[[], LearnerT], options: TrainingOptions, seed: int, checkpoint: Checkpoint | None = None
) -> LearnerT:
    """The learner after all epochs of its fold 0, for an export."""
    training = _Training(build, options, seed, 1, checkpoint)
    for _ in training.epochs(closing=False):
        pass
    return training.learner


def cross_validate(
    build_model: Callable[[], keras.Model], task: Task, options: TrainingOptions, seed: int
) -> Iterator[Metrics]:
    """`train` for a `Task`, giving its scores alone."""
    for metrics in train(lambda: DenseLearner(build_model(), task, options), options, seed, len(task.folds)):
        yield {name: value for name, value in metrics.items() if name.removesuffix("_std") in task.metrics}


class _Training(Generic[LearnerT]):
    learner: LearnerT

    def __init__(
        self,
        build: Callable[[], LearnerT],
        options: TrainingOptions,
        seed: int,
        fold_count: int,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._build, self._options, self._fold_count = build, options, fold_count
        self._seed = seed % 2**32
        self._checkpoint = checkpoint
        self._rng = np.random.default_rng(self._seed)

    def epochs(self, closing: bool) -> Generator[Metrics, None, None]:
        try:
            self._start()
            history, number = self._progress.history, 0
            while not (number == len(history) and self._ended):
                if number == len(history):
                    self._run_epoch()
                metrics, number = dict(history[number]), number + 1
                if closing and number == len(history) and self._ended:
                    metrics |= self.learner.closing_metrics()
                yield metrics
        except (tf.errors.ResourceExhaustedError, MemoryError) as error:
            message = "out of memory; use a smaller model or batch_size"
            raise TrialFailure(Status.FAILED, message, str(error)) from None

    @property
    def _ended(self) -> bool:
        return self._progress.finished or len(self._progress.history) >= self._options.epochs

    def _start(self) -> None:
        # Keras keeps state between models, and setting the seed also empties TensorFlow's kernel cache.
        keras.utils.clear_session(free_memory=False)
        keras.utils.set_random_seed(self._seed)
        self._costs = Costs()
        with self._costs.counting():
            self.learner = self._build()
        self._saved_at = time.monotonic()
        saved = self._checkpoint.load() if self._checkpoint else None
        if saved and len(saved.history) > self._options.epochs:
            # Its weights are past the last epoch here, and it is worth more than this training's would be.
            saved = self._checkpoint = None
        if saved:
            print(f"Epochs 1 to {len(saved.history)} come from a checkpoint.")
            self._progress = saved
            self._rng.bit_generator.state = saved.rng_state
            self._costs.go_on_from(saved.history[-1])
            self.learner.set_state(saved.states[-1], len(saved.history))
        else:
            self._progress = Progress([], [self.learner.get_state()] * self._fold_count, None)

    def _run_epoch(self) -> None:
        progress, learner = self._progress, self.learner
        epoch = len(progress.history) + 1
        learning_rate = self._options.learning_rate_in(epoch)
        scores = []
        with self._costs.counting():
            for fold in range(self._fold_count):
                if self._fold_count > 1:
                    learner.set_state(progress.states[fold], epoch - 1)
                scores.append(learner.run_epoch(Turn(fold, epoch, learning_rate, self._rng)))
                progress.states[fold] = learner.get_state()
        progress.history.append(_summarise(scores, epoch) | self._costs.metrics)
        progress.rng_state, progress.finished = self._rng.bit_generator.state, learner.finished
        if self._checkpoint and (self._ended or time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS):
            self._checkpoint.save(progress)
            self._saved_at = time.monotonic()


def _summarise(fold_scores: list[Metrics], epoch: int) -> Metrics:
    if not all(math.isfinite(scores.get("loss", 0)) for scores in fold_scores):
        raise TrialFailure(Status.FAILED, f"the loss is not finite in epoch {epoch}; lower the learning_rate")
    metrics = dict(first := fold_scores[0])
    for name, value in first.items():
        if isinstance(value, Real) and not isinstance(value, bool):
            values = [scores[name] for scores in fold_scores]
            metrics[name] = float(np.mean(values))
            if len(values) > 1 and not name.endswith("_std") and f"{name}_std" not in first:
                metrics[f"{name}_std"] = float(np.std(values))
    return metrics
