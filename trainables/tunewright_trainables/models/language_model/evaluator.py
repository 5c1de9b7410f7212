"""The `language_model` trainable on a worker."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from tunewright.core.trial import Metrics, Params
from tunewright_trainables.corpus.compiler import Compiler
from tunewright_trainables.corpus.database import Corpus
from tunewright_trainables.corpus.vocabulary import Vocabulary
from tunewright_trainables.data.cache import content_key
from tunewright_trainables.models.evaluator import ModelEvaluator
from tunewright_trainables.models.language_model.archive import write_archive
from tunewright_trainables.models.language_model.learner import LanguageLearner
from tunewright_trainables.models.language_model.text import FoldText
from tunewright_trainables.models.language_model.trainable import Hyperparameters, LanguageModelSettings
from tunewright_trainables.models.training import fit


class LanguageModelEvaluator(ModelEvaluator[Hyperparameters]):
    def __init__(
        self,
        base: dict[str, Any],
        settings: LanguageModelSettings,
        corpus: Corpus,
        folds: Sequence[FoldText],
        identity: str | None,
    ) -> None:
        super().__init__(Hyperparameters, base, len(folds), identity)
        if settings.samples:
            Compiler()  # A worker without one fails here, and not after each training.
        self._settings, self._corpus, self._folds = settings, corpus, folds
        self._baseline = fmean(fold.baseline_bits_per_character() for fold in folds)

    def learner(self, options: Hyperparameters) -> LanguageLearner:
        return self._learner(options, self._folds)

    def constant_metrics(self) -> Metrics:
        return {"baseline_bits_per_character": self._baseline}

    def write_model(self, params: Params, seed: int, path: Path) -> None:
        options, corpus = self.options(params), self._corpus
        everything = FoldText.of(corpus.texts, range(len(corpus.texts)), ())
        learner = fit(lambda: self._learner(options, [everything]), options, seed)
        samples = learner.samples()
        metadata = {
            "trainable": "language_model",
            "settings": self._settings.model_dump() | options.model_dump(),
            "seed": seed,
            "tokens": learner.vocabulary.tokens,
            "corpus": {"hash": content_key([corpus.path]), **corpus.facts, **corpus.statistics()},
            "samples": [{"quality": verdict.quality, "reason": verdict.reason} for _, verdict in samples],
            "versions": {name: version(name) for name in ("tunewright", "keras")},
        }
        write_archive(learner.model, metadata, [text for text, _ in samples], path)

    def _learner(self, options: Hyperparameters, folds: Sequence[FoldText]) -> LanguageLearner:
        vocabulary = Vocabulary.of(options.vocabulary, self._corpus.texts)
        return LanguageLearner(options, self._settings, vocabulary, folds)
