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
    cell: Literal["gru", "lstm"] = "gru"
    units: Count = 128
    layers: Count = 1
    embedding_size: Count = 64
    dropout: float = Field(0.0, ge=0, lt=1)
    buckets: Count = Field(5, le=1000)
    pad_vocabulary: bool = False
    num_gpus: Count = Field(1, le=MAX_REPLICAS)


class DataSettings(SharedSettings):
    """With the files' contents, these decide what is prepared."""

    source_tokens: Unit = "words"
    target_tokens: Unit = "words"
    max_length: Count = 200
    max_vocabulary: Count = 30_000
    holdout: float | None = Field(0.1, gt=0, lt=1)


class Seq2seqSettings(Hyperparameters, DataSettings):
    source: str | None = Field(None, min_length=1)
    target: str | None = Field(None, min_length=1)
    warmup_steps: int = Field(10, ge=0)
    window_steps: Count = 20
    bench_steps: int | None = Field(None, ge=1)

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
