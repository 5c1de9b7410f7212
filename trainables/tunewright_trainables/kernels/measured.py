"""What the built-in kernels and users' own have in common: their device, and how they are measured on it."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, WithJsonSchema

from tunewright.core.trainable import DeviceDescription, DeviceWish, KernelTrainable, Placement
from tunewright.core.trial import Problem
from tunewright.core.validation import any_case_schema
from tunewright_kernels.measurement.timing import POWER_METRICS, Method
from tunewright_kernels.templates import Template
from tunewright_trainables.kernels.evaluator import TemplateEvaluator

_CUDA_METRICS = ("registers", "spill_bytes")
# Only some devices give these.
DEVICE_METRICS = (*POWER_METRICS, *_CUDA_METRICS)
CACHE_MEANING = "`cold` or `warm`: whether a timed run finds its data cached. Default: cold on a GPU only."


def _in_lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Cache = Annotated[
    Literal["cold", "warm"],
    BeforeValidator(_in_lower_case),
    WithJsonSchema(any_case_schema(["cold", "warm"])),
]


class MeasuredKernel(KernelTrainable):
    device_wish: DeviceWish

    def __init__(self, wish: DeviceWish, cache: Cache | None) -> None:
        self.device_wish = wish
        self.timing_method = asdict(Method(cache))

    def why_unmeasured(self, device: DeviceDescription, metric: str) -> str | None:
        name = f"{device['name']} ({device['backend']})"
        if metric in POWER_METRICS and not device.get("measures_power"):
            return f"{name} does not report its power; `{metric}` needs an NVIDIA GPU whose NVML does"
        if metric in _CUDA_METRICS and device["backend"] != "cuda":
            return f"{name} does not report `{metric}`; only CUDA does"
        return None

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
