"""From the memory-bound templates' parameters to launches that are correct on every shape.

A `group_size` of 1 selects the form made for CPUs, and a larger one the form made for GPUs.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InvalidConfiguration
from ..base import HALF_DTYPES, describe_allowed, read_source, type_defines
from ..recipe import Launch, Recipe, Workspace

Params = Mapping[str, Any]

MAX_SECOND_PASS_GROUP = 256
_POWERS_OF_TWO = tuple(2**exponent for exponent in range(11))
_ALLOWED: dict[str, range | tuple[Any, ...]] = {
    "group_size": _POWERS_OF_TWO,
    "vector_width": (1, 2, 4, 8, 16),
    "item_vectors": range(1, 17),
    "item_rows": range(1, 17),
    "streams": range(1, 17),
    "groups": range(1, 2**20 + 1),
    "slices": range(1, 2**16 + 1),
    "group_cols": _POWERS_OF_TWO,
    "block_rows": range(1, 2**16 + 1),
    "block_cols": range(16, 2**16 + 1, 16),
    "prefetch_bytes": range(2**16 + 1),
    "bypass_cache": (False, True),
}
_DEFINED = ("group_size", "vector_width", "item_vectors", "item_rows", "streams")


def computed_in(dtype: str) -> np.dtype:
    return np.dtype("float32" if dtype in HALF_DTYPES else dtype)


def elementwise_recipe(
    params: Params, dtype: str, elements: str, *, fill: bool = False, y_is_row: bool | None = None
) -> Recipe:
    """`y_is_row` is None where y is not broadcast."""
    broadcast = y_is_row is not None
    cpu_only = ("streams", "bypass_cache") if fill else ("streams", "bypass_cache", "prefetch_bytes")
    _check(params, ("groups",), cpu=cpu_only)
    inputs: tuple[str, ...] = ("alpha",) if fill else ("alpha", "x", "beta", "y")
    scalars = {"elements": elements, "groups": _flat_groups(params, params["groups"])}
    if broadcast:
        inputs += ("n", "y_is_row")
        scalars["y_is_row"] = "1" if y_is_row else "0"
    launch = Launch(
        source=read_source("streaming_common", "streaming_flat", "elementwise"),
        defines={"STREAMS": 1, **_defines(params, dtype), "FILL": int(fill), "BROADCAST": int(broadcast)},
        entry="elementwise",
        global_size=(f"groups * {params['group_size']}",),
        local_size=(params["group_size"],),
        arguments=("elements", "groups", "bypass_cache", "prefetch_bytes", "out", *inputs),
    )
    return Recipe((launch,), scalars | _as_scalars(params, "bypass_cache", "prefetch_bytes"), repeatable=True)


def reduce_flat_recipe(params: Params, dtype: str, *, weighted: bool) -> Recipe:
    _check(params, ("slices",), cpu=("streams", "prefetch_bytes"))
    scalars = {"outputs": "1", "elements": "n", "slices": _flat_groups(params, params["slices"])}
    scalars |= {"weighted": str(int(weighted)), **_as_scalars(params, "prefetch_bytes")}
    arguments = ("n", "slices", "prefetch_bytes", "weighted", "x", "y" if weighted else "x")
    return _reduction(params, dtype, ("streaming_flat", "reduce_flat"), scalars, arguments)


def reduce_rows_recipe(params: Params, dtype: str) -> Recipe:
    _check(params, ("item_rows", "slices"), cpu=("block_rows", "prefetch_bytes"), gpu=("group_cols",))
    team, rows = params.get("group_cols", 1), params["item_rows"]
    teams = params["group_size"] // team
    scalars = {
        # Whole steps, so that every slice starts on a vector.
        **_slices(params, step=team * params["item_vectors"] * params["vector_width"]),
        "group_cols": str(team),
        "block_rows": f"round_up({params.get('block_rows', teams * rows)}, {rows})",
        **_as_scalars(params, "prefetch_bytes"),
    }
    arguments = ("m", "n", "slices", "slice_length", "group_cols", "block_rows", "prefetch_bytes", "a", "x")
    return _reduction(
        params, dtype, ("reduce_rows",), scalars, arguments, blocks="ceil_div(m, block_rows)", item_sums=rows
    )


def reduce_cols_recipe(params: Params, dtype: str) -> Recipe:
    _check(params, ("item_rows", "slices"), cpu=("block_cols", "prefetch_bytes"), gpu=("group_cols",))
    if params["group_size"] == 1:
        widest = params["block_cols"]
        return _reduction(
            params,
            dtype,
            ("reduce_cols_cpu",),
            {
                **_slices(params, step=params["item_rows"]),
                "block_cols": f"round_up(ceil_div(m, ceil_div(m, {widest})), 16)",  # no sliver at the edge
                **_as_scalars(params, "prefetch_bytes"),
            },
            ("m", "n", "slice_length", "block_cols", "prefetch_bytes", "a", "x"),
            blocks="ceil_div(m, block_cols)",
            item_sums=0,
            scratch_sums=widest,
        )
    item_sums = params["item_vectors"] * params["vector_width"]
    team = params["group_size"] // params["group_cols"]
    return _reduction(
        params,
        dtype,
        ("reduce_cols_gpu",),
        _slices(params, step=team * params["item_rows"]) | _as_scalars(params, "group_cols"),
        ("m", "n", "slice_length", "group_cols", "a", "x"),
        blocks=f"ceil_div(m, group_cols * {item_sums})",
        item_sums=item_sums,
    )


def _reduction(
    params: Params,
    dtype: str,
    sources: tuple[str, ...],
    scalars: dict[str, str],
    arguments: tuple[str, ...],
    *,
    blocks: str = "1",
    item_sums: int = 1,
    scratch_sums: int = 0,
) -> Recipe:
    """A group for each block of outputs and each slice, then a pass that adds the slices, if several."""
    one_pass, group_size, real = params["slices"] == 1, params["group_size"], computed_in(dtype)
    scalars = scalars | {"one_pass": str(int(one_pass))}
    first = Launch(
        source=read_source("streaming_common", "reduce_common", *sources),
        defines={"STREAMS": 1, **_defines(params, dtype)},
        entry=sources[-1],
        global_size=(f"{blocks} * slices * {group_size}",),
        local_size=(group_size,),
        arguments=(*arguments, "one_pass", "out", "out" if one_pass else "partials"),
        local_array_bytes=item_sums * group_size * real.itemsize,
        scratch_bytes=scratch_sums * real.itemsize,
    )
    if one_pass:
        return Recipe((first,), scalars, repeatable=True)
    group_size = min(group_size, MAX_SECOND_PASS_GROUP)
    second = Launch(
        source=read_source("streaming_common", "reduce_common", "reduce_partials"),
        defines=_defines({"group_size": group_size, "vector_width": 1}, dtype),
        entry="reduce_partials",
        global_size=(f"ceil_div(outputs, group_outputs) * {group_size}",),
        local_size=(group_size,),
        arguments=("outputs", "slices", "group_outputs", "partials", "out"),
        local_array_bytes=group_size * real.itemsize,
    )
    # Few outputs leave the items of a group free to share the slices.
    scalars["group_outputs"] = f"min({group_size}, 1 if outputs < 256 else 8 if outputs < 4096 else 32)"
    return Recipe(
        (first, second), scalars, {"partials": Workspace(real.name, "slices * outputs")}, repeatable=True
    )


def _flat_groups(params: Params, most: int) -> str:
    step = params["group_size"] * params["item_vectors"] * params["vector_width"] * params.get("streams", 1)
    return f"min({most}, ceil_div(elements, {step}))"


def _slices(params: Params, step: int) -> dict[str, str]:
    return {
        "outputs": "m",
        "slice_length": f"round_up(ceil_div(n, {params['slices']}), {step})",
        "slices": "ceil_div(n, slice_length)",
    }


def _as_scalars(params: Params, *names: str) -> dict[str, str]:
    """Arguments, not defines: a trial that changes only these needs no compiler."""
    return {name: str(int(params.get(name, 0))) for name in names}


def _defines(params: Params, dtype: str) -> dict[str, int | str]:
    stored = np.dtype(dtype)
    return {
        **type_defines(dtype),
        **{name.upper(): params[name] for name in _DEFINED if name in params},
        "STORED_BYTES": stored.itemsize,
        "INTEGER_BITS": 8 * stored.itemsize if stored.kind == "i" else 0,
    }


def _check(params: Params, own: tuple[str, ...], cpu: tuple[str, ...], gpu: tuple[str, ...] = ()) -> None:
    group_size = params.get("group_size")
    names = ("group_size", "vector_width", "item_vectors", *own, *(cpu if group_size == 1 else gpu))
    for name in names:
        values, value = _ALLOWED[name], params.get(name)
        if type(value) is not type(values[0]) or value not in values:
            raise InvalidConfiguration(f"{name} must be {describe_allowed(values)}; got {value!r}")
    if unknown := sorted(params.keys() - set(names)):
        raise InvalidConfiguration(
            f"with group_size {group_size} there is no {', '.join(unknown)}; it takes {', '.join(names)}"
        )
    if params.get("group_cols", 1) > params["group_size"]:
        raise InvalidConfiguration(
            f"group_cols is {params['group_cols']}; make it at most group_size, which is {group_size}"
        )
