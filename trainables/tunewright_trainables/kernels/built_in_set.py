"""Several built-in templates, types or layouts in one search file."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.trainable import (
    DeviceDescription,
    KernelEvaluator,
    KernelTrainable,
    Placement,
    SpaceSpec,
)
from tunewright.core.trial import Params, Problem
from tunewright.core.validation import case_folded
from tunewright_trainables.kernels.built_in import BuiltInKernel, setting_names
from tunewright_trainables.kernels.measured import MeasuredKernel

_LISTABLE = ("dtype", "layout")


class BuiltInSet(MeasuredKernel):
    """Hands each problem to the kernel of its operation and type."""

    def __init__(self, kernels: Sequence[BuiltInKernel], settings: dict[str, Any]) -> None:
        super().__init__(kernels[0].device_wish, kernels[0].timing_method["cache"])
        self._kernels = {(kernel.operation, kernel.dtype): kernel for kernel in kernels}
        self.settings = settings
        self.timeout = kernels[0].timeout
        self.metrics = [
            name for name in kernels[0].metrics or () if all(name in (k.metrics or ()) for k in kernels)
        ]

    def variants(self) -> list[KernelTrainable]:
        return list(self._kernels.values())

    def variant(self, problem: Problem) -> BuiltInKernel:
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
        return self.evaluator(lambda problem: self.variant(problem).template(problem), placement)


def load_built_ins(names: Sequence[str], settings: dict[str, Any], folder: Path) -> KernelTrainable:
    """One kernel for each template, type and layout; a set only where that makes several."""
    settings = case_folded(settings, (*_LISTABLE, "device", "cache"), "settings")
    known = {key for name in names for key in setting_names(name)}
    kernels = {}
    for name in names:
        # What no template takes goes to all of them, to be refused.
        foreign = known - setting_names(name)
        own = {key: value for key, value in settings.items() if key.lower() not in foreign}
        listed = {key: own[key] for key in _LISTABLE if isinstance(own.get(key), list)}
        for key, values in listed.items():
            if not values:
                raise InputError("is an empty list; name at least one", f"settings.{key}")
        for chosen in product(*listed.values()):
            kernel = BuiltInKernel(own | dict(zip(listed, chosen, strict=True)), folder, name)
            kernels[kernel.operation, kernel.dtype] = kernel
    first, *others = kernels.values()
    return BuiltInSet([first, *others], settings) if others else first
