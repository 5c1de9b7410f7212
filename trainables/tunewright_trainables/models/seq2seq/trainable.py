"""The `seq2seq` trainable, as the driver sees it: checks settings, data and resources, without TensorFlow."""

import csv
import io
import json
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tunewright.core.errors import InputError
from tunewright.core.options import Resources
from tunewright.core.trainable import Outline, Placement
from tunewright.core.trial import Metrics, Trial
from tunewright_trainables.models.base import COST_METRICS, TrainsOnExamples
from tunewright_trainables.models.seq2seq.dataset import load_splits
from tunewright_trainables.models.seq2seq.options import Hyperparameters, Seq2seqSettings
from tunewright_trainables.models.seq2seq.text import find_cmudict

if TYPE_CHECKING:
    from tunewright_trainables.models.seq2seq.learner import Seq2seqEvaluator

_SCORES = ("exact_match", "token_error", "loss")


class Throughput:
    def __init__(self, warmup_steps: int, window_steps: int) -> None:
        self._warmup_steps, self._window_steps = warmup_steps, window_steps
        self._steps: list[tuple[int, float]] = []

    def add_step(self, tokens: int, seconds: float) -> None:
        self._steps.append((tokens, seconds))

    def windows(self) -> list[float]:
        """The rate in each full window after the warm-up; until one is full, in the part there is."""
        steps = self._steps[self._warmup_steps :]
        size = min(self._window_steps, len(steps)) or 1
        windows = (steps[start : start + size] for start in range(0, len(steps) - size + 1, size))
        return [sum(tokens for tokens, _ in each) / sum(seconds for _, seconds in each) for each in windows]

    def metrics(self) -> Metrics:
        rates = self.windows()
        return {
            "tokens_per_second": statistics.fmean(rates) if rates else None,
            "tokens_per_second_std": statistics.pstdev(rates) if rates else None,
        }


def windows_table(trials: Iterable[Trial]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["trial", "window", "tokens_per_second", "parameters"])
    for trial in sorted(trials, key=lambda trial: trial.number):
        for window, rate in enumerate(trial.metrics.get("windows", ()), 1):
            writer.writerow([trial.number, window, rate, json.dumps(trial.params)])
    return text.getvalue()


class Seq2seq(TrainsOnExamples[Seq2seqSettings]):
    objective: Mapping[str, str] = {"minimize": "token_error"}
    hyperparameters = Hyperparameters
    settings_model = Seq2seqSettings
    default_parameters: ClassVar[Mapping[str, Any]] = {"units": [64, 128], "learning_rate": [0.001, 0.003]}

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        super().__init__(settings, folder)
        options = self.options
        if options.bench_steps:
            self.objective = {"maximize": "tokens_per_second"}
        self.metrics = (
            *_SCORES,
            *(f"{name}_std" for name in _SCORES if options.holdout is None),
            "tokens_per_second",
            "tokens_per_second_std",
            "baseline_exact_match",
            "baseline_token_error",
            *COST_METRICS,
        )
        named = {"source": options.source, "target": options.target}
        self._files = [self.locate(name, f"settings.{side}") for side, name in named.items() if name]
        self._files = self._files or [find_cmudict()]
        self.note_training_rows(min(len(split.source) for split in load_splits(self._files, options)))

    @classmethod
    def outline(cls) -> Outline:
        return replace(
            super().outline(), objective_note="With `bench_steps`, it is to maximize tokens_per_second."
        )

    def check_resources(self, resources: Resources, varied: Mapping[str, Sequence[Any]]) -> None:
        def values(name: str) -> tuple[Sequence[int], str]:
            return (
                (varied[name], f"space.{name}") if name in varied else ([self.base[name]], f"settings.{name}")
            )

        (counts, key), (batch_sizes, batch_key) = values("num_gpus"), values("batch_size")
        self.check_value("batch_size", max(batch_sizes), batch_key)
        most, given = max(counts), math.ceil(1 if resources.gpus is None else resources.gpus)
        if given and most > given:
            raise InputError(
                f"{most} replicas need {most} GPUs, and a trial gets at most {given}; set `resources.gpus` "
                f"to {most}, or to 0 to try them on logical devices of the CPU",
                key,
            )
        if most < given:
            raise InputError(
                f"is at most {most}, so {given - most} of each trial's {given} GPUs would stay idle; "
                f"raise it to {given}, or set `resources.gpus` to {most}",
                key,
            )

    def result_files(self, trials: Sequence[Trial]) -> dict[str, str]:
        return {"windows.csv": windows_table(trials)} if self.options.bench_steps else {}

    def identity(self, placement: Placement) -> str | None:
        # A benchmark taken from a checkpoint would have timed nothing.
        return None if self.options.bench_steps else super().identity(placement)

    def evaluator(self, placement: Placement) -> "Seq2seqEvaluator":
        from tunewright_trainables.models.seq2seq.replicas import make_room_for_replicas

        make_room_for_replicas(placement)
        from tunewright_trainables.models.seq2seq.learner import Seq2seqEvaluator

        load = partial(load_splits, list(map(placement.path, self._files)), self.options)
        return Seq2seqEvaluator(self.options, load, self.base, self.identity(placement))
