"""The settings of progressive training, and the schedule that they spell out."""

import bisect
import itertools
from typing import Any, Literal, get_args

from pydantic import Field, field_validator

from tunewright.core.errors import InputError
from tunewright.core.metrics import MAX_EPOCHS
from tunewright_trainables.models import classifier
from tunewright_trainables.models.options import Count

Precision = Literal["float16", "bfloat16", "float32", "float64"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)


def _as_a_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Schedule(classifier.Hyperparameters):
    """As the shared loop counts: `epochs` is the total, so a longer last step goes on from a checkpoint."""

    precisions: list[Precision]
    # The epochs after which the precision changes.
    switches: list[int]

    def precision_in(self, epoch: int) -> Precision:
        return self.precisions[bisect.bisect_left(self.switches, epoch)]


class Hyperparameters(classifier.Hyperparameters):
    precisions: list[Precision] = Field(
        default=["float16", "float32"], min_length=1, description="The precisions to train in, in order."
    )
    epochs: list[Count] = Field(
        default=[10],
        min_length=1,
        description="Epochs in each precision: one number for all, or one for each.",
    )  # type: ignore[assignment]

    _precisions_as_a_list = field_validator(
        "precisions", mode="before", json_schema_input_type=Precision | list[Precision]
    )(_as_a_list)
    _epochs_as_a_list = field_validator("epochs", mode="before", json_schema_input_type=Count | list[Count])(
        _as_a_list
    )

    def epoch_count(self) -> int:
        return sum(epochs_of_each(self.epochs, self.precisions))

    def schedule(self) -> Schedule:
        *switches, total = itertools.accumulate(epochs_of_each(self.epochs, self.precisions))
        return Schedule(**self.model_dump(exclude={"epochs"}), epochs=total, switches=switches)


class ProgressiveSettings(Hyperparameters, classifier.ClassifierSettings):
    task: Literal["classifier", "autoencoder"] = Field(
        "classifier", description="An autoencoder rebuilds the features."
    )


def epochs_of_each(epochs: list[int], precisions: list[Precision], key: str = "epochs") -> list[int]:
    if len(epochs) not in (1, len(precisions)):
        raise InputError(
            f"{epochs} does not match the precisions [{', '.join(precisions)}]; "
            "give one number for all of them, or one for each",
            key,
        )
    if sum(each := epochs * (len(precisions) // len(epochs))) > MAX_EPOCHS:
        raise InputError(f"may add up to {MAX_EPOCHS:,}, not {sum(each):,}", key)
    return each
