"""What the built-in kernels and users' own have in common: their sizes, device and way of measuring."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, WithJsonSchema

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.trainable import (
    DeviceDescription,
    DeviceWish,
    KernelTrainable,
    Placement,
    UnsupportedProblem,
)
from tunewright.core.trial import Problem
from tunewright.core.user_code import blaming_user_code
from tunewright.core.validation import any_case_schema, find_ignoring_case
from tunewright_kernels.backends import BACKENDS
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.errors import UnsupportedError
from tunewright_kernels.launching.plan import check_problem
from tunewright_kernels.measurement.timing import POWER_METRICS, Method
from tunewright_kernels.templates import Template
from tunewright_trainables.kernels.devices import device_info
from tunewright_trainables.kernels.evaluator import TemplateEvaluator

# Only some devices give these.
DEVICE_METRICS = (*POWER_METRICS, *(name for backend in BACKENDS.values() for name in backend.metrics))
CACHE_MEANING = "`cold` or `warm`: whether a timed run finds its data cached. Default: cold on a GPU only."


def complete_sizes(
    names: Sequence[str], fixed: Mapping[str, Any], key: str, shape: Mapping[str, Any] | None
) -> dict[str, int]:
    """`fixed` stands under `key` in the search file; `shape` overrides it."""
    sizes = _checked(names, fixed, key) | _checked(names, shape or {}, "shapes")
    for name in names:
        if name not in sizes:
            raise InputError("is required; add it", f"{key if shape is None else 'shapes'}.{name}")
    return {name: sizes[name] for name in names}


def _checked(names: Sequence[str], given: Mapping[str, Any], key: str) -> dict[str, int]:
    sizes = {}
    for name, size in given.items():
        if not (known := find_ignoring_case(names, name)):
            raise InputError(f"unknown size; {suggest(name, names)}", f"{key}.{name}")
        if not is_number(size) or size < 1 or size != int(size):
            raise InputError(f"should be a whole number from 1, not {size!r}", f"{key}.{name}")
        sizes[known] = int(size)
    return sizes


def _in_lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Cache = Annotated[
    Literal["cold", "warm"],
    BeforeValidator(_in_lower_case),
    WithJsonSchema(any_case_schema(["cold", "warm"])),
]


class MeasuredKernel(KernelTrainable):
    device_wish: DeviceWish
    _template: Template

    def __init__(self, wish: DeviceWish, cache: Cache | None) -> None:
        self.device_wish = wish
        self.timing_method = asdict(Method(cache))

    def why_unmeasured(self, device: DeviceDescription, metric: str) -> str | None:
        name = f"{device['name']} ({device['backend']})"
        if metric in POWER_METRICS and not device.get("measures_power"):
            return f"{name} does not report its power; `{metric}` needs an NVIDIA GPU whose NVML does"
        reporting = [backend for backend in BACKENDS.values() if metric in backend.metrics]
        if reporting and BACKENDS[device["backend"]] not in reporting:
            titles = " or ".join(each.title for each in reporting)
            return f"{name} does not report `{metric}`; only {titles} does"
        return None

    def _fitting_device(self, device: DeviceDescription | None, problem: Problem) -> DeviceInfo:
        """Raises UnsupportedProblem."""
        info = device_info(device, self.device_wish.choice, self.device_wish.backend)
        with blaming_user_code(f"the operands of {problem.operation}", "trainable"):
            try:
                check_problem(info, self._template, problem.dtype, problem.sizes)
            except UnsupportedError as error:
                raise UnsupportedProblem(str(error), "settings") from None
        return info

    def evaluator(
        self, template_for: Callable[[Problem], Template], placement: Placement
    ) -> TemplateEvaluator:
        return TemplateEvaluator(
            template_for,
            self.device_wish.choice,
            assigned=placement.device,
            method=Method(**self.timing_method),
            measure_power=not self.judged_metrics.isdisjoint(POWER_METRICS),
            fastest_wins=self.judged_metrics.isdisjoint(DEVICE_METRICS),
            type=placement.device_type,
            backend=self.device_wish.backend,
        )
