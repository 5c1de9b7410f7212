"""Trains a forest on the timings of a few shapes as they are, and measures how well a forest picks.

Times are a table of shapes by profiles, in any one unit: nan is unknown and inf is failed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tunewright_kernels.profiles.forest import (
    FULL_SPEED,
    LARGEST_SIZE,
    Feature,
    Forest,
    Split,
    feature_values,
)

TREE_COUNT = 32
THRESHOLD_DIGITS = 4
# A guess at an unknown cell is scaled by this, so that it never beats a measured winner.
GUESS_DISCOUNT = 0.9


@dataclass(frozen=True)
class Accuracy:
    """How near a way of choosing comes to the oracle, which takes each shape's fastest profile.

    A first choice that failed on the shape or was not measured there gives way to the next that worked.
    """

    geometric_mean: float
    worst: float
    nrmse: float  # root mean square of the speed lost, with each shape's best speed as 1
    fractions: tuple[float, ...]  # for each shape; nan where no profile worked
    gave_way: tuple[bool, ...]  # for each shape, whether the first choice did

    @property
    def fallbacks(self) -> int:
        return sum(self.gave_way)


@dataclass(frozen=True)
class CrossValidation(Accuracy):
    """The forest's accuracy on shapes it did not see, beside the best single profile's in hindsight."""

    best_single: Accuracy
    best_single_index: int


class Trees(NamedTuple):
    """The trees of a `Forest`, which here predict for many shapes at once."""

    roots: tuple[int, ...]
    splits: tuple[Split, ...]
    leaves: tuple[tuple[int, ...], ...]

    def predict(self, rows: ArrayLike) -> np.ndarray:
        """For each row of feature values, each profile's mean leaf value."""
        values, leaves = np.asarray(rows, np.float32), np.array(self.leaves)
        splits = np.array(self.splits, float).reshape(-1, 4)
        feature, left, right = splits[:, [0, 2, 3]].astype(int).T
        votes = np.zeros((len(values), leaves.shape[1]))
        for root in self.roots:
            nodes = np.full(len(values), root)
            while len(walking := np.flatnonzero(nodes >= 0)):
                at = nodes[walking]
                nodes[walking] = np.where(values[walking, feature[at]] <= splits[at, 1], left[at], right[at])
            votes += leaves[~nodes]
        return votes / len(self.roots)


