"""The `classifier` trainable, as the driver sees it: checks settings and data, without TensorFlow."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, WithJsonSchema, field_validator

from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright_trainables.data.folds import Fold, stratified_folds
from tunewright_trainables.data.labelled import LabelledData, labelled_files, load_prepared
from tunewright_trainables.models.base import COST_METRICS, TrainsOnExamples
from tunewright_trainables.models.options import Activation, Count, SharedSettings, TrainingOptions

if TYPE_CHECKING:
    from tunewright_trainables.models.classifier_network import ClassifierEvaluator

_DATA_REMEDY = (
    "give a CSV, NPZ or IDX file, relative to the search file, or leave `data` out for scikit-learn's digits"
)


class Hyperparameters(TrainingOptions):
    hidden_layers: list[Count] = Field(
        default=[64], description="Units in each layer. [] is logistic regression."
    )
    activation: Activation = Field("relu", description="Follows each hidden layer.")
    dropout: float = Field(0.0, ge=0, lt=1, description="The share dropped after each hidden layer.")
    batch_norm: bool = Field(False, description="Normalises each hidden layer before its activation.")

    @field_validator("hidden_layers", mode="before", json_schema_input_type=Count | list[Count])
    @classmethod
    def _one_size_is_one_layer(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value


class ClassifierSettings(Hyperparameters, SharedSettings):
    """What is added here stays fixed in a search, so that the trials' scores compare."""

    data: str | None = Field(
        None, min_length=1, description="A table, NPZ or IDX file. Default: scikit-learn's digits."
    )
    label: Annotated[str | None, WithJsonSchema({"type": ["string", "integer", "null"]})] = Field(
        None,
        min_length=1,
        coerce_numbers_to_str=True,
        description="The column, array or IDX file of classes. Default: the last column, or `y`.",
    )
    ignore: list[str] = Field(default=[], description="Columns or arrays that are not features.")

    @field_validator("ignore", mode="before", json_schema_input_type=str | int | list[str | int])
    @classmethod
    def _names_as_a_list_of_text(cls, value: Any) -> list[str]:
        return [str(name) for name in (value if isinstance(value, list) else [value])]


class Classifier(TrainsOnExamples[ClassifierSettings]):
    """A multi-layer network, scored by stratified k-fold cross-validation or on a held-out share."""

    objective: Mapping[str, str] = {"maximize": "accuracy"}
    hyperparameters = Hyperparameters
    settings_model = ClassifierSettings
    default_parameters: ClassVar[Mapping[str, Any]] = {
        "hidden_layers": [[64], [128, 64]],
        "learning_rate": [0.001, 0.01],
    }
    metrics: Sequence[str] | None = (
        "accuracy",
        "accuracy_std",
        "loss",
        "loss_std",
        "baseline_accuracy",
        *COST_METRICS,
    )

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        super().__init__(settings, folder)
        options = self.options
        if options.data is None and (options.label or options.ignore):
            raise InputError("is needed with `label` or `ignore`; give a CSV or NPZ file", "settings.data")
        path = self.locate(options.data, "settings.data", _DATA_REMEDY) if options.data else None
        self._files = labelled_files(path, options.label) if path else []
        if options.holdout:
            self.metrics = tuple(name for name in self.metrics or () if not name.endswith("_std"))
        self.note_training_rows(min(len(fold.training) for fold in self.load(Placement(cpus=1))[1]))

    def evaluator(self, placement: Placement) -> "ClassifierEvaluator":
        from tunewright_trainables.models.classifier_network import ClassifierEvaluator

        return ClassifierEvaluator(self.base, *self.load(placement), self.identity(placement))

    def load(self, placement: Placement) -> tuple[LabelledData, list[Fold]]:
        options = self.options
        data = load_prepared(list(map(placement.path, self._files)), options.label, options.ignore)
        return data, stratified_folds(data, options.folds, options.fold_seed, options.holdout)
