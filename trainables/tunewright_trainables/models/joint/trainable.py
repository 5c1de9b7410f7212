"""The `joint` trainable, as the driver sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import (
    DeviceDescription,
    DeviceWish,
    Outline,
    Placement,
    ServedTrainable,
    SpaceSpec,
)
from tunewright.core.validation import validate
from tunewright_trainables.kernels.devices import device_info
from tunewright_trainables.models.classifier import Classifier, ClassifierSettings, Hyperparameters
from tunewright_trainables.models.joint.space import domains_of, genome, layer_sizes, tiling_space

if TYPE_CHECKING:
    from tunewright_trainables.models.joint.evaluator import JointEvaluator


class _FusedHyperparameters(Hyperparameters):
    activation: Literal["relu", "linear"] = "relu"


class _JointSettings(_FusedHyperparameters, ClassifierSettings):
    inference_batch: int = Field(256, ge=1, le=2**16, description="The rows of one timed call.")
    device: str | None = Field(None, description="An id from `tunewright devices`, or part of a name.")


class Joint(Classifier, ServedTrainable):
    """The classifier, served by GEMM kernels whose tiling is searched with it."""

    objective: Mapping[str, str] = {"maximize": "accuracy", "minimize": "latency_ms"}
    hyperparameters = _FusedHyperparameters
    settings_model = _JointSettings
    options: _JointSettings

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        super().__init__(settings, folder)
        self.device_wish = DeviceWish(self.options.device)
        self.metrics = (*(self.metrics or ()), "latency_ms", "logit_error", "reused")
        data, _ = self.load(Placement(cpus=1))
        self._feature_count, self._class_count = data.features.shape[1], len(data.classes)

    @classmethod
    def outline(cls) -> Outline:
        note = "The parameters of `gemm` are added. Their values depend on the device and the data."
        return replace(super().outline(), other_parameters=True, space_note=note)

    def device_space(self, device: DeviceDescription | None, given: Mapping[str, Any]) -> SpaceSpec:
        model = self.default_space()
        searched = domains_of({**model.parameters, **given})
        hidden = searched.get("hidden_layers")
        layers = []
        for value in hidden.examples() if hidden else [self.options.hidden_layers]:
            sizes = validate(Hyperparameters, {"hidden_layers": value}, "space").hidden_layers
            widths = [self._feature_count, *sizes, self._class_count]
            layers += layer_sizes(self.options.inference_batch, widths)
        tiling = tiling_space(device_info(device, self.options.device), layers)
        self._tiling_names = list(tiling.parameters)
        return genome(model, tiling, searched)

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        if name in self.settings_model.model_fields:
            super().check_parameter(name, values)
        elif name not in self._tiling_names:
            remedy = suggest(name, [*self.hyperparameters.model_fields, *self._tiling_names])
            raise InputError(f"unknown parameter; {remedy}", f"space.{name}")

    def evaluator(self, placement: Placement) -> "JointEvaluator":
        from tunewright_trainables.models.joint.evaluator import JointEvaluator
        from tunewright_trainables.models.joint.serving import Server

        server = Server(
            self.options.device, placement.device_type, self.options.inference_batch, placement.device
        )
        return JointEvaluator(self.base, *self.load(placement), self.identity(placement), server)
