"""The kernel library's templates as trainables."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from types import GenericAlias
from typing import Any, Literal

from pydantic import Field, create_model, field_validator

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import (
    DeviceDescription,
    DeviceWish,
    KernelEvaluator,
    Outline,
    Placement,
    SpaceSpec,
    UnsupportedProblem,
)
from tunewright.core.trial import Params, Problem
from tunewright.core.validation import Section, any_case, validate
from tunewright_kernels import vendors
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.errors import UnsupportedError
from tunewright_kernels.plan import check_problem
from tunewright_kernels.templates import Template, get_template
from tunewright_kernels.templates.gemm import LAYOUTS, gemm_template
from tunewright_trainables.kernels.devices import device_info
from tunewright_trainables.kernels.measured import CACHE_MEANING, DEVICE_METRICS, Cache, MeasuredKernel
from tunewright_trainables.kernels.sizes import complete_sizes


class _Settings(Section):
    dtype: str = Field("float32", description="The type of the elements. `profile` takes a list too.")
    vendor: bool = Field(True, description="`false` keeps vendor libraries out of a profile.")
    device: str | None = Field(None, description="An id from `tunewright devices`, or part of a name.")
    cache: Cache | None = Field(None, description=CACHE_MEANING)

    @field_validator("dtype", "layout", mode="before", check_fields=False)
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value


class _GemmSettings(_Settings):
    layout: Literal["nn", "nt", "tn", "tt"] = Field(
        "nn", description="`t` marks A, then B, as stored transposed. `profile` takes a list too."
    )
    alpha: float = Field(1.0, description="Scales the product.")
    beta: float = Field(0.0, description="Scales the C that is added.")
    bias: bool = Field(False, description="Adds a row of biases.")
    relu: bool = Field(False, description="Clips the result at zero.")


def setting_names(name: str) -> set[str]:
    """What the built-in `name` takes under `settings`."""
    if name.startswith("gemm"):
        return {*_GemmSettings.model_fields, *get_template("gemm_nn").size_names}
    return {*_Settings.model_fields, *get_template(name).size_names}


def template_of(name: str) -> Template:
    return get_template("gemm_nn" if name == "gemm" else name)


def kernel_outline(name: str) -> Outline:
    """Its settings as a file gives them: with the sizes, and with lists that `load_built_ins` takes apart."""
    template = template_of(name)
    is_gemm = name.startswith("gemm")
    choices = {"dtype": template.dtypes}
    if is_gemm:
        choices["layout"] = LAYOUTS if name == "gemm" else (name.removeprefix("gemm_"),)
    fields: dict[str, Any] = {
        size: (int | None, Field(None, ge=1, description="A size. Required unless `shapes` gives it."))
        for size in template.size_names
    }
    for key, values in choices.items():
        fields[key] = (any_case(values) | GenericAlias(list, any_case(values)), values[0])
    return Outline(
        create_model(name, __base__=_GemmSettings if is_gemm else _Settings, **fields),
        BuiltInKernel.objective,
        space_note="The space depends on the device, the type and the sizes.",
    )


class BuiltInKernel(MeasuredKernel):
    timeout = 300

    def __init__(self, settings: dict[str, Any], folder: Path, name: str) -> None:
        """`name` is a template's, or `gemm`, whose layout is a setting."""
        is_gemm = name.startswith("gemm")
        if name.startswith("gemm_"):
            settings = {**settings, "layout": name.removeprefix("gemm_")}
        size_names = template_of(name).size_names
        self._sizes = {key: value for key, value in settings.items() if key.lower() in size_names}
        others = {key: value for key, value in settings.items() if key not in self._sizes}
        self._settings = validate(_GemmSettings if is_gemm else _Settings, others, "settings")
        super().__init__(DeviceWish(self._settings.device), self._settings.cache)
        self._operation = (
            f"gemm_{self._settings.layout}" if isinstance(self._settings, _GemmSettings) else name
        )
        template = get_template(self._operation)
        if self._settings.dtype not in template.dtypes:
            remedy = f"use one of: {', '.join(template.dtypes)}"
            raise InputError(f"{name} has no {self._settings.dtype} kernel; {remedy}", "settings.dtype")
        self.settings = self._sizes | self._settings.model_dump(exclude_none=True)
        self.metrics = ("time_ms", *filter(None, [template.rate]), *DEVICE_METRICS)

    @property
    def operation(self) -> str:
        return self._operation

    @property
    def dtype(self) -> str:
        return self._settings.dtype

    @property
    def size_names(self) -> Sequence[str]:
        return get_template(self._operation).size_names

    def takes(self, size_names: Set[str]) -> bool:
        return {*size_names, *map(str.lower, self._sizes)} == set(self.size_names)

    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem:
        sizes = complete_sizes(self.size_names, self._sizes, "settings", shape)
        return Problem(self._operation, self._settings.dtype, sizes)

    def device_space(self, device: DeviceDescription | None, problem: Problem) -> SpaceSpec:
        info = device_info(device, self._settings.device)
        if reason := self._why_unsupported(info, problem):
            raise UnsupportedProblem(reason, "settings")
        space = self.template(problem).space(info, problem.dtype, problem.sizes)
        self._parameter_names = list(space.parameters)
        return SpaceSpec(space.parameters, space.constraints, space.starts)

    def why_unsupported(self, device: DeviceDescription | None, problem: Problem) -> str | None:
        return self._why_unsupported(device_info(device, self._settings.device), problem)

    def vendor_profiles(self, device: DeviceDescription, problem: Problem) -> list[Params]:
        names = device.get("vendors", []) if self._settings.vendor else []
        return [
            {"vendor": name} for name in names if vendors.supports(name, problem.operation, problem.dtype)
        ]

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        if name not in self._parameter_names:
            remedy = suggest(name, self._parameter_names)
            raise InputError(f"the kernel has no such parameter; {remedy}", f"space.{name}")

    def open(self, placement: Placement) -> KernelEvaluator:
        return self.evaluator(self.template, placement)

    def template(self, problem: Problem) -> Template:
        if isinstance(self._settings, _GemmSettings):
            epilogue = self._settings.model_dump(include={"alpha", "beta", "bias", "relu"})
            return gemm_template(problem.operation.removeprefix("gemm_"), **epilogue)
        return get_template(problem.operation)

    def _why_unsupported(self, info: DeviceInfo, problem: Problem) -> str | None:
        try:
            check_problem(info, self.template(problem), problem.dtype, problem.sizes)
        except UnsupportedError as error:
            return str(error)
        return None
