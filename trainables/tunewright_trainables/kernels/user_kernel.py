"""The `kernel` trainable: a user's own OpenCL or CUDA source."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.space import parse_expression
from tunewright.core.trainable import (
    DeviceDescription,
    DeviceWish,
    KernelEvaluator,
    Outline,
    Placement,
    SpaceSpec,
)
from tunewright.core.trial import Problem
from tunewright.core.user_code import FunctionReference
from tunewright.core.validation import validate
from tunewright_kernels.backends import BACKEND_OF_SUFFIX, BACKENDS
from tunewright_trainables.kernels.includes import Source
from tunewright_trainables.kernels.measured import DEVICE_METRICS, MeasuredKernel, complete_sizes
from tunewright_trainables.kernels.user_settings import KernelSettings
from tunewright_trainables.kernels.user_template import UserTemplate, evaluate

_ENTRIES = re.compile(r"(?:kernel|__global__)\b[^;{]{0,300}?\bvoid\s+(\w+)\s*\(")
# What would let a value run on past its own #define.
_UNSAFE_IN_A_DEFINE = re.compile(r"[\x00-\x1f]|/\*|(\\|\?\?/)\s*$")


class UserKernel(MeasuredKernel):
    _template: UserTemplate

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self._settings = given = validate(KernelSettings, settings, "settings")
        self.settings = settings
        path = (folder / given.source).resolve()
        if not (backend := BACKEND_OF_SUFFIX.get(Path(given.source).suffix.lower())):
            endings = " or ".join(f"{each.suffixes[0]} for {each.title}" for each in BACKENDS.values())
            raise InputError(f"should end in {endings}; rename it", "settings.source")
        super().__init__(DeviceWish(given.device, backend), given.cache)
        self._source = Source(path, [folder / name for name in given.includes])
        text = self._source.text
        if not re.search(rf"\b{re.escape(re.split(r'[<:]', given.entry)[0])}\b|##", text):
            remedy = suggest(given.entry, _ENTRIES.findall(text) or ["a kernel's name"])
            raise InputError(f"{path.name} has no kernel `{given.entry}`; {remedy}", "settings.entry")
        self._reference = None
        if given.is_checked:
            self._reference = FunctionReference.parse(str(given.reference), folder, "settings.reference")
        self._data = {
            name: (folder / arg.file).resolve() for name, arg in given.arguments.items() if arg.file
        }
        self._template = UserTemplate(given, text, self._data)
        rates = {"gflops": given.flops, "gbps": given.bytes}
        self.metrics = ("time_ms", *(name for name, amount in rates.items() if amount), *DEVICE_METRICS)

    @classmethod
    def outline(cls) -> Outline:
        note = "It has no space of its own. Your parameters reach the source as -D defines."
        return Outline(KernelSettings, cls.objective, space_note=note)

    @property
    def source(self) -> dict[str, Any]:
        return self._template.description.model_dump(mode="json")

    def files(self) -> list[Path]:
        return [
            *self._source.files,
            *self._data.values(),
            *(self._reference.files() if self._reference else []),
        ]

    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem:
        given = self._settings.sizes
        formulas = {name: text for name, text in given.items() if isinstance(text, str)}
        numbers = {name: size for name, size in given.items() if name not in formulas}
        free = [name for name in given if name in numbers or name in (shape or {})]
        sizes = complete_sizes(free, numbers, "settings.sizes", shape)
        for name in formulas:
            if name not in sizes:
                value = evaluate(formulas[name], sizes, f"settings.sizes.{name}")
                sizes |= complete_sizes([name], {name: value}, "settings.sizes", None)
        return Problem(self._template.name, self._template.dtypes[0], {name: sizes[name] for name in given})

    def device_space(self, device: DeviceDescription | None, problem: Problem) -> SpaceSpec:
        self._template.operands(problem.dtype, problem.sizes)
        self._fitting_device(device, problem)
        self._template.scalars(problem.sizes)
        self._template.work(problem.sizes)
        self._template.description  # noqa: B018  (it refuses a fill that does not fit its type)
        return SpaceSpec()

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        key = f"space.{name}"
        if not (name.isidentifier() and name.isascii()):
            raise InputError("is no name for a C macro; use letters, digits and _", key)
        if name in self._settings.sizes or name in self._settings.arguments:
            raise InputError("is also the name of a size or an argument; rename one", key)
        for value in values:
            if isinstance(value, list | dict) or _UNSAFE_IN_A_DEFINE.search(str(value)):
                raise InputError(
                    f"{value!r} cannot be a macro's value; use a number or one line of text", key
                )

    def check_names(self, parameters: Iterable[str]) -> None:
        known = [*parameters, *self._settings.sizes]
        for key, text in self._settings.argument_expressions():
            parse_expression(text, key, known)
        for key in ("global_size", "local_size"):
            for text in getattr(self._settings, key):
                parse_expression(text, f"settings.{key}", [*known, "compute_units"])

    def open(self, placement: Placement) -> KernelEvaluator:
        def template(_: Problem) -> UserTemplate:
            data = {name: placement.path(path) for name, path in self._data.items()}
            reference = self._reference.load(placement) if self._reference else None
            return UserTemplate(self._settings, self._source.text, data, reference)

        return self.evaluator(template, placement)
