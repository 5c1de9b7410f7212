"""A model on a worker: from a trial's parameters to the shared loop."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Generic, TypeVar

import keras
import tensorflow as tf

from tunewright.core.errors import InputError
from tunewright.core.trainable import Evaluator
from tunewright.core.trial import Job, Metrics, Params, Status, TrialFailure
from tunewright.core.validation import validate
from tunewright_trainables.data.cache import content_key
from tunewright_trainables.models.checkpoints import Checkpoint
from tunewright_trainables.models.learner import Learner
from tunewright_trainables.models.options import TrainingOptions
from tunewright_trainables.models.training import train

OptionsT = TypeVar("OptionsT", bound=TrainingOptions)


class ModelEvaluator(Evaluator, Generic[OptionsT]):
    # TensorFlow never frees a few MB of each model that it has traced.
    growth_limit_mb = 150

    def __init__(
        self, hyperparameters: type[OptionsT], base: dict[str, Any], fold_count: int, identity: str | None
    ) -> None:
        """`base` and `identity` are the `ModelTrainable`'s. With no identity there are no checkpoints."""
        self._hyperparameters, self._base, self._identity = hyperparameters, base, identity
        self.fold_count = fold_count

    @abstractmethod
    def learner(self, options: OptionsT) -> Learner: ...

    def constant_metrics(self) -> Metrics:
        """Added to every epoch's metrics, such as the baseline's scores."""
        return {}

    def write_model(self, params: Params, seed: int, path: Path) -> None:
        raise InputError("has no model to export", "trainable")

    def evaluate(self, job: Job) -> Iterator[Metrics]:
        options = self.options(job.params)
        checkpoint = self.checkpoint(options, job.seed)
        epochs = train(lambda: self.learner(options), options, job.seed, self.fold_count, checkpoint)
        with closing(epochs):
            for metrics in epochs:
                yield metrics | self.constant_metrics()

    def options(self, params: Params) -> OptionsT:
        try:
            return validate(self._hyperparameters, self._base | params)
        except InputError as error:
            raise TrialFailure(Status.INVALID, str(error)) from None

    def checkpoint(self, options: OptionsT, seed: int) -> Checkpoint | None:
        if self._identity is None:
            return None
        # Under a cosine the number of epochs sets every epoch's rate.
        free = {"epochs"} if options.learning_rate_schedule == "constant" else set()
        parameters = options.model_dump(mode="json", exclude=free)
        return Checkpoint(
            content_key([], [self._identity, parameters, seed, tf.__version__, keras.version()])
        )
