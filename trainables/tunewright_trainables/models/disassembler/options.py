"""The disassembler's settings, and which of them a search may vary."""

from typing import Any, Literal

from pydantic import Field, field_validator

from tunewright_trainables.models.options import Count, SharedSettings, TrainingOptions


class Hyperparameters(TrainingOptions):
    cell: Literal["gru", "lstm", "rnn"] = Field("gru", description="The recurrent cell.")
    units: Count = Field(96, description="The width of the encoder and the decoder.")
    embedding_size: Count = Field(32, description="Numbers for each digit and character.")
    dropout: float = Field(0.0, ge=0, lt=1, description="The share dropped before the output layer.")
    learning_rate: float = Field(0.005, gt=0)
    epochs: Count = 10


class DisassemblerSettings(Hyperparameters, SharedSettings):
    data: list[str] = Field(
        min_length=1, description="x86 ELF binaries, or files of opcode|disassembly lines."
    )
    max_records: Count | None = Field(None, description="The most distinct opcodes to read. Default: all.")

    @field_validator("data", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_file_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value
