"""A T1 file's kernel, launch sizes and arguments as the settings of the `kernel` trainable."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunewright.config.t1.schema import Argument, Kernel
from tunewright.core.errors import InputError
from tunewright.core.parameters import is_number
from tunewright.core.space import parse_expression
from tunewright.formats.yaml import NO_TEXT

_AXES = "XYZ"
_TYPE = re.compile(r"(?P<element>u?int(8|16|32|64)|bool|half|float|double)(?P<lanes>2|4|8|16)?")
_DTYPES = {"bool": "uint8", "half": "float16", "float": "float32", "double": "float64"}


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

    def settings(self, t1_path: Path, folder: Path) -> dict[str, Any]:
        kernel, notes = self._kernel, self._notes
        if kernel.language.lower() not in ("opencl", "cuda"):
            notes.append(f"Language: {kernel.language} kernels cannot be run; use OpenCL or CUDA")
        includes = [option[2:].strip() for option in kernel.compiler_options if option.startswith("-I")]
        if others := [option for option in kernel.compiler_options if not option.startswith("-I")]:
            notes.append(f"CompilerOptions: left out {' '.join(others)}")
        notes.append("Results are not checked; set `settings.reference` to FILE.py:FUNCTION to check them")
        global_size, local_size = self._launch()
        settings = {
            "source": relative(locate(kernel.kernel_file, t1_path), folder),
            "entry": kernel.kernel_name,
            "includes": [relative(t1_path.parent / name, folder) for name in includes],
            "sizes": self._sizes,
            "global_size": global_size,
            "local_size": local_size,
            "arguments": self._arguments(),
            "reference": "none",
        }
        return {key: value for key, value in settings.items() if value}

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

    def _arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for position, argument in enumerate(self._kernel.arguments):
            name = argument.name or f"argument_{position}"
            while name in arguments or name in self._values:
                name += "_"
            try:
                arguments[name] = self._argument(argument, f"Argument `{name}`")
            except InputError as error:
                self._notes.append(f"Argument `{name}`: left out: {error.message}")
        return arguments

    def _argument(self, argument: Argument, key: str) -> dict[str, Any]:
        kind, parts = argument.memory_type.lower(), _TYPE.fullmatch(argument.type)
        if kind not in ("scalar", "vector"):
            raise InputError(f"{argument.memory_type} memory cannot be passed; declare it in the source")
        if not parts or (kind == "scalar" and parts["lanes"]):
            raise InputError(f"there is no {kind} of type {argument.type}")
        dtype = _DTYPES.get(parts["element"], parts["element"])
        if kind == "scalar":
            if argument.fill_value is None:
                raise InputError("it has no FillValue")
            return {"dtype": dtype, "value": argument.fill_value}
        if argument.size is None:
            raise InputError("it has no Size")
        size = parse_expression(self._with_our_names(argument.size), key, list(self._sizes)).text
        shape = [int(side) if side.isdecimal() else side for side in (size, parts["lanes"]) if side]
        if argument.mem_type:
            self._notes.append(f"{key}: is an ordinary buffer; {argument.mem_type} memory is not filled")
        # To KTT a buffer is writable by default. Kernel Tuner's files mark their outputs.
        marked = any(each.output for each in self._kernel.arguments)
        access = argument.access_type or ("ReadOnly" if marked else "ReadWrite")
        output = argument.output or access in ("WriteOnly", "ReadWrite")
        buffer = {"dtype": dtype, "shape": shape, **self._contents(argument, key)}
        return buffer | ({"output": True} if output else {})

    def _contents(self, argument: Argument, key: str) -> dict[str, Any]:
        kind, value = argument.fill_type or "Constant", argument.fill_value
        if kind == "Constant":
            return {"fill": value or "zeros"}
        if kind == "Generator" and (argument.data_source or "").strip() == "i":
            return {"fill": "arange"}
        if kind != "Random":
            source = f" `{argument.data_source}`" if argument.data_source else ""
            self._notes.append(f"{key}: random in place of {kind}{source}; give it a .npy `file`")
        elif value and value != 1:
            # KTT draws between 0 and FillValue.
            return {"fill": "random", "range": sorted([0, value])}
        return {"fill": "random"}


def _grouped(text: str) -> str:
    return text if re.fullmatch(r"\w+", text) else f"({text})"
