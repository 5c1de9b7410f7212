"""The time of each profile on each shape."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tunewright.core.trial import Params, Status, Trial, canonical
from tunewright.profiles.selector import CrossValidation, cross_validate, train_forest
from tunewright_kernels.profiles.forest import Forest


@dataclass(frozen=True)
class TimingTable:
    size_names: tuple[str, ...]
    shapes: list[tuple[int, ...]]
    profiles: list[Params]
    # A row for each shape: NaN where a profile was not measured, infinity where it failed or fell short.
    times: np.ndarray
    weights: np.ndarray
    seed: int = 0

    @classmethod
    def from_trials(
        cls,
        trials: Sequence[Trial],
        profiles: Sequence[Params],
        weights: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> Self:
        """The trials are of one operation and type on one kind of device. `weights` is by problem."""
        problems = {str(trial.problem): trial.problem for trial in trials if trial.problem}
        # Where several runs timed a cell, a finalist's figure is the one to keep.
        timings = {
            (str(trial.problem), canonical(trial.params)): (
                trial.metrics["time_ms"] if trial.ok and not trial.missed else math.inf
            )
            for trial in sorted(trials, key=lambda trial: (not trial.ok, trial.finalist))
            if trial.status is not Status.LOST
        }
        keys = list(map(canonical, profiles))
        return cls(
            tuple(next(iter(problems.values())).sizes),
            [tuple(problem.sizes.values()) for problem in problems.values()],
            list(profiles),
            np.array([[timings.get((name, key), math.nan) for key in keys] for name in problems]),
            np.array([(weights or {}).get(name, 1.0) for name in problems]),
            seed,
        )

    def keeping(self, columns: Sequence[int]) -> Self:
        return replace(
            self, profiles=[self.profiles[at] for at in columns], times=self.times[:, list(columns)]
        )

    @cached_property
    def forest(self) -> Forest | None:
        return train_forest(self.size_names, self.shapes, self.times, weights=self.weights, seed=self.seed)

    def predict(self, sizes: Mapping[str, int]) -> list[float]:
        if self.forest is None:
            return [1.0] * len(self.profiles)
        return self.forest.predict([sizes[name] for name in self.size_names])

    def cross_validate(self) -> CrossValidation | None:
        return cross_validate(self.size_names, self.shapes, self.times, weights=self.weights, seed=self.seed)
