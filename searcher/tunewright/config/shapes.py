"""A search file's `shapes`, as the problems of a campaign and their weights."""

import difflib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.trainable import KernelTrainable
from tunewright.core.trial import Problem
from tunewright.core.validation import find_ignoring_case
from tunewright.formats.tables import Table, read_table
from tunewright_trainables.kernels.levels import LEVELS, level_shapes

_WEIGHT = "weight"
_FORMS = f"{', '.join(LEVELS)}, a CSV file, or a list such as [{{m: 64, n: 64, k: 64}}]"
# A kernel, a problem of its, and that problem's weight.
_Match = tuple[KernelTrainable, Problem, float]


@dataclass(frozen=True)
class Shapes:
    problems: list[Problem]
    # By `str(problem)`.
    weights: dict[str, float]


def read_shapes(spec: Any, kernels: Sequence[KernelTrainable], folder: Path) -> Shapes:
    """The problems come kernel by kernel, each kernel's in the order given."""
    if not spec or not isinstance(spec, str | list):
        raise InputError(f"should be one of {_FORMS}", "shapes")
    problems: dict[KernelTrainable, dict[str, Problem]] = {kernel: {} for kernel in kernels}
    weights: dict[str, float] = {}
    for entry in spec if isinstance(spec, list) else [spec]:
        for kernel, problem, weight in _entry(entry, kernels, folder):
            problems[kernel][str(problem)] = problem
            weights[str(problem)] = weights.get(str(problem), 0) + weight
    for kernel, own in problems.items():
        if not own:
            sizes = ", ".join(kernel.size_names)
            remedy = f"list shapes that give its sizes ({sizes})" if sizes else "give it `settings.sizes`"
            raise InputError(f"has none for {kernel.operation}; {remedy}", "shapes")
    return Shapes([problem for own in problems.values() for problem in own.values()], weights)


def _entry(entry: Any, kernels: Sequence[KernelTrainable], folder: Path) -> Iterator[_Match]:
    if isinstance(entry, dict):
        yield from _listed(entry, kernels)
    elif not isinstance(entry, str):
        raise InputError(f"{entry!r} is no shape; use {_FORMS}", "shapes")
    elif level := find_ignoring_case(LEVELS, entry):
        for kernel in kernels:
            for shape in level_shapes(level, kernel.operation, kernel.size_names):
                yield kernel, kernel.problem(shape), 1.0
    elif (folder / entry).exists():
        yield from _tabled(read_table(folder / entry), kernels)
    elif Path(entry).suffix:
        raise InputError(f"`{entry}` does not exist; paths start at {folder}", "shapes")
    else:
        raise InputError(f"`{entry}` is neither a level nor a file; {suggest(entry, LEVELS)}", "shapes")


def _listed(entry: Mapping[str, Any], kernels: Sequence[KernelTrainable]) -> Iterator[_Match]:
    shape, weight = dict(entry), 1.0
    if _WEIGHT not in _lower_case_sizes(kernels):
        for key in [key for key in shape if find_ignoring_case([_WEIGHT], key)]:
            weight = shape.pop(key)
            if not is_number(weight) or not 0 < weight < math.inf:
                raise InputError(f"should be a number above 0, not {weight!r}", f"shapes.{key}")
    named = {str(key).lower() for key in shape}
    takers = [kernel for kernel in kernels if kernel.takes(named)]
    # Where none takes it, the nearest says what is wrong with it.
    for kernel in takers or [min(kernels, key=lambda kernel: len(named ^ _lower_case_sizes([kernel])))]:
        yield kernel, kernel.problem(shape), float(weight)


def _tabled(table: Table, kernels: Sequence[KernelTrainable]) -> Iterator[_Match]:
    sizes = list(dict.fromkeys(name for kernel in kernels for name in kernel.size_names))
    if not any(name in table for name in sizes):
        message = f"has no column for a size; name its columns {', '.join(sizes)}"
        raise InputError(message, file=str(table.path))
    names = [*sizes, _WEIGHT]
    columns = {name: table.numbers(name) for name in names if name in table}
    _refuse_misspelt_columns(table, names)
    for row, line in enumerate(table.lines):
        entry = {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
        try:
            # Only a table for several kernels has reason to leave a size out.
            if len({tuple(kernel.size_names) for kernel in kernels}) == 1:
                _require_sizes(entry, [name for name in sizes if name in columns])
            yield from _listed(entry, kernels)
        except InputError as error:
            raise InputError(
                error.message, f"line {line}, {(error.key or '').removeprefix('shapes.')}", str(table.path)
            ) from None


def _require_sizes(entry: Mapping[str, Any], names: Sequence[str]) -> None:
    for name in names:
        if name not in entry:
            raise InputError("is empty; write a size", name)


def _refuse_misspelt_columns(table: Table, names: Sequence[str]) -> None:
    """Other columns are ignored, so a slip of the pen would pass unseen."""
    absent = [name.lower() for name in names if name not in table]
    for column in table.names:
        close = difflib.get_close_matches(column.lower(), absent, n=1, cutoff=0.8)
        if close and not find_ignoring_case(names, column):
            raise InputError(f"unknown column `{column}`; did you mean `{close[0]}`?", file=str(table.path))


def _lower_case_sizes(kernels: Sequence[KernelTrainable]) -> set[str]:
    return {name.lower() for kernel in kernels for name in kernel.size_names}
