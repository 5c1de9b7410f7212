"""From GEMM parameters to launches, and the rules that make those correct on every shape."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import InvalidConfiguration
from ..recipe import Launch, Recipe, Workspace
from .base import read_source, type_defines

SUM_GROUP_SIZE = 64
# Slices and panels start on a cache line, and so on a whole vector.
DEPTH_STEP = 16

_COUNT = range(1, 2**16 + 1)
_SHARED = {"tile_rows": range(1, 33), "tile_vectors": range(1, 17), "split_k": _COUNT}
_ALLOWED: dict[str, dict[str, Any]] = {
    "vector": {
        **_SHARED,
        "vector_width": (1, 2, 4, 8, 16),
        "vector_axis": ("n", "k"),
        "block_rows": _COUNT,
        "block_cols": _COUNT,
        "block_depth": range(DEPTH_STEP, _COUNT.stop, DEPTH_STEP),
        "pack_b": (True, False),
    },
    "local": {
        **_SHARED,
        "vector_width": (1, 2, 4),
        "group_rows": _COUNT,
        "group_cols": _COUNT,
        "stage_depth": range(4, 129, 4),
    },
}


def gemm_recipe(params: Mapping[str, Any], dtype: str) -> Recipe:
    _check(params)
    output = "c" if params["split_k"] == 1 else "partials"
    scalars = {
        "slice_depth": f"round_up(ceil_div(k, {params['split_k']}), {DEPTH_STEP})",
        "slices": "ceil_div(k, slice_depth)",
    }
    defines = {name.upper(): params[name] for name in ("tile_rows", "tile_vectors", "vector_width")}
    defines |= type_defines(dtype)
    arguments = ("m", "n", "k", "a", "b", output, "slice_depth")
    itemsize = np.dtype(dtype).itemsize
    if params["family"] == "local":
        multiply = _local_launch(params, defines, arguments, itemsize)
    else:
        multiply = _vector_launch(params, defines, arguments, itemsize)
        scalars |= {
            "block_rows": _even_share("m", params["block_rows"], params["tile_rows"]),
            "block_cols": _even_share("n", params["block_cols"], _tile_cols(params)),
            "block_depth": _even_share("slice_depth", params["block_depth"], DEPTH_STEP),
        }
    if output == "c":
        return Recipe((multiply,), scalars)
    add_slices = Launch(
        source=read_source("sum_slices"),
        defines={**type_defines(dtype), "VECTOR_WIDTH": 1, "GROUP_SIZE": SUM_GROUP_SIZE},
        entry="sum_slices",
        global_size=("elements",),
        local_size=(SUM_GROUP_SIZE,),
        arguments=("elements", "slices", "partials", "c"),
    )
    return Recipe(
        (multiply, add_slices),
        scalars | {"elements": "m * n"},
        {"partials": Workspace(dtype, "slices * m * n")},
    )


def _vector_launch(
    params: Mapping[str, Any], defines: dict[str, Any], arguments: tuple[str, ...], itemsize: int
) -> Launch:
    # Block sizes are arguments, not defines: most of a search's trials then need no compiler.
    entry = f"gemm_vector_{params['vector_axis']}"
    tile_cols = _tile_cols(params)
    panel_cols = -(-params["block_cols"] // tile_cols) * tile_cols
    return Launch(
        source=read_source("gemm_block", entry),
        defines=defines | {"PACK_B": int(params["pack_b"])},
        entry=entry,
        global_size=("ceil_div(m, block_rows) * ceil_div(n, block_cols) * slices",),
        local_size=(1,),
        arguments=(*arguments, "block_rows", "block_cols", "block_depth"),
        scratch_bytes=panel_cols * params["block_depth"] * itemsize,
    )


def _local_launch(
    params: Mapping[str, Any], defines: dict[str, Any], arguments: tuple[str, ...], itemsize: int
) -> Launch:
    rows = params["group_rows"] * params["tile_rows"]
    cols = params["group_cols"] * _tile_cols(params)
    if cols % 4:
        raise InvalidConfiguration(
            f"group_cols * tile_vectors * vector_width is {cols}; "
            "make it a multiple of 4, as B is fetched four elements at a time"
        )
    items = params["group_rows"] * params["group_cols"]
    return Launch(
        source=read_source("gemm_block", "gemm_local"),
        defines=defines
        | {name.upper(): params[name] for name in ("group_rows", "group_cols", "stage_depth")},
        entry="gemm_local",
        global_size=(f"ceil_div(m, {rows}) * ceil_div(n, {cols}) * slices * {items}",),
        local_size=(items,),
        arguments=arguments,
        local_array_bytes=2 * params["stage_depth"] * (rows + 4 + cols) * itemsize,
    )


def _tile_cols(params: Mapping[str, Any]) -> int:
    return params["tile_vectors"] * (1 if params.get("vector_axis") == "k" else params["vector_width"])


def _even_share(total: str, limit: int, step: int) -> str:
    """Parts of about equal size, so that no thread is left with a sliver."""
    limit = -(-limit // step) * step
    return f"round_up(ceil_div({total}, ceil_div({total}, {limit})), {step})"


def _check(params: Mapping[str, Any]) -> None:
    family = params.get("family")
    if not isinstance(family, str) or family not in _ALLOWED:
        raise InvalidConfiguration(f"family must be {' or '.join(_ALLOWED)}; got {family!r}")
    allowed = _ALLOWED[family]
    if unknown := sorted(params.keys() - allowed.keys() - {"family"}):
        raise InvalidConfiguration(
            f"the {family} family has no {', '.join(unknown)}; it takes {', '.join(allowed)}"
        )
    for name, values in allowed.items():
        if name not in params:
            raise InvalidConfiguration(f"the {family} family needs {name}: {_describe(values)}")
        if type(params[name]) is not type(values[0]) or params[name] not in values:
            raise InvalidConfiguration(f"{name} must be {_describe(values)}; got {params[name]!r}")
    if params.get("vector_axis") == "k" and not params["pack_b"]:
        raise InvalidConfiguration("vector_axis k needs pack_b, as the columns of B are not contiguous")


def _describe(values: range | tuple[Any, ...]) -> str:
    if isinstance(values, tuple):
        return f"one of {', '.join(map(str, values))}"
    kind = "a whole number" if values.step == 1 else f"a multiple of {values.step}"
    return f"{kind} from {values[0]} to {values[-1]}"
