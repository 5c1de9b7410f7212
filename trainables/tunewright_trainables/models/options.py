"""The settings that models have in common."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tunewright.core.errors import InputError
from tunewright.core.metrics import MAX_EPOCHS
from tunewright.core.validation import Section

# Strict, so that a range of floats is refused by its ends even where those are whole.
Count = Annotated[int, Field(strict=True, ge=1)]
Activation = Literal["relu", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh", "sigmoid", "linear"]


class TrainingOptions(Section):
    optimizer: Literal["adam", "rmsprop", "sgd", "mom", "nest_mom"] = Field(
        "adam", description="`mom` is SGD with momentum, `nest_mom` with Nesterov's."
    )
    learning_rate: float = Field(0.001, gt=0, description="The first epoch's rate.")
    momentum: float | None = Field(
        None, ge=0, lt=1, description="0 for `sgd` and `rmsprop`, else 0.9. For `adam` it is beta_1."
    )
    weight_decay: float = Field(0.0, ge=0, description="Decoupled, as in AdamW.")
    batch_size: Count = Field(32, description="Examples in one training step.")
    epochs: Count = Field(20, le=MAX_EPOCHS, description="Passes over the training examples.")
    learning_rate_decay: float = Field(
        0.0, ge=0, lt=1, description="The share of the rate lost after each epoch."
    )
    learning_rate_schedule: Literal["constant", "cosine"] = Field(
        "constant", description="`cosine` lowers the rate to 0 after the last epoch."
    )

    def epoch_count(self) -> int:
        return self.epochs

    def learning_rate_in(self, epoch: int) -> float:
        """The first epoch is number 1."""
        rate = self.learning_rate * (1 - self.learning_rate_decay) ** (epoch - 1)
        if self.learning_rate_schedule == "cosine":
            rate *= (1 + math.cos(math.pi * (epoch - 1) / self.epochs)) / 2
        return rate


class SharedSettings(Section):
    """What stays fixed in every model's search. Its settings inherit this and its hyperparameters."""

    folds: int = Field(5, ge=2, description="Folds of cross-validation, the same in every trial.")
    holdout: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The share held out once, in place of `folds`. Naming `folds` overrides its default.",
    )
    fold_seed: int = Field(0, ge=0, lt=2**32, description="Decides which examples are held out.")
    checkpoints: bool = Field(True, description="`false` neither writes nor reads checkpoints.")

    @model_validator(mode="after")
    def _one_way_to_split(self) -> Self:
        if "folds" in self.model_fields_set and self.holdout is not None:
            if "holdout" in self.model_fields_set:
                raise InputError("cannot be combined with `folds`; remove one of them", "holdout")
            object.__setattr__(self, "holdout", None)
        return self
