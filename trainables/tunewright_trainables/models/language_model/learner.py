"""An epoch of the language model, and its samples."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from tunewright.core.trial import Metrics
from tunewright_trainables.corpus.compiler import Compiler, Verdict
from tunewright_trainables.corpus.definitions import split_definitions
from tunewright_trainables.corpus.vocabulary import Vocabulary
from tunewright_trainables.models.language_model.network import Network
from tunewright_trainables.models.language_model.text import START, FoldText, windows
from tunewright_trainables.models.language_model.trainable import Hyperparameters, LanguageModelSettings
from tunewright_trainables.models.learner import KerasLearner, Turn, build_optimizer

# Fixed, so that no hyperparameter changes how much context a scored token has.
_SCORING_LANES = 16
_SCORING_LENGTH = 128


class LanguageLearner(KerasLearner):
    def __init__(
        self,
        options: Hyperparameters,
        settings: LanguageModelSettings,
        vocabulary: Vocabulary,
        folds: Sequence[FoldText],
    ) -> None:
        self.network = Network(options, len(vocabulary))
        super().__init__(self.network.model, build_optimizer(options))
        self.vocabulary = vocabulary
        self._options, self._settings, self._folds = options, settings, folds
        self._start = int(vocabulary.encode(START)[0])
        self._train = tf.function(
            partial(self.network.read, optimizer=self.optimizer),
            [tf.TensorSpec([None, options.batch_size, options.sequence_length], tf.int32)] * 2,
            autograph=False,
        )
        self._score = tf.function(
            partial(self.network.read, optimizer=None),
            [tf.TensorSpec([None, _SCORING_LANES, _SCORING_LENGTH], tf.int32)] * 2,
            autograph=False,
        )

    def run_epoch(self, turn: Turn) -> Metrics:
        """A fold with nothing held out has no scores."""
        fold, options = self._folds[turn.fold], self._options
        shuffled = "".join(fold.training[index] for index in turn.rng.permutation(len(fold.training)))
        self.optimizer.learning_rate = turn.learning_rate
        tokens = self.vocabulary.encode(shuffled)
        self._train(*windows(tokens, self._start, options.batch_size, options.sequence_length))
        return self.score("".join(fold.held_out)) if fold.held_out else {}

    def score(self, text: str) -> Metrics:
        tokens = self.vocabulary.encode(text)
        nats = float(self._score(*windows(tokens, self._start, _SCORING_LANES, _SCORING_LENGTH)))
        return {"bits_per_character": nats / math.log(2) / len(text), "loss": nats / len(tokens)}

    def closing_metrics(self) -> Metrics:
        good = [verdict.quality == "good" for _, verdict in self.samples()]
        return {"compile_rate": float(np.mean(good))} if good else {}

    def samples(self) -> list[tuple[str, Verdict]]:
        """The same weights always give the same samples."""
        settings = self._settings
        if not settings.samples:
            return []
        prompts = np.tile(self.vocabulary.encode(START + settings.prompt), (settings.samples, 1))
        draw = tf.function(self.network.draw, autograph=False)
        drawn = draw(tf.constant(prompts), settings.sample_length, self._options.temperature).numpy()
        texts = [_complete(settings.prompt, self.vocabulary.decode(row)) for row in drawn]
        return list(zip(texts, map(Compiler().judge, texts), strict=True))


def _complete(prompt: str, continuation: str) -> str:
    """Cut after the definition that the prompt leaves open, if that ever ends."""
    wanted = len(list(split_definitions(prompt))) + 1
    definitions = list(split_definitions(prompt + continuation))
    return "".join(definitions[:wanted]) if len(definitions) >= wanted else prompt + continuation
