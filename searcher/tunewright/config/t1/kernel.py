"""A T1 file's kernel, launch sizes and arguments as the settings of the `kernel` trainable."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunewright.config.t1.arguments import ArgumentTranslation
from tunewright.config.t1.data import DataModule
from tunewright.config.t1.schema import Kernel
from tunewright.core.errors import InputError
from tunewright.core.parameters import is_number
from tunewright.core.space import parse_expression
from tunewright.formats.yaml import NO_TEXT
from tunewright_kernels.backends import BACKEND_OF_SUFFIX, BACKENDS

_AXES = "XYZ"


def locate(name: str, t1_path: Path) -> Path:
    """Where Kernel Tuner would find the file; beside the T1 file if nowhere."""
    candidates = [folder / name for folder in (t1_path.parent, t1_path.resolve().parent.parent, Path.cwd())]
    return next(filter(os.path.isfile, candidates), candidates[0])


def locate_recording(name: str, t1_path: Path) -> Path | None:
    """Kernel Tuner names the file in full, and KTT adds `.json`."""
    return next(filter(os.path.isfile, (locate(each, t1_path) for each in (name, f"{name}.json"))), None)


def relative(path: Path, folder: Path) -> str:
    if NO_TEXT.search(str(path)):
        raise InputError(f"{str(path)!r} cannot be a path; correct it")
    return os.path.relpath(path.resolve(), folder.resolve())


class KernelTranslation:
    """Adds to `notes` whatever it leaves out or changes."""

    def __init__(self, kernel: Kernel, values: Mapping[str, list[Any]], notes: list[str]) -> None:
        self._kernel, self._values, self._notes = kernel, values, notes
        extent = kernel.problem_size if isinstance(kernel.problem_size, list) else [kernel.problem_size]
        self._sizes = {f"problem_size_{index}": size for index, size in enumerate(extent)}

    def settings(self, t1_path: Path, folder: Path, data: DataModule | None) -> dict[str, Any]:
        """`data` takes the arrays that a search file cannot describe."""
        kernel, notes = self._kernel, self._notes

        def located(name: str) -> str:
            return relative(locate(name, t1_path), folder)

        if (language := kernel.language.lower()) not in BACKENDS:
            notes.append(f"Language: {kernel.language} kernels cannot be run; use OpenCL or CUDA")
        is_plain = BACKEND_OF_SUFFIX.get(Path(kernel.kernel_file).suffix.lower()) == language
        includes = [option[2:].strip() for option in kernel.compiler_options if option.startswith("-I")]
        global_size, local_size = self._launch()
        types = f"<{', '.join(kernel.kernel_type_names)}>" if kernel.kernel_type_names else ""
        arguments = ArgumentTranslation(
            kernel, self._sizes, self._values, notes, data, spelt=self._with_our_names, located=located
        ).arguments()
        if not (data and data.expected):
            notes.append(
                "Results are not checked; set `settings.reference` to FILE.py:FUNCTION to check them"
            )
        # Only Kernel Tuner's files have a ProblemSize, and its kernels may ask for this macro.
        is_kernel_tuners = kernel.problem_size and "kernel_tuner" not in self._values
        settings = {
            "source": located(kernel.kernel_file),
            "language": language if language in BACKENDS and not is_plain else None,
            "entry": kernel.kernel_name + types,
            "options": self._options(),
            "defines": {"kernel_tuner": 1} if is_kernel_tuners else None,
            "includes": [relative(t1_path.parent / name, folder) for name in includes],
            "sizes": self._sizes,
            "global_size": global_size,
            "local_size": local_size,
            "arguments": arguments,
            "reference": "none",
        }
        return {key: value for key, value in settings.items() if value}

    def _options(self) -> list[str]:
        options = []
        for option in self._kernel.compiler_options:
            if self._kernel.language.lower() == "opencl" and option.startswith("-std=c++"):
                self._notes.append(f"CompilerOptions: left out {option}, which OpenCL does not take")
            elif not option.startswith("-I"):
                options.append(option)
        return options

    def _launch(self) -> tuple[list[str], list[str]]:
        kernel = self._kernel
        # Unless told otherwise, KTT counts as the kernel's language does.
        counts_groups = (kernel.global_size_type or kernel.language).lower() != "opencl"
        all_divisors = (kernel.grid_div_x, kernel.grid_div_y, kernel.grid_div_z)
        sides = []
        for index, (axis, divisors) in enumerate(zip(_AXES, all_divisors, strict=True)):
            local = self._launch_size(kernel.local_size.get(axis, 1), f"LocalSize.{axis}")
            if divisors and f"problem_size_{index}" in self._sizes:
                tile = " * ".join(_grouped(self._launch_size(each, f"GridDiv{axis}")) for each in divisors)
                total = f"ceil_div(problem_size_{index}, {tile}) * {_grouped(local)}"
                self._notes.append(f"GlobalSize.{axis}: replaced by ProblemSize over GridDiv{axis}")
            else:
                total = self._launch_size(kernel.global_size.get(axis, 1), f"GlobalSize.{axis}")
                if counts_groups and local != "1":
                    total = f"{_grouped(total)} * {_grouped(local)}"
            sides.append((total, local))
        while len(sides) > 1 and sides[-1] == ("1", "1"):
            sides.pop()
        return [total for total, _ in sides], [local for _, local in sides]

    def _launch_size(self, size: int | str, key: str) -> str:
        try:
            expression = parse_expression(self._with_our_names(size), key, None)
        except InputError as error:
            self._notes.append(f"{error}. It is 1 for now")
            return "1"
        for name in sorted(expression.names - {*self._values, *self._sizes}):
            self._notes.append(f"{key}: `{name}` is not a parameter; it is 1 under `sizes`, so correct that")
            self._sizes[name] = 1
        return expression.text

    def _with_our_names(self, size: int | str) -> str:
        """T1 writes `max(tile)` for the largest value of a parameter."""

        def extreme(found: re.Match[str]) -> str:
            values = list(filter(is_number, self._values.get(found[2], ())))
            return str((max if found[1] == "max" else min)(values)) if values else found[0]

        text = re.sub(r"\b(max|min)\(\s*(\w+)\s*\)", extreme, str(size))
        return re.sub(r"\bProblemSize\b(?:\[\s*(\d)\s*\])?", lambda at: f"problem_size_{at[1] or 0}", text)


def _grouped(text: str) -> str:
    return text if re.fullmatch(r"\w+", text) else f"({text})"
