"""The classifier's settings, and which of them a search may vary."""

from typing import Any

from pydantic import Field, field_validator

from tunewright_trainables.models.options import Activation, Count, SharedSettings, TrainingOptions


class Hyperparameters(TrainingOptions):
    hidden_layers: list[Count] = Field(default=[64])
    activation: Activation = "relu"
    dropout: float = Field(0.0, ge=0, lt=1)
    batch_norm: bool = False

    @field_validator("hidden_layers", mode="before")
    @classmethod
    def _one_size_is_one_layer(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value


class ClassifierSettings(Hyperparameters, SharedSettings):
    """What is added here stays fixed in a search, so that the trials' scores compare."""

    data: str | None = Field(None, min_length=1)
    label: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    ignore: list[str] = Field(default=[])

    @field_validator("ignore", mode="before")
    @classmethod
    def _names_as_a_list_of_text(cls, value: Any) -> list[str]:
        return [str(name) for name in (value if isinstance(value, list) else [value])]
