"""Splits examples for cross-validation, and fits the scaling on each training part alone."""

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


def stratified_folds(data: LabelledData, count: int, seed: int) -> list[Fold]:
    """Every row is held out once, and every fold has each class in nearly the same share."""
    from sklearn.model_selection import StratifiedKFold

    _check_class_sizes(data, count)
    splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
    return [Fold(*rows) for rows in splitter.split(data.features, data.labels)]


def _check_class_sizes(data: LabelledData, fold_count: int) -> None:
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
    if (fewest := sizes.min()) < fold_count:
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
