"""Writes one profile's launches as a C function: the counterpart of `draft_plan`."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tunewright.export.c.expressions import Code, Untranslatable, string_literal, translate
from tunewright_kernels.backends import BACKENDS, DEFAULT_BACKEND
from tunewright_kernels.profiles import Entry, KernelArgument
from tunewright_kernels.templates.base import ARANGE, GIVEN
from tunewright_kernels.templates.recipe import Launch, Recipe
from tunewright_kernels.templates.streaming.recipe import computed_in

_CALLERS_SCALARS = ("alpha", "beta")
_INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_REAL_TYPES = {"float32": "float", "float64": "double"}


def backend_of(entry: Entry) -> str:
    """A device's kind starts with its backend, unless the profiles were imported or written by hand."""
    prefix = re.match(r"([a-z]+):", entry.device_kind)
    backend = entry.kernel.backend if entry.kernel else prefix[1] if prefix else DEFAULT_BACKEND
    if backend not in BACKENDS:
        raise Untranslatable(f"{backend!r} is no backend; C is written for {' and '.join(BACKENDS)}")
    return backend


def source_name(launch: Launch, backend: str) -> str:
    """Named by content, so that profiles share a file and two exports can share a folder."""
    digest = hashlib.sha256(launch.text(backend).encode()).hexdigest()[:12]
    stem = re.sub(r"[^A-Za-z0-9]", "_", launch.entry)[:64]
    return f"{stem}_{digest}{BACKENDS[backend].suffixes[0]}"


def size_codes(entry: Entry) -> dict[str, Code]:
    return {name: Code(f"sizes[{position}]") for position, name in enumerate(entry.size_names)}


def plan_function(name: str, entry: Entry, recipe: Recipe) -> str:
    return "\n    ".join(
        [
            f"static int {name}(const int64_t *sizes, int64_t compute_units, tunewright_plan *plan) {{",
            "int state = TW_FINE;",
            "tunewright_launch *launch;",
            *_statements(entry, recipe),
            "(void)sizes, (void)compute_units;",
            "return state == TW_FINE;\n}",
        ]
    )


def _statements(entry: Entry, recipe: Recipe) -> Iterator[str]:
    values = {
        "compute_units": Code("compute_units"),
        **entry.constants,
        **recipe.constants,
        **size_codes(entry),
    }
    if recipe.scalars:
        yield f"int64_t scalars[{len(recipe.scalars)}];"
    for position, (name, text) in enumerate(recipe.scalars.items()):
        yield f"scalars[{position}] = {translate(text, values).rounded_up()};"
        values[name] = Code(f"scalars[{position}]")
    for name, workspace in recipe.workspaces.items():
        elements = translate(workspace.elements, values).rounded_up()
        size_bytes = f"tw_multiply(&state, {elements}, {np.dtype(workspace.dtype).itemsize})"
        yield f"tw_workspace(plan, {string_literal(name)}, {size_bytes});"
    for launch in recipe.launches:
        names = map(string_literal, (source_name(launch, backend_of(entry)), launch.entry))
        yield f"launch = tw_launch(plan, {', '.join(names)}, {launch.scratch_bytes});"
        if not len(launch.global_size) == len(launch.local_size) <= 3:
            raise Untranslatable("the global and local size need the same number of dimensions, at most 3")
        for sizes in zip(launch.global_size, launch.local_size, strict=True):
            items, group = (translate(size, values).rounded_up() for size in sizes)
            yield f"tw_dimension(&state, launch, {items}, {group});"
        yield from (
            _users_arguments(entry, values) if entry.kernel else _arguments(entry, recipe, launch, values)
        )


def _arguments(entry: Entry, recipe: Recipe, launch: Launch, values: Mapping[str, Any]) -> Iterator[str]:
    for name in launch.arguments:
        if name in values:
            yield _scalar(name, "int32", translate(name, values))
        elif name in recipe.workspaces:
            yield _argument(name, "WORKSPACE", recipe.workspaces[name].dtype)
        elif name in _CALLERS_SCALARS:
            yield _argument(name, "CALLERS_SCALAR", computed_in(entry.dtype).name)
        else:
            yield _argument(name, "BUFFER", entry.dtype)


def _users_arguments(entry: Entry, values: Mapping[str, Any]) -> Iterator[str]:
    for argument in entry.kernel.arguments if entry.kernel else ():
        if argument.value is None:
            yield _buffer(argument, values)
        else:
            yield _scalar(argument.name, argument.dtype, translate(argument.value, values))


def _buffer(argument: KernelArgument, values: Mapping[str, Any]) -> str:
    added = _argument(argument.name, "BUFFER", argument.dtype).removesuffix(";")
    try:
        elements = translate(" * ".join(f"ceil({side})" for side in argument.shape or "1"), values).text
    except Untranslatable:
        elements = "0"
    if argument.fill in (None, GIVEN, ARANGE):
        fill = "ARANGE" if argument.fill == ARANGE else "NO_FILL"
        return f"tw_buffer({added}, {elements}, TUNEWRIGHT_{fill});"
    # By its bits, since C99 has no float16, and no infinity without math.h.
    value = np.dtype(argument.dtype).type(argument.fill)
    bits = f"uint{8 * value.nbytes}"
    literal = f"{bits.upper()}_C({value.view(bits)})"
    return f"tw_buffer({added}, {elements}, TUNEWRIGHT_FILL)->value.{bits} = {literal};"


def _argument(name: str, kind: str, dtype: str, member: str = "") -> str:
    try:
        element_bytes = np.dtype(dtype).itemsize
    except (TypeError, ValueError, SyntaxError):
        raise Untranslatable(f"the argument {name} has the unknown type {dtype}") from None
    fields = f"{string_literal(name)}, TUNEWRIGHT_{kind}, {string_literal(dtype)}, {element_bytes}"
    return f"tw_argument(launch, {fields}){member};"


def _scalar(name: str, dtype: str, value: Code) -> str:
    if dtype in _REAL_TYPES:
        return _argument(name, "SCALAR", dtype, f"->value.{dtype} = ({_REAL_TYPES[dtype]}){value}")
    if dtype not in _INTEGER_TYPES:
        raise Untranslatable(f"C has no {dtype} for the scalar {name}; make it float32 or an integer")
    whole = f"tw_whole(&state, {value})" if value.is_real else value
    lowest = "0" if dtype.startswith("u") else f"{dtype.upper()}_MIN"
    highest = "INT64_MAX" if dtype == "uint64" else f"{dtype.upper()}_MAX"
    checked = f"tw_within(&state, {whole}, {lowest}, {highest})"
    return _argument(name, "SCALAR", dtype, f"->value.{dtype} = ({dtype}_t){checked}")
