"""The `classifier` trainable, as the driver sees it: checks settings and data, without TensorFlow."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import Evaluator, Placement, SpaceSpec, Trainable
from tunewright.core.validation import validate
from tunewright_trainables.data.folds import Fold, stratified_folds
from tunewright_trainables.data.labelled import LabelledData, load_labelled
from tunewright_trainables.models.classifier_options import ClassifierSettings, Hyperparameters
from tunewright_trainables.models.runtime import require_tensorflow, start_tensorflow

_DEFAULT_SPACE = {"hidden_layers": [[64], [128, 64]], "learning_rate": [0.001, 0.01]}


class Classifier(Trainable):
    """A multi-layer network, scored by stratified k-fold cross-validation."""

    metrics = ("accuracy", "accuracy_std", "loss", "loss_std")

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self.objective = {"maximize": "accuracy"}
        self._options = options = validate(ClassifierSettings, settings, "settings")
        self.settings = options.model_dump()
        require_tensorflow()
        self._data_path = _locate_data(options, folder)
        # Only this number is kept: each worker reads the data for itself.
        self._training_rows = min(len(fold.training) for fold in self._load(self._data_path)[1])
        if "batch_size" in options.model_fields_set:
            self._check_batch_size(options.batch_size, "settings.batch_size")

    def files(self) -> list[Path]:
        return [self._data_path] if self._data_path else []

    def default_space(self) -> SpaceSpec:
        fixed = self._options.model_fields_set
        return SpaceSpec({name: values for name, values in _DEFAULT_SPACE.items() if name not in fixed})

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        key = f"space.{name}"
        if name not in ClassifierSettings.model_fields:
            raise InputError(f"unknown parameter; {suggest(name, Hyperparameters.model_fields)}", key)
        if name not in Hyperparameters.model_fields:
            raise InputError("must be the same in every trial; move it to `settings`", key)
        for value in values:
            checked = validate(Hyperparameters, {name: value}, "space")
            if name == "batch_size":
                self._check_batch_size(checked.batch_size, key)

    def open(self, placement: Placement) -> Evaluator:
        start_tensorflow(placement)
        from tunewright_trainables.models.classifier_network import ClassifierEvaluator

        data, folds = self._load(placement.path(self._data_path) if self._data_path else None)
        base = self._options.model_dump(include=set(Hyperparameters.model_fields))
        return ClassifierEvaluator(base, data, folds)

    def _load(self, path: Path | None) -> tuple[LabelledData, list[Fold]]:
        data = load_labelled(path, self._options.label, self._options.ignore)
        return data, stratified_folds(data, self._options.folds, self._options.fold_seed)

    def _check_batch_size(self, batch_size: int, key: str) -> None:
        if batch_size > self._training_rows:
            raise InputError(
                f"{batch_size} is more than the {self._training_rows} examples that a fold trains on; "
                "lower it, or add examples",
                key,
            )


def _locate_data(options: ClassifierSettings, folder: Path) -> Path | None:
    if options.data is None:
        if options.label or options.ignore:
            raise InputError("is needed with `label` or `ignore`; give a CSV or NPZ file", "settings.data")
        return None
    # Not `resolve`: a link's target may lack the suffix that tells the format.
    path = Path(os.path.normpath(folder / Path(options.data).expanduser()))
    if not path.is_file():
        raise InputError(
            f"there is no file {path}; give a CSV or NPZ file, relative to the search file, "
            "or leave `data` out for scikit-learn's digits",
            "settings.data",
        )
    return path
