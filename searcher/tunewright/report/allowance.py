"""How much of a run may go on the page, which has a limit on its size."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from tunewright.core.trial import Trial


@dataclass(frozen=True)
class Allowance:
    dots: int = 1_500
    dots_per_effect: int = 300
    curves: int = 120
    bars: int = 2_000
    causes: int = 20
    listed_rows: int = 200
    detailed_trials: int = 300
    log_characters: int = 3_000
    table_bytes: int = 7_500_000
    # For further logs, the failed trials' first. They get up to four times this if the table leaves room.
    log_bytes: int = 700_000

    def divided(self, parts: int) -> Self:
        return type(self)(*(max(getattr(self, each.name) // parts, 3) for each in fields(self)))


def allowances(trial_counts: Sequence[int]) -> list[Allowance]:
    """For the runs that share a page. Short ones take little from the others."""
    whole = Allowance()
    parts = max(math.ceil(sum(min(count, whole.bars) for count in trial_counts) / whole.bars), 1)
    weights = [count + whole.bars for count in trial_counts]
    return [
        replace(whole.divided(parts), table_bytes=whole.table_bytes * weight // sum(weights))
        for weight in weights
    ]


def evenly(count: int, limit: int) -> np.ndarray:
    """At most `limit` of the indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int)


def thinned(trials: Sequence[Trial], limit: int, keep: Container[int]) -> list[int]:
    """The indices of a sample, and of the trials whose numbers are to be kept.

    It is random, since every n-th trial of a grid could share one value of a parameter.
    """
    sample = np.random.default_rng(0).permutation(len(trials))[:limit].tolist()
    return sorted({*sample, *(at for at, trial in enumerate(trials) if trial.number in keep)})