def train_forest(
    size_names: Sequence[str],
    shapes: Sequence[Sequence[int]],
    times: np.ndarray,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Forest | None:
    """None when there is nothing to learn: no sizes, one profile, or no shape on which any worked."""
    sizes, fractions, importance = checked_table(size_names, shapes, times, weights)
    usable = (fractions > 0).any(axis=1)
    if not size_names or fractions.shape[1] < 2 or not usable.any():
        return None
    return as_forest(*fit_regressor(sizes[usable], fractions[usable], importance[usable], seed))


def cross_validate(
    size_names: Sequence[str],
    shapes: Sequence[Sequence[int]],
    times: np.ndarray,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
    folds: int = 20,
) -> CrossValidation | None:
    """Leave-one-out up to `folds` shapes, else k-fold. None with fewer than two shapes that worked."""
    from sklearn.model_selection import KFold

    sizes, fractions, importance = checked_table(size_names, shapes, times, weights)
    usable = np.flatnonzero((fractions > 0).any(axis=1))
    if len(usable) < 2:
        return None
    scores = np.zeros_like(fractions)
    for seen, unseen in KFold(min(folds, len(usable)), shuffle=True, random_state=seed).split(usable):
        if fractions.shape[1] == 1:
            break  # there is nothing to choose
        rows = usable[seen]
        forest = as_forest(*fit_regressor(sizes[rows], fractions[rows], importance[rows], seed))
        scores[usable[unseen]] = [forest.predict(shape) for shape in sizes[usable[unseen]].tolist()]
    return judge(scores, fractions, importance)


def judge(scores: np.ndarray, fractions: np.ndarray, weights: np.ndarray) -> CrossValidation:
    """How the profiles that score highest fare, on shapes where some profile worked."""
    # By geometric mean, as reported; the floor puts profiles that work on more shapes first.
    overall = weights @ np.log(np.fmax(fractions, 1 / FULL_SPEED))
    return CrossValidation(
        **vars(_accuracy(scores, fractions, weights)),
        best_single=_accuracy(np.broadcast_to(overall, fractions.shape), fractions, weights),
        best_single_index=int(overall.argmax()),
    )


def checked_table(
    size_names: Sequence[str], shapes: Sequence[Sequence[int]], times: np.ndarray, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sizes, fractions of each shape's best speed (0 failed, nan unknown) and weights, a row per shape."""
    times = np.asarray(times, dtype=float)
    importance = np.ones(len(shapes)) if weights is None else np.asarray(weights, dtype=float)
    if any(len(shape) != len(size_names) for shape in shapes):
        raise ValueError(f"every shape needs a size for each of {list(size_names)}")
    if times.ndim != 2 or len(times) != len(shapes):
        raise ValueError(f"times needs a row for each of the {len(shapes)} shapes, not {times.shape}")
    if (times <= 0).any():
        raise ValueError("times must be positive; use nan for unknown and inf for failed")
    if importance.shape != (len(shapes),) or not (np.isfinite(importance) & (importance > 0)).all():
        raise ValueError("weights needs one positive number for each shape")
    best = np.fmin.reduce(times, axis=1, keepdims=True, initial=np.finfo(float).max)
    fractions = np.divide(best, times, out=np.zeros_like(times), where=~np.isinf(times))
    return np.array(shapes, dtype=np.int64).reshape(len(shapes), len(size_names)), fractions, importance


def fit_regressor(
    sizes: np.ndarray, fractions: np.ndarray, weights: np.ndarray, seed: int
) -> tuple[list[Feature], Trees]:
    """Trees that predict from `feature_values` each profile's fraction of the best speed, times FULL_SPEED.

    Every tree sees every shape and grows in full, so a tuned shape gets its own measurements back.
    Random thresholds make the forest blend its neighbours' between shapes.
    """
    from sklearn.ensemble import ExtraTreesRegressor

    features = _features(sizes)
    values = np.array([feature_values(features, shape) for shape in sizes.tolist()], dtype=float)
    # Sizes matter by ratio, so the trees grow on logarithms; the thresholds are mapped back below.
    logs = np.log(values).astype(np.float32)
    targets = np.rint(FULL_SPEED * _with_guesses(fractions, logs))
    model = ExtraTreesRegressor(TREE_COUNT, random_state=seed)
    model.fit(logs, targets, sample_weight=weights)
    roots: list[int] = []
    splits: list[Split] = []
    # Equal leaves are stored once: most are one shape's measurements, which every tree repeats.
    leaves: dict[tuple[int, ...], int] = {}
    for tree in (estimator.tree_ for estimator in model.estimators_):
        is_split = tree.children_left >= 0
        nodes = len(splits) + np.cumsum(is_split) - 1
        rows = np.rint(tree.value[~is_split, :, 0]).astype(int).tolist()
        nodes[~is_split] = [~leaves.setdefault(tuple(row), len(leaves)) for row in rows]
        roots.append(int(nodes[0]))
        columns = tree.feature[is_split]
        thresholds = _raw_thresholds(tree.threshold[is_split], logs[:, columns], values[:, columns])
        left, right = nodes[tree.children_left[is_split]], nodes[tree.children_right[is_split]]
        splits += zip(columns.tolist(), thresholds.tolist(), left.tolist(), right.tolist(), strict=True)
    return features, Trees(tuple(roots), tuple(splits), tuple(leaves))


def feature_table(features: Sequence[Feature], sizes: np.ndarray) -> np.ndarray:
    """`feature_values` for many shapes at once, a row for each."""
    sizes = np.clip(sizes, 1, LARGEST_SIZE).astype(np.int64)
    columns = np.ones((len(features), len(sizes)))
    with np.errstate(over="ignore", invalid="ignore"):
        for column, feature in zip(columns, features, strict=True):
            divisors = [
                *sizes.T[list(feature.divide)],
                *(-(-sizes[:, at] // t) * t for at, t in feature.padded),
            ]
            column[:] = math.prod(sizes.T[list(feature.multiply)], start=1.0) / math.prod(divisors, start=1.0)
        return columns.T.astype(np.float32)


def forest_scores(forest: Forest, sizes: np.ndarray) -> np.ndarray:
    """`Forest.predict` for many shapes at once."""
    trees = Trees(forest.roots, forest.splits, forest.leaves)
    return trees.predict(feature_table(forest.features, sizes)) / FULL_SPEED


def as_forest(features: Sequence[Feature], trees: Trees) -> Forest:
    return Forest(features=tuple(features), **trees._asdict())


def _features(sizes: np.ndarray) -> list[Feature]:
    """Each size that varies, the product and ratio of each pair, and the product of all."""
    varying = np.flatnonzero(np.ptp(sizes, axis=0)).tolist() or [0]
    features = [Feature(multiply=(position,)) for position in varying]
    for first, second in combinations(varying, 2):
        features += [Feature(multiply=(first, second)), Feature(multiply=(first,), divide=(second,))]
    if len(varying) > 2 and np.log2(sizes[:, varying].clip(1)).sum(axis=1).max() < 127:  # fits a float32
        features.append(Feature(multiply=tuple(varying)))
    return features


def _with_guesses(fractions: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Fill each unknown cell from the shapes where that profile was measured, the nearest counting most."""
    from sklearn.metrics.pairwise import euclidean_distances

    known = ~np.isnan(fractions)
    closeness = (euclidean_distances(logs.astype(float), squared=True) + 1e-3) ** -2
    evidence = closeness @ known
    guesses = np.divide(
        closeness @ np.nan_to_num(fractions), evidence, out=np.zeros_like(fractions), where=evidence > 0
    )
    return np.where(known, fractions, GUESS_DISCOUNT * guesses)


def _raw_thresholds(log_thresholds: np.ndarray, logs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Short decimals that send each tuned shape the same way. The tables have a column per threshold."""
    goes_left = logs <= log_thresholds
    last_left = np.where(goes_left, values, 0).max(axis=0)
    first_right = np.where(goes_left, np.inf, values).min(axis=0)
    short = np.array([float(f"{value:.{THRESHOLD_DIGITS}g}") for value in np.exp(log_thresholds)])
    return np.where((last_left <= short) & (short < first_right), short, last_left)


def _accuracy(scores: np.ndarray, fractions: np.ndarray, weights: np.ndarray) -> Accuracy:
    worked = fractions > 0
    usable = worked.any(axis=1)
    choices = np.where(worked, scores, -np.inf).argmax(axis=1)
    reached = np.where(usable, fractions[np.arange(len(choices)), choices], np.nan)
    return Accuracy(
        geometric_mean=float(np.exp(np.average(np.log(reached[usable]), weights=weights[usable]))),
        worst=float(reached[usable].min()),
        nrmse=float(np.sqrt(np.average((1 - reached[usable]) ** 2, weights=weights[usable]))),
        fractions=tuple(reached.tolist()),
        gave_way=tuple(((choices != scores.argmax(axis=1)) & usable).tolist()),
    )
