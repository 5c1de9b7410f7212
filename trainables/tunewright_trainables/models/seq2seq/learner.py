"""`seq2seq` on a worker: an epoch of bucketed batches, its speed, and the held-out scores."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tunewright.core.trial import Metrics, Params, Status, TrialFailure
from tunewright_trainables.models.evaluator import ModelEvaluator
from tunewright_trainables.models.learner import KerasLearner, Turn, build_optimizer
from tunewright_trainables.models.seq2seq import replicas
from tunewright_trainables.models.seq2seq.dataset import Rows, Split, quality
from tunewright_trainables.models.seq2seq.network import Network
from tunewright_trainables.models.seq2seq.options import Hyperparameters, Seq2seqSettings
from tunewright_trainables.models.seq2seq.text import Tokens, Vocabulary, bucketed_batches
from tunewright_trainables.models.seq2seq.trainable import Throughput
from tunewright_trainables.models.training import fit

_SCORING_BATCH_SIZE = 256
_VOCABULARY_MULTIPLE = 8


class Seq2seqLearner(KerasLearner):
    def __init__(self, options: Hyperparameters, splits: Sequence[Split], settings: Seq2seqSettings) -> None:
        self._options, self._splits, self._steps = options, splits, settings.bench_steps
        self._throughput = Throughput(settings.warmup_steps, settings.window_steps)
        sources = self._same_size([split.source_vocabulary for split in splits])
        self._targets = self._same_size([split.target_vocabulary for split in splits])
        self.network = Network(options, sources[0], self._targets[0])
        super().__init__(self.network.model, build_optimizer(options))
        self._step = replicas.training_step(self.model, self.optimizer, options.num_gpus)
        self._score_batch = tf.function(self._loss_and_outputs, autograph=False).get_concrete_function(
            replicas.TOKENS, replicas.TOKENS
        )

    def run_epoch(self, turn: Turn) -> Metrics:
        split = self._splits[turn.fold]
        self.optimizer.learning_rate = turn.learning_rate
        for rows in itertools.islice(self._batches(split, turn.rng), self._steps):
            started = time.perf_counter()
            source, target = _trimmed(split.source[rows]), _trimmed(split.target[rows])
            self._step(source, target)
            # Each target's end mark is not text.
            tokens = int(np.count_nonzero(source) + np.count_nonzero(target)) - len(rows)
            self._throughput.add_step(tokens, time.perf_counter() - started)
        self.finished = self._steps is not None
        return self._score(split, self._targets[turn.fold]) | self._throughput.metrics()

    def closing_metrics(self) -> Metrics:
        return self._throughput.metrics() | {"windows": self._throughput.windows()} if self._steps else {}

    def _same_size(self, vocabularies: Sequence[Vocabulary]) -> list[Vocabulary]:
        """The folds take turns in one network."""
        size = max(len(vocabulary.tokens) for vocabulary in vocabularies)
        if self._options.pad_vocabulary:
            size += -size % _VOCABULARY_MULTIPLE
        return [vocabulary.padded_to(size) for vocabulary in vocabularies]

    def _batches(self, split: Split, rng: np.random.Generator) -> Iterator[np.ndarray]:
        lengths = np.maximum(np.count_nonzero(split.source, axis=1), np.count_nonzero(split.target, axis=1))
        for _ in range(self._steps or 1):
            yield from bucketed_batches(lengths, self._options.buckets, self._options.batch_size, rng)

    def _loss_and_outputs(self, source: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The limit comes from training, as the held-out target's length would be a hint.
        longest = max(split.target.shape[1] for split in self._splits)
        loss = replicas.summed_loss(target, self.model(replicas.inputs_for(source, target)))
        return loss, self.network.translate(source, longest)

    def _score(self, split: Split, vocabulary: Vocabulary) -> Metrics:
        total, outputs = 0.0, list[Tokens]()
        for start in range(0, len(split.accepted), _SCORING_BATCH_SIZE):
            rows = slice(start, start + _SCORING_BATCH_SIZE)
            batch = (_trimmed(side[rows]) for side in (split.held_out_source, split.held_out_target))
            loss, numbers = self._score_batch(*map(tf.constant, batch))
            total += float(loss)
            outputs += map(vocabulary.decode, numbers.numpy().tolist())
        return quality(outputs, split.accepted) | {"loss": total / np.count_nonzero(split.held_out_target)}


def _trimmed(rows: Rows) -> Rows:
    return np.array(rows[:, : np.count_nonzero(rows.any(axis=0))])


class Seq2seqEvaluator(ModelEvaluator[Hyperparameters]):
    def __init__(
        self, settings: Seq2seqSettings, load: Callable[..., list[Split]], base: Params, identity: str | None
    ) -> None:
        self._settings, self._load, self._splits = settings, load, load()
        super().__init__(Hyperparameters, base, len(self._splits), identity)

    def learner(self, options: Hyperparameters) -> Seq2seqLearner:
        if options.num_gpus > (count := len(replicas.devices())):
            message = f"num_gpus is {options.num_gpus}, and TensorFlow sees {count} devices in this trial"
            raise TrialFailure(Status.FAILED, message)
        return Seq2seqLearner(options, self._splits, self._settings)

    def constant_metrics(self) -> Metrics:
        return {
            f"baseline_{name}": statistics.fmean(split.baseline[name] for split in self._splits)
            for name in self._splits[0].baseline
        }

    def write_model(self, params: Params, seed: int, path: Path) -> None:
        # Replicas change the speed only, and this machine may lack the search's GPUs.
        options, splits = self.options(params | {"num_gpus": 1}), self._load(refit=True)
        in_full = self._settings.model_copy(update={"bench_steps": None})
        learner = fit(lambda: Seq2seqLearner(options, splits, in_full), options, seed)
        learner.network.with_vocabularies().save(path)
