"""The built-in matrix product."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from tunewright.core.errors import InputError, TunewrightError, suggest
from tunewright.core.trainable import (
    DeviceDescription,
    KernelEvaluator,
    KernelTrainable,
    Placement,
    SpaceSpec,
)
from tunewright.core.trial import Problem
from tunewright.core.validation import Section, validate
from tunewright_kernels.device import DeviceInfo
from tunewright_kernels.discovery import choose_device, list_devices
from tunewright_kernels.errors import NoDeviceError, UnsupportedError
from tunewright_kernels.plan import check_problem
from tunewright_kernels.templates import get_template
from tunewright_trainables.kernels.evaluator import TemplateEvaluator


class _Shape(Section):
    m: int | None = Field(None, ge=1)
    n: int | None = Field(None, ge=1)
    k: int | None = Field(None, ge=1)


class _Settings(_Shape):
    layout: Literal["nn"] = "nn"
    dtype: Literal["float32"] = "float32"
    vendor: bool = True
    device: str | None = None


class Gemm(KernelTrainable):
    metrics = ("time_ms", "gflops")
    timeout = 300

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self._settings = validate(_Settings, settings, "settings")
        self.settings = self._settings.model_dump(exclude_none=True)

    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem:
        given = self.settings | validate(_Shape, shape or {}, "shapes").model_dump(exclude_none=True)
        for name in _Shape.model_fields:
            if name not in given:
                raise InputError("is required; add it", f"{'settings' if shape is None else 'shapes'}.{name}")
        sizes = {name: given[name] for name in _Shape.model_fields}
        return Problem(f"gemm_{self._settings.layout}", self._settings.dtype, sizes)

    def device_space(self, device: DeviceDescription | None, problem: Problem) -> SpaceSpec:
        template = get_template(problem.operation)
        try:
            info = DeviceInfo(**device) if device else choose_device(list_devices(), self._settings.device)
            check_problem(info, template, problem.dtype, problem.sizes)
        except NoDeviceError as error:
            raise TunewrightError(str(error)) from None
        except UnsupportedError as error:
            raise InputError(str(error), "settings") from None
        space = template.space(info, problem.dtype, problem.sizes)
        self._parameter_names = list(space.parameters)
        return SpaceSpec(space.parameters, space.constraints, space.starts)

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        if name not in self._parameter_names:
            raise InputError(
                f"the kernel has no such parameter; {suggest(name, self._parameter_names)}", f"space.{name}"
            )

    def open(self, placement: Placement) -> KernelEvaluator:
        return TemplateEvaluator(get_template, placement, self._settings.device)
