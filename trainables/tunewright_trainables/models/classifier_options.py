"""The classifier's settings, and which of them a search may vary."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, field_validator

from tunewright_trainables.models.options import Activation, Count, SharedSettings, TrainingOptions


class Hyperparameters(TrainingOptions):
    hidden_layers: list[Count] = Field(
        default=[64], description="Units in each layer. [] is logistic regression."
    )
    activation: Activation = Field("relu", description="Follows each hidden layer.")
    dropout: float = Field(0.0, ge=0, lt=1, description="The share dropped after each hidden layer.")
    batch_norm: bool = Field(False, description="Normalises each hidden layer before its activation.")

    @field_validator("hidden_layers", mode="before", json_schema_input_type=Count | list[Count])
    @classmethod
    def _one_size_is_one_layer(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value


class ClassifierSettings(Hyperparameters, SharedSettings):
    """What is added here stays fixed in a search, so that the trials' scores compare."""

    data: str | None = Field(
        None, min_length=1, description="A table, NPZ or IDX file. Default: scikit-learn's digits."
    )
    label: Annotated[str | None, WithJsonSchema({"type": ["string", "integer", "null"]})] = Field(
        None,
        min_length=1,
        coerce_numbers_to_str=True,
        description="The column, array or IDX file of classes. Default: the last column, or `y`.",
    )
    ignore: list[str] = Field(default=[], description="Columns or arrays that are not features.")

    @field_validator("ignore", mode="before", json_schema_input_type=str | int | list[str | int])
    @classmethod
    def _names_as_a_list_of_text(cls, value: Any) -> list[str]:
        return [str(name) for name in (value if isinstance(value, list) else [value])]
