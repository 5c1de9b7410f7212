"""Writes a launch's compiler options as C, with the defines that depend on the sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tunewright.export.c.expressions import Code, string_literal, translate
from tunewright_kernels.expressions import parse
from tunewright_kernels.templates.compiler_line import PLACEHOLDER, as_c, filled_in, has_reals
from tunewright_kernels.templates.recipe import Launch

# Two integers of 64 bits, as a division.
_NUMBER_BYTES = 48


def settled(launch: Launch, values: Mapping[str, Any]) -> Launch:
    """With the defines that no size changes in its text, and the others among its options."""
    varying = {name: formula for name, formula in launch.formulas.items() if _varies(formula, values)}
    fixed = {name: formula for name, formula in launch.formulas.items() if name not in varying}
    options = [f"-D{name}={{{formula}}}" for name, formula in varying.items()]
    for option in launch.options:
        parts = PLACEHOLDER.split(option)
        if not any(_varies(formula, values) for formula in parts[1::2]):
            options += filled_in(option, values)
            continue
        parts[1::2] = [f"{{{each}}}" if _varies(each, values) else as_c(each, values) for each in parts[1::2]]
        options += [] if None in parts else ["".join(parts)]
    return replace(replace(launch, formulas=fixed, options=()).worked_out(values), options=tuple(options))


def option_statements(launch: Launch, values: Mapping[str, Any]) -> Iterator[str]:
    """For one that is `settled`."""
    for place, part in enumerate(PLACEHOLDER.split(" ".join(launch.options))):
        if place % 2 == 0:
            yield from [f"tw_text(launch, {string_literal(part)});"] if part else []
        elif (number := translate(part, values)).is_real:
            yield f"tw_real(&state, launch, {number.ratio}, {int(has_reals(part, values))});"
        else:
            yield f"tw_integer(launch, {number});"


def option_bytes(launch: Launch) -> int:
    return len(PLACEHOLDER.sub(" " * _NUMBER_BYTES, " ".join(launch.options)).encode()) + 1


def _varies(formula: str, values: Mapping[str, Any]) -> bool:
    return any(isinstance(values.get(name), Code) for name in parse(formula).names)
