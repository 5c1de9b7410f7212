"""The `language_model` trainable, as the driver sees it: builds the corpus, without TensorFlow."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright_trainables.corpus.build import prepare_corpus
from tunewright_trainables.corpus.compiler import Compiler
from tunewright_trainables.corpus.database import Corpus
from tunewright_trainables.corpus.vocabulary import Vocabulary, VocabularyKind
from tunewright_trainables.data.folds import plain_folds
from tunewright_trainables.models.base import COST_METRICS, ModelTrainable
from tunewright_trainables.models.language_model.text import FoldText
from tunewright_trainables.models.options import Count, SharedSettings, TrainingOptions

if TYPE_CHECKING:
    from tunewright_trainables.models.language_model.evaluator import LanguageModelEvaluator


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


class LanguageModel(ModelTrainable[LanguageModelSettings]):
    """A recurrent network over OpenCL source, scored in bits per character of held-out files."""

    objective: Mapping[str, str] = {"minimize": "bits_per_character"}
    hyperparameters = Hyperparameters
    settings_model = LanguageModelSettings
    default_parameters: ClassVar[Mapping[str, Any]] = {
        "cell": ["lstm", "gru"],
        "vocabulary": ["char", "greedy"],
    }
    model_suffix = ""

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        super().__init__(settings, folder)
        options = self.options
        self.metrics = (
            *("bits_per_character", "loss", "baseline_bits_per_character"),
            *(() if options.holdout else ("bits_per_character_std", "loss_std")),
            *(("compile_rate",) if options.samples else ()),
            *COST_METRICS,
        )
        source = self._source()
        self._corpus_path = prepare_corpus([source], options.defines)
        corpus = Corpus(self._corpus_path)
        corpus.check_usable(str(source))
        if options.samples:
            Compiler()
        # The greedy vocabulary makes the fewest tokens of a text.
        vocabulary = Vocabulary.of("greedy", corpus.texts)
        if unknown := set(options.prompt) - set(vocabulary.tokens):
            raise InputError(f"{min(unknown)!r} is not in the corpus; remove it", "settings.prompt")
        self._tokens = min(len(vocabulary.encode("".join(fold.training))) for fold in self._folds(corpus))
        for name in sorted(options.model_fields_set):
            self.check_value(name, getattr(options, name), f"settings.{name}")

    def files(self) -> list[Path]:
        return [self._corpus_path]

    def check_value(self, name: str, value: Any, key: str) -> None:
        if name == "batch_size":
            self._check_batch(value, self._fixed("sequence_length"), key)
        elif name == "sequence_length":
            self._check_batch(self._fixed("batch_size"), value, key)

    def evaluator(self, placement: Placement) -> "LanguageModelEvaluator":
        from tunewright_trainables.models.language_model.evaluator import LanguageModelEvaluator

        corpus = Corpus(placement.path(self._corpus_path))
        folds = self._folds(corpus)
        return LanguageModelEvaluator(self.base, self.options, corpus, folds, self.identity(placement))

    def _source(self) -> Path:
        if self.options.corpus:
            return Path(os.path.normpath(self.folder / Path(self.options.corpus).expanduser()))
        package = importlib.util.find_spec("gputools")
        if package is None or package.origin is None:
            raise InputError(
                "name a folder of OpenCL source, or for an example: pip install 'tunewright[examples]'",
                "settings.corpus",
            )
        return Path(package.origin).parent

    def _folds(self, corpus: Corpus) -> list[FoldText]:
        options = self.options
        splits = plain_folds(
            len(corpus.texts), options.folds, options.fold_seed, options.holdout, "distinct good files"
        )
        folds = [FoldText.of(corpus.texts, split.training, split.held_out) for split in splits]
        if not all(fold.held_out for fold in folds):
            raise InputError(
                "the held-out files hold only what training files have too; add files, or change `fold_seed`",
                "settings.corpus",
            )
        return folds

    def _fixed(self, name: str) -> int:
        """A setting that is not given may yet be in the space, so it counts as its least value."""
        return getattr(self.options, name) if name in self.options.model_fields_set else 1

    def _check_batch(self, batch_size: int, sequence_length: int, key: str) -> None:
        if batch_size * sequence_length > self._tokens:
            raise InputError(
                f"a batch of {batch_size * sequence_length} tokens or more is over the {self._tokens} that a "
                "fold trains on; lower batch_size or sequence_length, or add files",
                key,
            )
