"""The settings of `seq2seq`, and which of them a search may vary."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tunewright.core.errors import InputError
from tunewright_trainables.models.options import Count, SharedSettings, TrainingOptions
from tunewright_trainables.models.seq2seq.text import Unit

MAX_REPLICAS = 16


class Hyperparameters(TrainingOptions):
    learning_rate: float = Field(0.003, gt=0)
    batch_size: Count = 64
    epochs: Count = 5
    cell: Literal["gru", "lstm"] = Field("gru", description="The recurrent cell.")
    units: Count = Field(128, description="The width of the encoder and the decoder.")
    layers: Count = Field(1, description="Layers in the encoder, and in the decoder.")
    embedding_size: Count = Field(64, description="Numbers for each token.")
    dropout: float = Field(0.0, ge=0, lt=1, description="The share dropped in the encoder and the decoder.")
    buckets: Count = Field(5, le=1000, description="Ranges of lengths. A batch comes from one.")
    pad_vocabulary: bool = Field(False, description="Fills both vocabularies up to a multiple of 8.")
    num_gpus: Count = Field(1, le=MAX_REPLICAS, description="Replicas in one trial.")


class DataSettings(SharedSettings):
    """With the files' contents, these decide what is prepared."""

    source_tokens: Unit = Field("words", description="What a source line is split into.")
    target_tokens: Unit = Field("words", description="What a target line is split into.")
    max_length: Count = Field(200, description="A line with more tokens is refused.")
    max_vocabulary: Count = Field(30_000, description="Rarer tokens on either side count as unknown.")
    holdout: float | None = Field(0.1, gt=0, lt=1)


class Seq2seqSettings(Hyperparameters, DataSettings):
    source: str | None = Field(
        None, min_length=1, description="A text file of inputs, one on each line. Default: CMUdict's words."
    )
    target: str | None = Field(
        None, min_length=1, description="The outputs, line for line. Default: CMUdict's sounds."
    )
    warmup_steps: int = Field(10, ge=0, description="Batches before the timing starts.")
    window_steps: Count = Field(20, description="Batches in each timed window.")
    bench_steps: int | None = Field(
        None, ge=1, description="Trains only this many batches, to measure speed."
    )

    @model_validator(mode="after")
    def _both_files_and_a_full_window(self) -> Self:
        if (self.source is None) != (self.target is None):
            missing = "target" if self.source else "source"
            raise InputError("is missing; name both `source` and `target`, or neither for CMUdict", missing)
        if self.bench_steps and self.bench_steps < (needed := self.warmup_steps + self.window_steps):
            raise InputError(
                f"must cover `warmup_steps` and one window of `window_steps`; raise it to {needed} or more",
                "bench_steps",
            )
        if self.bench_steps and self.holdout is None:
            raise InputError("times a single training; use `holdout` in place of `folds`", "bench_steps")
        return self
