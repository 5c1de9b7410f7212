"""The language model's settings, and which of them a search may vary."""

from typing import Literal

from pydantic import Field

from tunewright_trainables.corpus.vocabulary import VocabularyKind
from tunewright_trainables.models.options import Count, SharedSettings, TrainingOptions


class Hyperparameters(TrainingOptions):
    cell: Literal["lstm", "gru", "rnn"] = Field("lstm", description="The recurrent cell.")
    vocabulary: VocabularyKind = Field(
        "char", description="`greedy` makes one token of each OpenCL keyword and operator."
    )
    layers: Count = Field(1, description="Recurrent layers.")
    layer_size: Count = Field(128, description="Units in each layer.")
    embedding_size: Count = Field(32, description="Numbers for each token.")
    dropout: float = Field(0.0, ge=0, lt=1, description="The share dropped after each layer.")
    sequence_length: Count = Field(32, description="Tokens that a gradient reaches back.")
    learning_rate: float = Field(0.01, gt=0)
    learning_rate_decay: float = Field(0.05, ge=0, lt=1)
    temperature: float = Field(0.7, gt=0, description="Below 1, samples keep to likelier tokens.")


class LanguageModelSettings(Hyperparameters, SharedSettings):
    corpus: str | None = Field(
        None,
        min_length=1,
        description="A folder of OpenCL source or a built corpus. Default: the kernels of gputools.",
    )
    defines: list[str] = Field(default=[], description="Macros for a folder, as in [TILE=16].")
    holdout: float | None = Field(0.2, gt=0, lt=1)
    samples: int = Field(16, ge=0, description="Kernels to draw and compile after the last epoch.")
    prompt: str = Field("__kernel void ", description="How each sample starts.")
    sample_length: Count = Field(1000, description="The most tokens in a sample.")
