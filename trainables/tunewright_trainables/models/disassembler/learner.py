"""The `disassembler` trainable on a worker: trains its network block by block."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tunewright.core.trial import Metrics, Params
from tunewright_trainables.models.disassembler.network import Network
from tunewright_trainables.models.disassembler.scoring import score, score_baseline
from tunewright_trainables.models.disassembler.store import Store
from tunewright_trainables.models.disassembler.trainable import Hyperparameters
from tunewright_trainables.models.evaluator import ModelEvaluator
from tunewright_trainables.models.learner import KerasLearner, Turn, build_optimizer
from tunewright_trainables.models.training import fit

_CODES = [tf.TensorSpec([None, None], tf.uint8)] * 2


class DisassemblerLearner(KerasLearner):
    def __init__(self, options: Hyperparameters, store: Store, folds: Sequence[range]) -> None:
        self.network = Network(options)
        super().__init__(self.network.model, build_optimizer(options))
        self._store, self._folds, self._batch_size = store, folds, options.batch_size
        self._train = tf.function(self._train_batch, input_signature=_CODES, autograph=False)
        self._predict = tf.function(self._predict_batch, input_signature=_CODES, autograph=False)

    def run_epoch(self, turn: Turn) -> Metrics:
        """A fold with nothing held out has no scores."""
        held_out = self._folds[turn.fold]
        self.optimizer.learning_rate = turn.learning_rate
        for opcodes, texts in self._store.training_batches(held_out, self._batch_size, turn.rng):
            self._train(opcodes, texts)
        return score(self._predict, self._store.blocks(held_out)) if held_out else {}

    def _train_batch(self, opcodes: tf.Tensor, texts: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self._losses(_trim(opcodes), texts, training=True))
        weights = self.model.trainable_variables
        gradients = list(map(tf.convert_to_tensor, tape.gradient(loss, weights)))
        self.optimizer.apply(tf.clip_by_global_norm(gradients, 1.0)[0], weights)

    def _predict_batch(self, opcodes: tf.Tensor, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        opcodes = _trim(opcodes)
        loss = tf.reduce_sum(self._losses(opcodes, texts, training=False))
        return self.network.translate(opcodes, self._store.text_width), loss

    def _losses(self, opcodes: tf.Tensor, texts: tf.Tensor, *, training: bool) -> tf.Tensor:
        """One for each character, and one for each text's end."""
        texts = tf.pad(_trim(texts), [[0, 0], [0, 1]])
        previous = tf.pad(texts[:, :-1], [[0, 0], [1, 0]])
        logits = self.model([opcodes, previous], training=training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(texts, logits)
        return tf.boolean_mask(losses, (texts > 0) | (previous > 0))


def _trim(codes: tf.Tensor) -> tf.Tensor:
    """Without the columns that are padding in every row."""
    return tf.cast(codes[:, : tf.reduce_max(tf.math.count_nonzero(codes, 1, dtype=tf.int32))], tf.int32)


class DisassemblerEvaluator(ModelEvaluator[Hyperparameters]):
    def __init__(
        self, base: dict[str, Any], store: Store, folds: Sequence[range], identity: str | None
    ) -> None:
        super().__init__(Hyperparameters, base, len(folds), identity)
        self._store, self._folds = store, folds
        scores = [score_baseline(store, fold) for fold in folds]
        self._baseline: Metrics = {
            name: float(np.mean([fold[name] for fold in scores])) for name in scores[0]
        }

    def learner(self, options: Hyperparameters) -> DisassemblerLearner:
        return DisassemblerLearner(options, self._store, self._folds)

    def constant_metrics(self) -> Metrics:
        return self._baseline

    def write_model(self, params: Params, seed: int, path: Path) -> None:
        options = self.options(params)
        folds, checkpoint = self._folds, self.checkpoint(options, seed)
        if self.fold_count > 1:
            folds, checkpoint = [range(0)], None
        learner = fit(lambda: DisassemblerLearner(options, self._store, folds), options, seed, checkpoint)
        learner.network.translator(self._store.text_width).save(path)
