"""What a model implements to be trained by the shared loop."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from tunewright.core.trial import Metrics
from tunewright_trainables.models.options import TrainingOptions

# Arrays or tensors that later training does not change. Their number and types may differ between epochs.
State = Sequence[Any]


@dataclass(frozen=True)
class Turn:
    """One epoch of one fold. Folds count from 0 and epochs from 1."""

    fold: int
    epoch: int
    learning_rate: float
    # Checkpoints restore it. Whatever else is random belongs in the state, as Keras's seed variables are.
    rng: np.random.Generator


class Learner(ABC):
    """One model, in which the folds take turns. Trace its graphs as it is built, where that is possible."""

    # Set it to make the running epoch the last.
    finished = False

    @abstractmethod
    def run_epoch(self, turn: Turn) -> Metrics:
        """Trains, and scores the held-out data. Numbers are averaged over folds; the rest is fold 0's."""

    @abstractmethod
    def get_state(self) -> State:
        """All that one epoch hands to the next: weights, the optimizer's moments and seeds."""

    @abstractmethod
    def set_state(self, state: State, epochs_done: int) -> None:
        """Takes back what `get_state` gave after that many epochs."""

    def closing_metrics(self) -> Metrics:
        """Added to the last epoch's metrics, with the last fold's state in place. Never checkpointed."""
        return {}


class KerasLearner(Learner):
    """A learner whose state is that of one model, already built, and its optimizer."""

    def __init__(self, model: keras.Model, optimizer: keras.Optimizer) -> None:
        self.model, self.optimizer = model, optimizer
        optimizer.build(model.trainable_variables)
        # With the optimizer's moments and dropout's seeds, so that nothing passes between folds.
        self.variables = [variable.value for variable in (*model.variables, *optimizer.variables)]

    def get_state(self) -> State:
        return [variable.numpy() for variable in self.variables]

    def set_state(self, state: State, epochs_done: int) -> None:
        for variable, value in zip(self.variables, state, strict=True):
            variable.assign(value)


def build_optimizer(options: TrainingOptions, epsilon: float = 1e-7) -> keras.Optimizer:
    shared = {"learning_rate": options.learning_rate, "weight_decay": options.weight_decay or None}
    momentum = options.momentum
    if momentum is None:
        momentum = 0.0 if options.optimizer in ("sgd", "rmsprop") else 0.9
    if options.optimizer == "adam":
        return keras.optimizers.Adam(beta_1=momentum, epsilon=epsilon, **shared)
    if options.optimizer == "rmsprop":
        return keras.optimizers.RMSprop(momentum=momentum, epsilon=epsilon, **shared)
    return keras.optimizers.SGD(momentum=momentum, nesterov=options.optimizer == "nest_mom", **shared)
