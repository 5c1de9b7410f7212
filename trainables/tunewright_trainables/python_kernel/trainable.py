"""The driver's side: it finds mistakes in the description, and says what the profiles are filed under."""

import hashlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import chdir, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.code_digest import code_digest
from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import (
    TIME,
    DeviceDescription,
    KernelEvaluator,
    KernelTrainable,
    Outline,
    Placement,
    SpaceSpec,
)
from tunewright.core.trial import Problem
from tunewright.core.user_code import FunctionReference
from tunewright.core.validation import validate
from tunewright_kernels.measurement.timing import Method
from tunewright_kernels.profiles import KernelSource
from tunewright_kernels.python_devices import PYTHON
from tunewright_trainables.kernels.measured import complete_sizes
from tunewright_trainables.kernels.user_template import evaluate
from tunewright_trainables.python_kernel import arrays
from tunewright_trainables.python_kernel.case import Case, Functions
from tunewright_trainables.python_kernel.evaluator import PythonEvaluator
from tunewright_trainables.python_kernel.settings import PythonKernelSettings
from tunewright_trainables.python_kernel.source import imported_modules, parameters_read


class PythonKernel(KernelTrainable):
    # The function opens its own device, so it is placed like a model, and no driver is asked.
    device_wish = None

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self._settings = given = validate(PythonKernelSettings, settings, "settings")
        self.settings = settings
        self.timing_method = asdict(Method(given.cache))
        texts = {"function": given.function, "inputs": given.inputs, "verify": given.verify}
        texts["reference"] = given.reference if given.has_reference else None
        self._references = {
            key: FunctionReference.parse(text, folder, f"settings.{key}")
            for key, text in texts.items()
            if text is not None
        }
        self._function = self._references["function"]
        self._imports = imported_modules(self._function.files())
        self._varied: Mapping[str, Sequence[Any]] = {}
        self._device, self._dtype = given.device, given.dtype or "float32"
        self.metrics = (TIME, *self._work(self.problem()))
        # With both stated, a machine that lacks the GPU or its packages can still drive the search.
        if not (given.dtype and given.device == "cuda"):
            with chdir(folder), redirect_stdout(sys.stderr):  # or what it prints would spoil `--json`
                self._try_description()

    def _try_description(self) -> None:
        """Makes the inputs and the reference once. The kernel itself runs only on a worker."""
        given = self._settings
        functions = Functions(**{key: each.load_here() for key, each in self._references.items()})
        case = Case(functions, self.problem().sizes, given.tolerance, np.random.default_rng(0))
        self._dtype = given.dtype or next(iter(case.dtypes), self._dtype)
        if any(map(arrays.is_on_gpu, case.inputs.values())):
            if given.device == "cpu":
                raise InputError("is `cpu`, but the inputs lie on a GPU; remove it", "settings.device")
            self._device = "cuda"

    @classmethod
    def outline(cls) -> Outline:
        note = "It has no space of its own. Your parameters reach the function as a dict."
        return Outline(PythonKernelSettings, cls.objective, space_note=note)

    @property
    def source(self) -> dict[str, Any]:
        """The user ships the function. Its digest keeps runs of different code from sharing a selector."""
        digests = " ".join(sorted(map(code_digest, self._function.files())))
        return KernelSource(
            source=hashlib.sha256(digests.encode()).hexdigest(),
            backend=PYTHON,
            entry=self._function.name,
            global_size=(),
            local_size=(),
            arguments=(),
            derived_sizes=self._formulas,
        ).model_dump(mode="json", exclude_unset=True)

    @property
    def _formulas(self) -> dict[str, str]:
        return {name: size for name, size in self._settings.sizes.items() if isinstance(size, str)}

    def files(self) -> list[Path]:
        return sorted({file for each in self._references.values() for file in each.files()})

    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem:
        given, formulas = self._settings.sizes, self._formulas
        numbers = {name: size for name, size in given.items() if name not in formulas}
        free = [name for name in given if name in numbers or name in (shape or {})]
        sizes = complete_sizes(free, numbers, "settings.sizes", shape)
        for name, formula in formulas.items():
            if name not in sizes:
                value = evaluate(formula, sizes, f"settings.sizes.{name}")
                sizes |= complete_sizes([name], {name: value}, "settings.sizes", None)
        return Problem(self._function.name, self._dtype, {name: sizes[name] for name in given})

    def _work(self, problem: Problem) -> dict[str, float]:
        """What one call does, by the metric that is its rate."""
        amounts = {"gflops": ("flops", self._settings.flops), "gbps": ("bytes", self._settings.bytes)}
        return {
            metric: evaluate(text, problem.sizes, f"settings.{key}")
            for metric, (key, text) in amounts.items()
            if text
        }

    def device_space(self, device: DeviceDescription | None, problem: Problem) -> SpaceSpec:
        self._work(problem)
        return SpaceSpec()

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        if name in self._settings.sizes:
            raise InputError("is also the name of a size; rename one", f"space.{name}")

    def check_names(self, parameters: Iterable[str]) -> None:
        known, function = list(parameters), self._function
        if known == ["vendor"]:
            raise InputError("marks a vendor's library in a profiles file; rename it", "space.vendor")
        for name in parameters_read(function.source, function.name) if function.source else ():
            if name not in known and name not in self.groups:
                remedy = suggest(name, known) if known else "add it"
                message = f"reads the parameter `{name}`, which `space` lacks; {remedy}"
                raise InputError(message, "settings.function")

    def check_together(self, varied: Mapping[str, Sequence[Any]]) -> None:
        self._varied = varied

    def open(self, placement: Placement) -> KernelEvaluator:
        return PythonEvaluator(
            Functions(**{key: each.load(placement) for key, each in self._references.items()}),
            self._settings,
            Method(**self.timing_method),
            device=self._device or {"gpu": "cuda", "cpu": "cpu"}.get(placement.device_type or ""),
            imports=self._imports,
            varied=self._varied,
            work=self._work,
        )
