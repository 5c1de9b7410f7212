"""Tokens per second, window by window, and the results file that lists the windows."""

import csv
import io
import json
import statistics
from collections.abc import Iterable

from tunewright.core.trial import Metrics, Trial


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
