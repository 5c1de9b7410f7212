"""The settings that models have in common."""

from typing import Annotated, Literal

from pydantic import Field

from tunewright.core.validation import Section

# Strict, so that a range of floats is refused by its ends even where those are whole.
Count = Annotated[int, Field(strict=True, ge=1)]
Activation = Literal["relu", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh", "sigmoid", "linear"]


class TrainingOptions(Section):
    optimizer: Literal["adam", "rmsprop", "sgd", "mom", "nest_mom"] = "adam"
    learning_rate: float = Field(0.001, gt=0)
    momentum: float | None = Field(None, ge=0, lt=1)
    weight_decay: float = Field(0.0, ge=0)
    batch_size: Count = 32
    epochs: Count = 20
