"""The language model's settings, and which of them a search may vary."""

from typing import Literal

from pydantic import Field

from tunewright_trainables.corpus.vocabulary import VocabularyKind
from tunewright_trainables.models.options import Count, SharedSettings, TrainingOptions


class Hyperparameters(TrainingOptions):
    cell: Literal["lstm", "gru", "rnn"] = "lstm"
    vocabulary: VocabularyKind = "char"
    layers: Count = 1
    layer_size: Count = 128
    embedding_size: Count = 32
    dropout: float = Field(0.0, ge=0, lt=1)
    sequence_length: Count = 32
    learning_rate: float = Field(0.01, gt=0)
    learning_rate_decay: float = Field(0.05, ge=0, lt=1)
    temperature: float = Field(0.7, gt=0)


class LanguageModelSettings(Hyperparameters, SharedSettings):
    corpus: str | None = Field(None, min_length=1)
    defines: list[str] = Field(default=[])
    holdout: float | None = Field(0.2, gt=0, lt=1)
    samples: int = Field(16, ge=0)
    prompt: str = "__kernel void "
    sample_length: Count = 1000
