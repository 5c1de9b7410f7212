"""The disassembler's settings, and which of them a search may vary."""

from typing import Any, Literal

from pydantic import Field, field_validator

from tunewright_trainables.models.options import Count, SharedSettings, TrainingOptions


class Hyperparameters(TrainingOptions):
    cell: Literal["gru", "lstm", "rnn"] = "gru"
    units: Count = 96
    embedding_size: Count = 32
    dropout: float = Field(0.0, ge=0, lt=1)
    learning_rate: float = Field(0.005, gt=0)
    epochs: Count = 10


class DisassemblerSettings(Hyperparameters, SharedSettings):
    data: list[str] = Field(min_length=1)
    max_records: Count | None = None

    @field_validator("data", mode="before")
    @classmethod
    def _one_file_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value
