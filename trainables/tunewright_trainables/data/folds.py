"""Splits examples by k-fold or hold-out, and fits the scaling on each training part alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tunewright.core.errors import InputError
from tunewright_trainables.data.labelled import LabelledData


@dataclass(frozen=True)
class Fold:
    """Row numbers to train on, and those to score on."""

    training: NDArray[np.intp]
    held_out: NDArray[np.intp]


def plain_folds(
    rows: int, count: int, seed: int, holdout: float | None = None, what: str = "examples"
) -> list[Fold]:
    """`count` folds that hold each row out once, or else one that holds out the share `holdout`."""
    order = np.random.default_rng(seed).permutation(rows)
    if holdout is None:
        if rows < count:
            raise InputError(
                f"{count} folds need {count} {what}, and the data has {rows}; add some, or use fewer folds",
                "settings.folds",
            )
        parts = np.array_split(order, count)
    else:
        if rows < 2:
            raise InputError(f"needs 2 {what}, and the data has {rows}; add some", "settings.holdout")
        parts = [order[: _held_out_count(rows, holdout)]]
    return [_holding_out(part, rows) for part in parts]


def _held_out_count(rows: int, share: float) -> int:
    return min(max(round(rows * share), 1), rows - 1)


def _holding_out(part: NDArray[np.intp], rows: int) -> Fold:
    return Fold(np.setdiff1d(np.arange(rows), part), np.sort(part))


def stratified_folds(data: LabelledData, count: int, seed: int, holdout: float | None = None) -> list[Fold]:
    """As `plain_folds`, and every fold has each class in nearly the same share."""
    _check_class_sizes(data, count if holdout is None else None)
    if holdout is not None:
        rng = np.random.default_rng(seed)
        classes = (rng.permutation(np.flatnonzero(data.labels == code)) for code in range(len(data.classes)))
        parts = [rows[: _held_out_count(len(rows), holdout)] for rows in classes]
        return [_holding_out(np.concatenate(parts), len(data.labels))]
    from sklearn.model_selection import StratifiedKFold

    splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
    return [Fold(*rows) for rows in splitter.split(data.features, data.labels)]


def _check_class_sizes(data: LabelledData, fold_count: int | None) -> None:
    sizes = np.bincount(data.labels)
    if len(sizes) < 2:
        raise InputError(
            f"every example has the label `{data.classes[0]}`; name a column with two classes or more",
            "settings.label",
        )
    if 2 * len(sizes) > len(data.labels):
        raise InputError(
            f"{len(data.labels)} examples have {len(sizes)} different labels, such as `{data.classes[0]}`; "
            "name the column that holds the classes, or add examples",
            "settings.label",
        )
    fewest = sizes.min()
    if fold_count is None and fewest < 2:
        raise InputError(
            f"needs 2 examples of each class, and `{data.classes[sizes.argmin()]}` has 1; "
            "add examples, or correct or delete that one",
            "settings.holdout",
        )
    if fold_count and fewest < fold_count:
        remedy = f"set it to {fewest}" if fewest > 1 else "correct or delete that one"
        raise InputError(
            f"{fold_count} folds need {fold_count} examples of each class, and "
            f"`{data.classes[sizes.argmin()]}` has {fewest}; add examples, or {remedy}",
            "settings.folds",
        )


def fit_scaling(features: NDArray[np.float32], fold: Fold) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each feature's mean and deviation over the training rows; a constant one's deviation is 1."""
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(features[fold.training])
    return scaler.mean_.astype(np.float32), scaler.scale_.astype(np.float32)
