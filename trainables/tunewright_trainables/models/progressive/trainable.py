"""The `progressive` trainable, as the driver sees it: checks settings and data, without TensorFlow."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright_trainables.data.folds import Fold, plain_folds, stratified_folds
from tunewright_trainables.data.labelled import LabelledData, labelled_files, load_prepared
from tunewright_trainables.data.unlabelled import load_unlabelled
from tunewright_trainables.models.base import COST_METRICS, TrainsOnExamples
from tunewright_trainables.models.progressive.options import (
    PRECISIONS,
    Hyperparameters,
    ProgressiveSettings,
    epochs_of_each,
)

if TYPE_CHECKING:
    from tunewright_trainables.models.evaluator import ModelEvaluator


class Progressive(TrainsOnExamples[ProgressiveSettings]):
    objective: Mapping[str, str] = {"minimize": "loss"}
    hyperparameters = Hyperparameters
    settings_model = ProgressiveSettings
    default_parameters: ClassVar[Mapping[str, Any]] = {
        "precisions": [["float16", "float32"], ["bfloat16", "float32"], ["float32", "float64"]]
    }

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        super().__init__(settings, folder)
        options = self.options
        self._classifies = options.task == "classifier"
        scores = ["loss", "accuracy"] if self._classifies else ["loss"]
        by_fold = [*scores, *(f"{name}_{dtype}" for name in ("loss", "seconds") for dtype in PRECISIONS)]
        deviations = [] if options.holdout else [f"{name}_std" for name in by_fold]
        self.metrics = (*by_fold, *deviations, *(f"baseline_{name}" for name in scores), *COST_METRICS)
        self._files = self._locate_data()
        folds = (self._labelled if self._classifies else self._unlabelled)(Placement(cpus=1))[1]
        self.note_training_rows(min(len(fold.training) for fold in folds))

    def check_together(self, varied: Mapping[str, Sequence[Any]]) -> None:
        """Some list of epochs must fit some list of precisions."""
        schedules, choices = (
            [getattr(Hyperparameters(**{name: value}), name) for value in varied.get(name, [self.base[name]])]
            for name in ("precisions", "epochs")
        )
        if not {1, *map(len, schedules)} & set(map(len, choices)):
            epochs_of_each(
                choices[0], schedules[0], "space.epochs" if "epochs" in varied else "settings.epochs"
            )

    def evaluator(self, placement: Placement) -> "ModelEvaluator[Any]":
        from tunewright_trainables.models.progressive import evaluators

        identity = self.identity(placement)
        if self._classifies:
            return evaluators.ProgressiveClassifier(self.base, *self._labelled(placement), identity)
        return evaluators.ProgressiveAutoencoder(self.base, *self._unlabelled(placement), identity)

    def _locate_data(self) -> list[Path]:
        options = self.options
        if options.data is None:
            if options.label or options.ignore:
                raise InputError(
                    "is needed with `label` or `ignore`; give a CSV or NPZ file", "settings.data"
                )
            return []
        path = self.locate(options.data, "settings.data")
        return labelled_files(path, options.label) if self._classifies else [path]

    def _labelled(self, placement: Placement) -> tuple[LabelledData, list[Fold]]:
        options = self.options
        data = load_prepared(list(map(placement.path, self._files)), options.label, options.ignore)
        return data, stratified_folds(data, options.folds, options.fold_seed, options.holdout)

    def _unlabelled(self, placement: Placement) -> tuple[NDArray[np.float32], list[Fold]]:
        options = self.options
        path = placement.path(self._files[0]) if self._files else None
        features = load_unlabelled(path, [*options.ignore, *filter(None, [options.label])])
        return features, plain_folds(len(features), options.folds, options.fold_seed, options.holdout)
