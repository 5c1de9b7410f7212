"""A kernel template, built-in or a user's, as a trainable; and several of them in one search file."""

from collections.abc import Mapping, Sequence, Set
from itertools import product
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import (
    DeviceDescription,
    DeviceWish,
    KernelEvaluator,
    KernelTrainable,
    Placement,
    SpaceSpec,
    UnsupportedProblem,
)
from tunewright.core.trial import Params, Problem
from tunewright.core.user_code import blaming_user_code
from tunewright.core.validation import case_folded, find_ignoring_case, validate
from tunewright_kernels import vendors
from tunewright_kernels.templates import Template
from tunewright_trainables.kernels.family import Family
from tunewright_trainables.kernels.measured import DEVICE_METRICS, MeasuredKernel, complete_sizes


class TemplateKernel(MeasuredKernel):
    timeout = 300

    def __init__(self, family: Family, settings: dict[str, Any]) -> None:
        model, self._reference = family.settings_model, family.reference
        # The template says which settings are sizes, and the others are needed to make it.
        known = {key: value for key, value in settings.items() if find_ignoring_case(model.model_fields, key)}
        given = validate(model, known | dict(family.fixed), "settings")
        self._options, self._takes_vendors = given.options(), given.vendor
        self._template = template = family.make(self._options)
        self._sizes = {key: value for key, value in settings.items() if key not in known}
        for key in self._sizes:
            if not find_ignoring_case(template.size_names, key):
                remedy = suggest(key, [*template.size_names, *model.model_fields])
                raise InputError(f"unknown key; {remedy}", f"settings.{key}")
        super().__init__(DeviceWish(given.device, template.backend), given.cache)
        self.dtype = template.dtypes[0] if given.dtype is None else given.dtype.lower()
        if self.dtype not in template.dtypes:
            remedy = f"use one of: {', '.join(template.dtypes)}"
            raise InputError(f"{family.name} has no {self.dtype} kernel; {remedy}", "settings.dtype")
        self.settings = (
            self._sizes
            | {"dtype": self.dtype}
            | given.model_dump(mode="json", exclude={"dtype"}, exclude_none=True)
        )
        self.metrics = ("time_ms", *filter(None, [template.rate]), *DEVICE_METRICS)

    def __getstate__(self) -> dict[str, Any]:
        # A worker makes a user's template from its own copy of the file.
        return vars(self) | ({"_template": None} if self._reference else {})

    def template_at(self, placement: Placement) -> Template:
        return self._reference.load(placement)(**self._options) if self._reference else self._template

    def files(self) -> list[Path]:
        data = [Path(path) for path in self._template.files]
        for path in data:
            if not (path.is_absolute() and path.is_file()):
                remedy = "list files as Path(__file__).with_name(NAME)"
                raise InputError(
                    f"{self.operation} reads `{path}`, which is not found; {remedy}", "trainable"
                )
        return [*(self._reference.files() if self._reference else []), *data]

    @property
    def operation(self) -> str:
        return self._template.name

    @property
    def size_names(self) -> Sequence[str]:
        return self._template.size_names

    def takes(self, size_names: Set[str]) -> bool:
        return {*size_names, *map(str.lower, self._sizes)} == set(map(str.lower, self.size_names))

    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem:
        return Problem(
            self.operation, self.dtype, complete_sizes(self.size_names, self._sizes, "settings", shape)
        )

    def device_space(self, device: DeviceDescription | None, problem: Problem) -> SpaceSpec:
        info = self._fitting_device(device, problem)
        with blaming_user_code(f"the space of {self.operation}", "trainable"):
            space = self._template.space(info, problem.dtype, problem.sizes)
        if not isinstance(space, SpaceSpec):
            raise InputError(
                f"the space of {self.operation} must be a TuningSpace, not {space!r}", "trainable"
            )
        self._parameter_names = list(space.parameters)
        return space

    def vendor_profiles(self, device: DeviceDescription, problem: Problem) -> list[Params]:
        names = device.get("vendors", []) if self._takes_vendors else []
        return [
            {"vendor": name} for name in names if vendors.supports(name, problem.operation, problem.dtype)
        ]

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        if name not in self._parameter_names:
            remedy = suggest(name, self._parameter_names)
            raise InputError(f"the kernel has no such parameter; {remedy}", f"space.{name}")

    def why_unsupported(self, device: DeviceDescription | None, problem: Problem) -> str | None:
        try:
            self._fitting_device(device, problem)
        except UnsupportedProblem as error:
            return error.message
        return None

    def open(self, placement: Placement) -> KernelEvaluator:
        template = self.template_at(placement)
        return self.evaluator(lambda _: template, placement)


class KernelSet(MeasuredKernel):
    """Hands each problem to the kernel of its operation and type."""

    def __init__(self, kernels: Sequence[TemplateKernel], settings: dict[str, Any]) -> None:
        super().__init__(kernels[0].device_wish, kernels[0].timing_method["cache"])
        self._kernels = {(kernel.operation, kernel.dtype): kernel for kernel in kernels}
        self.settings = settings
        self.timeout = kernels[0].timeout
        self.metrics = [
            name for name in kernels[0].metrics or () if all(name in (k.metrics or ()) for k in kernels)
        ]

    def files(self) -> list[Path]:
        return sorted({path for kernel in self._kernels.values() for path in kernel.files()})

    def variants(self) -> list[KernelTrainable]:
        return list(self._kernels.values())

    def variant(self, problem: Problem) -> TemplateKernel:
        return self._kernels[problem.operation, problem.dtype]

    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem:
        raise InputError(
            "a run tunes one template, type and layout, and this file lists several; "
            "keep one, or give `shapes` and use `tunewright profile`",
            "trainable",
        )

    def device_space(self, device: DeviceDescription | None, problem: Problem) -> SpaceSpec:
        return self.variant(problem).device_space(device, problem)

    def why_unsupported(self, device: DeviceDescription | None, problem: Problem) -> str | None:
        return self.variant(problem).why_unsupported(device, problem)

    def vendor_profiles(self, device: DeviceDescription, problem: Problem) -> list[Params]:
        return self.variant(problem).vendor_profiles(device, problem)

    def open(self, placement: Placement) -> KernelEvaluator:
        return self.evaluator(lambda problem: self.variant(problem).template_at(placement), placement)


def load_kernels(families: Sequence[Family], settings: dict[str, Any]) -> KernelTrainable:
    """One kernel for each family and each value of a listed setting; a set only where that makes several."""
    listable = list(dict.fromkeys(key for family in families for key in family.listable))
    settings = case_folded(settings, (*listable, "device", "cache"), "settings")
    names = [family.setting_names() if len(families) > 1 else set() for family in families]
    kernels: dict[tuple[str, str], TemplateKernel] = {}
    for family, own_names in zip(families, names, strict=True):
        # What no family takes goes to all of them, to be refused.
        foreign = set().union(*names) - own_names
        own = {key: value for key, value in settings.items() if key.lower() not in foreign}
        listed = {key: own[key] for key in listable if isinstance(own.get(key), list)}
        for key, values in listed.items():
            if not values:
                raise InputError("is an empty list; name at least one", f"settings.{key}")
        for chosen in product(*listed.values()):
            kernel = TemplateKernel(family, own | dict(zip(listed, chosen, strict=True)))
            if kernels.setdefault((kernel.operation, kernel.dtype), kernel).settings != kernel.settings:
                raise InputError(
                    f"lists values that are all named `{kernel.operation}`; keep one, or name each",
                    "settings",
                )
    first, *others = kernels.values()
    return KernelSet([first, *others], settings) if others else first
