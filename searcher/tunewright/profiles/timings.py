"""The time of each profile on each shape, from trials or from a table that was recorded elsewhere."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.trial import Params, Status, Trial
from tunewright.core.values import canonical
from tunewright.formats.tables import Table, read_table
from tunewright.ledger.metadata import problem_key
from tunewright.profiles.selector import CrossValidation, checked_table, cross_validate, train_forest
from tunewright_kernels.profiles.forest import LARGEST_SIZE, Forest

# Gaps have a cause if the sizes explain this share of them.
_TELLING_GAPS = 0.1
_FEWEST_TO_TELL_BY, _MOST_TO_TELL_BY = 8, 2000


@dataclass(frozen=True)
class TimingTable:
    size_names: tuple[str, ...]
    shapes: list[tuple[int, ...]]
    profiles: list[Params]
    # A row for each shape: NaN where a profile was not measured, infinity where it failed or fell short.
    times: np.ndarray
    weights: np.ndarray
    seed: int = 0
    # By profile and size, as `launch_tiles` gives them.
    tiles: np.ndarray | None = None
    # For each shape, why it was sampled: a `Purpose`, or "" if it was tuned. None if none was sampled.
    purposes: np.ndarray | None = None
    # Whether it was timed elsewhere, so that no constraint says where a profile applies.
    is_recorded: bool = False

    @classmethod
    def from_trials(
        cls,
        trials: Sequence[Trial],
        profiles: Sequence[Params],
        weights: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> Self:
        """The trials are of one operation and type on one kind of device. `weights` is a run's."""
        problems = {str(trial.problem): trial.problem for trial in trials if trial.problem}
        # Where several runs timed a cell, a finalist's figure is the one to keep.
        timings = {
            (str(trial.problem), canonical(trial.params)): (
                trial.metrics["time_ms"] if trial.ok and not trial.missed else math.inf
            )
            for trial in sorted(trials, key=lambda trial: (not trial.ok, trial.finalist))
            if trial.status not in (Status.LOST, Status.STOPPED)
        }
        keys = list(map(canonical, profiles))
        return cls(
            tuple(next(iter(problems.values())).sizes),
            [tuple(problem.sizes.values()) for problem in problems.values()],
            list(profiles),
            np.array([[timings.get((name, key), math.nan) for key in keys] for name in problems], float),
            np.array([(weights or {}).get(problem_key(problem), 1.0) for problem in problems.values()]),
            seed,
        )

    def keeping(self, columns: Sequence[int]) -> Self:
        return replace(
            self,
            profiles=[self.profiles[at] for at in columns],
            times=self.times[:, list(columns)],
            tiles=None if self.tiles is None else self.tiles[list(columns)],
        )

    def only(self, chosen: np.ndarray) -> Self:
        """With the shapes that this mask marks."""
        return replace(
            self,
            shapes=list(itertools.compress(self.shapes, chosen)),
            times=self.times[chosen],
            weights=self.weights[chosen],
            purposes=None if self.purposes is None else self.purposes[chosen],
        )

    def usable(self) -> Self:
        """With the shapes on which some profile worked."""
        return self.only(np.isfinite(self.times).any(axis=1))

    @cached_property
    def sizes(self) -> np.ndarray:
        """As the forest reads them."""
        sizes = np.array(self.shapes, np.int64).reshape(len(self.shapes), len(self.size_names))
        return sizes.clip(1, LARGEST_SIZE)

    @cached_property
    def fractions(self) -> np.ndarray:
        """Of each shape's best speed: 0 where a profile failed, and NaN where it was not measured."""
        return checked_table(self.size_names, self.shapes, self.times, self.weights)[1]

    @property
    def is_sampled(self) -> np.ndarray:
        return np.zeros(len(self.shapes), bool) if self.purposes is None else self.purposes != ""

    @cached_property
    def has_telling_gaps(self) -> bool:
        """Whether the sizes foretell which profiles lack a time, so that those do not apply there.

        Gaps that are strewn at random say only that not everything was timed.
        """
        from sklearn.ensemble import ExtraTreesRegressor

        if not self.is_recorded or len(self.shapes) < _FEWEST_TO_TELL_BY or len(self.profiles) < 2:
            return False
        rows = np.random.default_rng(self.seed).permutation(len(self.shapes))[:_MOST_TO_TELL_BY]
        sizes, gaps, half = self.sizes[rows], np.isnan(self.times[rows]), len(rows) // 2
        features = np.log2(np.hstack([sizes, sizes & -sizes]))
        forest = ExtraTreesRegressor(10, min_samples_leaf=2, random_state=self.seed)
        guesses = forest.fit(features[:half], gaps[:half]).predict(features[half:])
        errors = [np.sum((gaps[half:] - each) ** 2) for each in (guesses, gaps[:half].mean(axis=0))]
        return bool(errors[0] < (1 - _TELLING_GAPS) * errors[1])

    @cached_property
    def forest(self) -> Forest | None:
        return train_forest(self.size_names, self.shapes, self.times, weights=self.weights, seed=self.seed)

    def predict(self, sizes: Mapping[str, int]) -> list[float]:
        if self.forest is None:
            return [1.0] * len(self.profiles)
        return self.forest.predict([sizes[name] for name in self.size_names])

    def cross_validate(self) -> CrossValidation | None:
        return cross_validate(self.size_names, self.shapes, self.times, weights=self.weights, seed=self.seed)


def read_timings(
    path: Path, sizes: Sequence[str], params: Sequence[str], time: str, where: Mapping[str, str]
) -> TimingTable:
    """Reads a table with a row for each shape and candidate.

    An empty time is a failure, a missing row is unknown, and repeated rows give their median.
    """
    table = read_table(path)
    if not (sizes and params):
        columns = ", ".join(table.names)
        raise InputError(
            f"say which columns are --sizes and which are --params; it has {columns}", file=str(path)
        )
    shapes = list(zip(*map(table.integers, sizes), strict=True))
    candidates = list(zip(*map(table.column, params), strict=True))
    times = table.numbers(time)
    cells = defaultdict(list)
    for row in _rows_where(table, where):
        if (value := times[row]) is not None and value <= 0:
            raise table.error(row, table.find(time), "a time must be above 0; leave it empty for a failure")
        cells[shapes[row], candidates[row]].append(math.inf if value is None or math.isnan(value) else value)
    rows = {shape: at for at, shape in enumerate(dict.fromkeys(shape for shape, _ in cells))}
    columns_of = {
        candidate: at for at, candidate in enumerate(dict.fromkeys(candidate for _, candidate in cells))
    }
    matrix = np.full((len(rows), len(columns_of)), math.nan)
    for (shape, candidate), repeats in cells.items():
        matrix[rows[shape], columns_of[candidate]] = statistics.median(repeats)
    if not np.isfinite(matrix).any():
        raise InputError(
            f"has no time in `{time}` in the rows asked for; check --where and --time", file=str(path)
        )
    profiles = [dict(zip(map(table.find, params), candidate, strict=True)) for candidate in columns_of]
    names = tuple(map(table.find, sizes))
    return TimingTable(names, list(rows), profiles, matrix, np.ones(len(rows)), is_recorded=True)


def _rows_where(table: Table, where: Mapping[str, str]) -> list[int]:
    rows = list(range(len(table)))
    for name, wanted in where.items():
        cells = table.column(name)
        spellings = {
            cell: {str(cell).lower(), f"{cell:g}" if isinstance(cell, float) else ""} for cell in set(cells)
        }
        rows = [row for row in rows if str(wanted).lower() in spellings[cells[row]]]
    return rows
