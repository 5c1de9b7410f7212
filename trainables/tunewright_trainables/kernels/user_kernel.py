"""The `kernel` trainable: a user's own OpenCL or CUDA source."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.rehearsal import DescribedKernel
from tunewright.core.space import parse_expression
from tunewright.core.trainable import (
    DeviceDescription,
    DeviceWish,
    KernelEvaluator,
    Outline,
    Placement,
    SpaceSpec,
)
from tunewright.core.trial import Params, Problem
from tunewright.core.user_code import FunctionReference
from tunewright.core.validation import validate
from tunewright_kernels.backends import BACKEND_OF_SUFFIX, BACKENDS, backend_named_in
from tunewright_kernels.errors import DescriptionError
from tunewright_kernels.profiles.forest import Record
from tunewright_kernels.templates.compiler_line import UNSAFE_IN_A_DEFINE
from tunewright_trainables.kernels.includes import Source
from tunewright_trainables.kernels.measured import DEVICE_METRICS, MeasuredKernel, complete_sizes
from tunewright_trainables.kernels.user_functions import call, generated_text
from tunewright_trainables.kernels.user_settings import KernelSettings
from tunewright_trainables.kernels.user_template import INCLUDE_OPTION, UserTemplate, evaluate

_ENTRIES = re.compile(r"(?:kernel|__global__)\b[^;{]{0,300}?\bvoid\s+(\w+)\s*\(")
_GENERATOR = re.compile(r".*:\s*\w+\s*")
# What a run recorded of every kernel before there was more to say. Leaving out the rest keeps runs alike.
_ALWAYS_RECORDED = {"derived_sizes", "shape", "value", "output", "fill"}


class UserKernel(MeasuredKernel, DescribedKernel):
    _template: UserTemplate

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self._settings = given = validate(KernelSettings, settings, "settings")
        self.settings = settings
        names, self._functions = given.sources, _functions(given, folder)
        self.is_generated = "generator" in self._functions
        paths = [(folder / name).resolve() for name in (names[:-1] if self.is_generated else names)]
        backend = given.language or self._backend()
        super().__init__(DeviceWish(given.device, backend), given.cache)
        folders = [
            *given.includes,
            *(found[1] for found in map(INCLUDE_OPTION.fullmatch, given.options) if found),
        ]
        self._text, self._source_files = "", []
        if paths:
            source = Source(paths[0], [folder / name for name in folders], followed_by=paths[1:])
            self._text, self._source_files = source.text, source.files
        if self.is_generated:
            # So that runs of different generators are told apart.
            code = b"".join(path.read_bytes() for path in self._functions["generator"].files())
            self._text += f"\n// The generator's digest is {hashlib.sha256(code).hexdigest()[:16]}."
        else:
            self._check_entries(paths)
        self._data = {
            name: (folder / arg.file).resolve() for name, arg in given.arguments.items() if arg.file
        }
        self._template = UserTemplate(given, self._text, self._data, backend=backend)
        self._scalars: Collection[str] = ()
        rates = {"gflops": given.flops, "gbps": given.bytes}
        self.metrics = ("time_ms", *(name for name, amount in rates.items() if amount), *DEVICE_METRICS)

    def _backend(self) -> str:
        given = self._settings
        named = {BACKEND_OF_SUFFIX.get(Path(name).suffix.lower()) for name in given.sources} - {None}
        if len(named) > 1:
            raise InputError("mixes OpenCL and CUDA; keep the files of one", "settings.source")
        if backend := next(iter(named), None):
            return backend
        if not self.is_generated:
            endings = " or ".join(f"{each.suffixes[0]} for {each.title}" for each in BACKENDS.values())
            raise InputError(f"should end in {endings}; rename it, or set `language`", "settings.source")
        is_cuda = any(b"__global__" in path.read_bytes() for path in self._functions["generator"].files())
        return backend_named_in(given.device or "") or ("cuda" if is_cuda else "opencl")

    def _check_entries(self, paths: Sequence[Path]) -> None:
        for key, launch in self._settings.keyed_launches():
            name = re.escape(re.split(r"[<:]", launch.entry)[0])
            if not re.search(rf"\b{name}\b|##", " ".join([self._text, *self._settings.formulas.values()])):
                remedy = suggest(launch.entry, _ENTRIES.findall(self._text) or ["a kernel's name"])
                files = " + ".join(path.name for path in paths)
                raise InputError(f"{files} has no kernel `{launch.entry}`; {remedy}", f"{key}.entry")

    @classmethod
    def outline(cls) -> Outline:
        note = "It has no space of its own. Your parameters reach the source as -D defines."
        return Outline(KernelSettings, cls.objective, space_note=note)

    @property
    def source(self) -> dict[str, Any]:
        description = self._template.description
        arguments = [
            _recorded(each.model_copy(update={"callers_scalar": each.is_open and each.name in self._scalars}))
            for each in description.arguments
        ]
        return (
            _recorded(description)
            | {"arguments": arguments}
            | ({"generated": []} if self.is_generated else {})
        )

    def note_scalars(self, names: Collection[str]) -> None:
        self._scalars = names

    def generate(self, params: Params) -> str:
        try:
            return generated_text(self._functions["generator"].load_here(), params)
        except DescriptionError as error:
            raise InputError(str(error)) from None

    def files(self) -> list[Path]:
        code = [path for function in self._functions.values() for path in function.files()]
        return [*self._source_files, *self._data.values(), *code]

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
        return SpaceSpec()

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        key = f"space.{name}"
        if not (name.isidentifier() and name.isascii()):
            raise InputError("is no name for a C macro; use letters, digits and _", key)
        if name in self._settings.sizes or name in self._settings.arguments:
            raise InputError("is also the name of a size or an argument; rename one", key)
        if name in self._settings.defines:
            raise InputError("is a macro already, and also under `defines`; rename one", key)
        for value in values:
            if isinstance(value, list | dict) or UNSAFE_IN_A_DEFINE.search(str(value)):
                raise InputError(
                    f"{value!r} cannot be a macro's value; use a number or one line of text", key
                )

    def check_names(self, parameters: Iterable[str]) -> None:
        known = [*parameters, *self._settings.sizes]
        for key, text in self._settings.argument_expressions():
            parse_expression(
                text, key, [*known, *(self._template.open_names if key.endswith(".shape") else ())]
            )
        for key, text in self._settings.compiler_expressions():
            parse_expression(text, key, [*known, "compute_units"])
        for key, launch in self._settings.keyed_launches():
            for part in ("global_size", "local_size"):
                for text in getattr(launch, part):
                    parse_expression(text, f"{key}.{part}", [*known, "compute_units"])

    def open(self, placement: Placement) -> KernelEvaluator:
        def template(_: Problem) -> UserTemplate:
            data = {name: placement.path(path) for name, path in self._data.items()}
            functions: dict[str, Any] = {
                role: each.load(placement) if role == "reference" else call(each.key, each.load, placement)
                for role, each in self._functions.items()
            }
            return UserTemplate(self._settings, self._text, data, backend=self._template.backend, **functions)

        return self.evaluator(template, placement)


def _functions(given: KernelSettings, folder: Path) -> dict[str, FunctionReference]:
    """By their names in `UserTemplate`."""
    *files, last = given.sources
    if any(map(_GENERATOR.fullmatch, files)):
        raise InputError("only the last may be a function; move it there", "settings.source")
    texts = {
        "generator": (last if _GENERATOR.fullmatch(last) else None, "source"),
        "reference": (given.reference if given.is_checked else None, "reference"),
        "inputs": (given.inputs, "inputs"),
        "verify": (given.verify, "verify"),
    }
    return {
        role: FunctionReference.parse(text, folder, f"settings.{key}")
        for role, (text, key) in texts.items()
        if text
    }


def _recorded(record: Record) -> dict[str, Any]:
    said = record.model_dump(mode="json", exclude_defaults=True)
    return {
        name: each
        for name, each in record.model_dump(mode="json").items()
        if name in {*said, *_ALWAYS_RECORDED}
    }
