"""Writes one profile's launches as a C function: the counterpart of `draft_plan`."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tunewright.export.c.expressions import Code, Untranslatable, string_literal, translate
from tunewright.export.c.options import option_statements
from tunewright_kernels.backends import BACKENDS, DEFAULT_BACKEND
from tunewright_kernels.backends.c_types import VECTORS
from tunewright_kernels.profiles import Entry, KernelArgument, KernelSource
from tunewright_kernels.python_devices import PYTHON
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
    if backend == PYTHON:
        raise Untranslatable("C cannot call a `python_kernel`; export `profiles`, and use `Library.choice`")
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


def known_values(entry: Entry, recipe: Recipe) -> dict[str, Any]:
    return {
        "compute_units": Code("compute_units"),
        **entry.constants,
        **recipe.constants,
        **size_codes(entry),
    }


def _statements(entry: Entry, recipe: Recipe) -> Iterator[str]:
    values = known_values(entry, recipe)
    if entry.kernel:
        yield from _users_workspaces(entry.kernel, values)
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
        yield from option_statements(launch, values)
        yield from (
            _users_arguments(entry.kernel, launch, values)
            if entry.kernel
            else _arguments(entry, recipe, launch, values)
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


def _users_workspaces(kernel: KernelSource, values: Mapping[str, Any]) -> Iterator[str]:
    for each in kernel.arguments:
        if each.workspace:
            size_bytes = (
                f"tw_multiply(&state, {_elements(each, values)}, {_element_bytes(each, kernel.backend)})"
            )
            yield f"tw_workspace(plan, {string_literal(each.name)}, {size_bytes});"


def _users_arguments(kernel: KernelSource, launch: Launch, values: Mapping[str, Any]) -> Iterator[str]:
    by_name = {argument.name: argument for argument in kernel.arguments}
    named = [by_name[name] for name in (*launch.arguments, *launch.symbols)]
    for argument in named if kernel.launches else kernel.arguments:
        name = argument.name
        if form := _without_a_form_in_c(argument):
            raise Untranslatable(
                f"the argument {name} is {form}, which the C export lacks; use `Library.run`"
            )
        size = _element_bytes(argument, kernel.backend)
        if argument.local and kernel.backend == "cuda":
            yield f"tw_shared(&state, launch, {_elements(argument, values)}, {size});"
        elif argument.callers_scalar:
            yield _argument(name, "CALLERS_SCALAR", argument.dtype, element_bytes=size)
        elif argument.value is None:
            yield _buffer(argument, size, values)
        elif argument.dtype in _REAL_TYPES and argument.value.lstrip("+-") == "1e999":
            infinity = np.dtype(argument.dtype).type(float(argument.value))
            yield _argument(name, "SCALAR", argument.dtype, _by_its_bits(infinity))
        else:
            yield _scalar(name, argument.dtype, translate(argument.value, values))
        if name in launch.symbols:
            yield "tw_symbol(launch);"


def _without_a_form_in_c(argument: KernelArgument) -> str | None:
    if argument.image or argument.sampler:
        return "an image" if argument.image else "a sampler"
    if argument.value is not None and (argument.members or argument.dtype in VECTORS):
        return f"a {'struct' if argument.members else 'vector'} with a value"
    return None


def _element_bytes(argument: KernelArgument, backend: str) -> int:
    try:
        return argument.element(backend).itemsize
    except (TypeError, ValueError, SyntaxError):
        raise Untranslatable(f"the argument {argument.name} has the unknown type {argument.dtype}") from None


def _elements(argument: KernelArgument, values: Mapping[str, Any]) -> str:
    count = translate(" * ".join(f"ceil({side})" for side in argument.shape or "1"), values)
    return f"tw_within(&state, {count}, 1, INT64_MAX)"


def _buffer(argument: KernelArgument, element_bytes: int, values: Mapping[str, Any]) -> str:
    kind = "LOCAL" if argument.local else "WORKSPACE" if argument.workspace else "BUFFER"
    added = _argument(argument.name, kind, argument.dtype, element_bytes=element_bytes).removesuffix(";")
    try:
        elements = "0" if argument.is_open else _elements(argument, values)
    except Untranslatable:
        if argument.local:
            raise
        elements = "0"
    if argument.fill in (None, GIVEN, ARANGE):
        fill = "ARANGE" if argument.fill == ARANGE else "NO_FILL"
        return f"tw_buffer({added}, {elements}, TUNEWRIGHT_{fill});"
    return f"tw_buffer({added}, {elements}, TUNEWRIGHT_FILL){_by_its_bits(argument.filler())};"


def _by_its_bits(value: np.generic) -> str:
    """Sets an argument's value. C99 has no float16, and no infinity without math.h."""
    bits = f"uint{8 * value.nbytes}"
    return f"->value.{bits} = {bits.upper()}_C({value.view(bits)})"


def _argument(name: str, kind: str, dtype: str, member: str = "", element_bytes: int = 0) -> str:
    try:
        element_bytes = element_bytes or np.dtype(dtype).itemsize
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
