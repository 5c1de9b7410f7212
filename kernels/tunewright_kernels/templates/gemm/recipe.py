"""From GEMM parameters to launches, and the rules that make those correct on every shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InvalidConfiguration
from ..base import HALF_DTYPES, describe_allowed, read_source, type_defines
from ..recipe import Launch, Recipe, Workspace
from .cuda_recipe import CUDA_PARAMETERS, cuda_launch
from .strides import dense_scalars

Defines = dict[str, int | str]

SHARED_SOURCES = ("gemm_epilogue", "gemm_block")
ADD_BIAS, APPLY_RELU, KEEP_PARTIAL = 1, 2, 4  # as in gemm_epilogue.cl
SUM_GROUP_SIZE = 64
CPU_SUM_WIDTH = 8
# A few whole cache lines of an operand that is not contiguous along k.
STRIDED_PACKED_ROWS = 24
# Without `pack_b`, a block this low keeps its sums in local memory and streams the right operand.
MAX_STREAMED_ROWS = 128
MAX_WINDOW_DEPTH = 32
# Slices and panels start on a cache line, and so on a whole vector.
DEPTH_STEP = 16

_INPUT_STRIDES = ("offset_a", "lda", "stride_a", "offset_b", "ldb", "stride_b")
_OUTPUT_STRIDES = (
    "offset_c",
    "ldc",
    "stride_c",
    "offset_addend",
    "ld_addend",
    "stride_addend",
    "offset_bias",
)
_COUNT = range(1, 2**16 + 1)
_SHARED = {"tile_rows": range(1, 33), "tile_vectors": range(1, 17), "split_k": _COUNT}
_ALLOWED: dict[str, dict[str, Any]] = {
    "vector": {
        **_SHARED,
        "vector_width": (1, 2, 4, 8, 16),
        "vector_axis": ("n", "m", "k"),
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
    **CUDA_PARAMETERS,
}


@dataclass(frozen=True)
class Epilogue:
    """c = relu(alpha * a @ b + beta * addend + bias). Every epilogue runs the same compiled kernels."""

    alpha: float = 1.0
    beta: float = 0.0
    bias: bool = False
    relu: bool = False


def gemm_recipe(params: Mapping[str, Any], dtype: str, layout: str, epilogue: Epilogue) -> Recipe:
    """The caller passes a, b, c, alpha and beta; and addend and bias if the epilogue reads them.

    The scalars that are named as the fields of `Strides` describe one dense product. A plan may replace them.
    """
    _check(params)
    on_cpu = params["family"] == "vector"
    # The vector family goes through k in a KC loop, and a 16-bit C would round after each step.
    partial = params["split_k"] > 1 or (on_cpu and dtype in HALF_DTYPES)
    scalars = {
        **dense_scalars(layout),
        "slice_depth": f"round_up(ceil_div(k, {params['split_k']}), {DEPTH_STEP})",
        "slices": "ceil_div(k, slice_depth)",
        "steps": str(ADD_BIAS * epilogue.bias + APPLY_RELU * epilogue.relu),
    }
    # Any buffer can stand in for one that is not read.
    finish = ("addend" if epilogue.beta else "c", "bias" if epilogue.bias else "c", "alpha", "beta")
    output = ("partials", *finish, "keep_partial") if partial else ("c", *finish, "steps")
    arguments = ("m", "n", "k", "a", "b", "slice_depth", "slices", *_INPUT_STRIDES, *output, *_OUTPUT_STRIDES)
    defines = type_defines(dtype) | {
        "A_TRANSPOSED": int(layout[0] == "t"),
        "B_TRANSPOSED": int(layout[1] == "t"),
    }
    if on_cpu:
        multiply = _vector_launch(params, dtype, layout, defines, arguments)
        scalars |= _even_blocks(params, layout)
    else:
        launch = cuda_launch if params["family"] in CUDA_PARAMETERS else _local_launch
        multiply = launch(params, dtype, layout, defines, arguments)
    if not partial:
        return Recipe((multiply,), scalars, repeatable=True)
    width = CPU_SUM_WIDTH if on_cpu else 1
    add_slices = Launch(
        source=read_source("gemm_epilogue", "sum_slices"),
        defines={**type_defines(dtype), "VECTOR_WIDTH": width, "GROUP_SIZE": SUM_GROUP_SIZE},
        entry="sum_slices",
        global_size=(f"batch * m * ceil_div(n, {width})",),
        local_size=(SUM_GROUP_SIZE,),
        arguments=("m", "n", "slices", "batch", "partials", "c", *finish, "steps", *_OUTPUT_STRIDES),
    )
    return Recipe(
        (multiply, add_slices),
        scalars | {"keep_partial": str(KEEP_PARTIAL)},
        {"partials": Workspace(sum_dtype(dtype).name, "batch * slices * m * n")},
        repeatable=True,
    )


def sum_dtype(dtype: str) -> np.dtype:
    """The type of the sums, and of alpha and beta."""
    return np.promote_types(dtype, np.float32)


def along_k(layout: str, axis: str) -> tuple[bool, bool]:
    """Whether the vector family's left and right operands are contiguous along k, for axis n or m."""
    a, b = layout[0] == "n", layout[1] == "t"
    return (b, a) if axis == "m" else (a, b)


def packed_rows(dtype: str, layout: str, axis: str, tile_rows: int) -> int:
    """Rows of the left operand that local memory holds; 0 where it is read in place."""
    if axis == "k":
        return 0
    if along_k(layout, axis)[0]:
        return tile_rows if dtype in HALF_DTYPES else 0
    return 2 * (STRIDED_PACKED_ROWS // tile_rows) * tile_rows or tile_rows  # one block in use, and the next


def _vector_launch(
    params: Mapping[str, Any], dtype: str, layout: str, defines: Defines, arguments: tuple[str, ...]
) -> Launch:
    axis, tile_rows, tile_cols = params["vector_axis"], params["tile_rows"], _tile_cols(params)
    packed = packed_rows(dtype, layout, axis, tile_rows)
    panel_cols = -(-params["block_cols"] // tile_cols) * tile_cols
    scratch = (panel_cols + packed) * params["block_depth"]
    defines = defines | _as_defines(params, "tile_rows", "tile_vectors", "vector_width")
    if axis == "k":
        if layout == "tn":
            raise InvalidConfiguration(
                "vector_axis k needs an operand that is contiguous along k; tn has none"
            )
        sources = ["gemm_vector_dot"]
    else:
        left_along_k, right_along_k = along_k(layout, axis)
        pack_right, packed_blocks = params["pack_b"] or right_along_k, 1 + (packed > tile_rows)
        sources = ["gemm_vector_tile", "gemm_vector_pack"]
        defines |= {
            "SWAPPED": int(axis == "m"),
            "LEFT_ALONG_K": int(left_along_k),
            "RIGHT_ALONG_K": int(right_along_k),
            "PACKED_ROWS": packed // packed_blocks or tile_rows,
        }
        if pack_right or params["block_rows"] > MAX_STREAMED_ROWS:
            sources += ["gemm_vector_spare", "gemm_vector_outer"]
            defines |= {
                "PACK_LEFT": int(packed > 0),
                "PACK_RIGHT": int(pack_right),
                "PACKED_BLOCKS": packed_blocks,
            }
        else:
            sources.append("gemm_vector_stream")
            defines["WINDOW_DEPTH"] = window = min(params["block_depth"], MAX_WINDOW_DEPTH)
            block_rows = -(-params["block_rows"] // tile_rows) * tile_rows
            scratch = block_rows * (panel_cols + window) + window * tile_cols
    return Launch(
        source=read_source(*SHARED_SOURCES, "gemm_vector", *sources),
        defines=defines,
        entry=sources[-1],
        global_size=("down * across * slices * batch",),
        local_size=(1,),
        # Block sizes are arguments, not defines: most of a search's trials then need no compiler.
        arguments=(*arguments, "down", "across", "block_depth"),
        scratch_bytes=scratch * sum_dtype(dtype).itemsize,
    )


def _even_blocks(params: Mapping[str, Any], layout: str) -> dict[str, str]:
    """Blocks of equal size within the parameters' limits, and as many as give every thread a like share."""
    dot_sides = {"nt": ("max(m, n)", "min(m, n)"), "tt": ("n", "m")}.get(layout, ("m", "n"))
    rows, cols = {"n": ("m", "n"), "m": ("n", "m"), "k": dot_sides}[params["vector_axis"]]
    tile_rows, tile_cols = params["tile_rows"], _tile_cols(params)
    return {
        "row_tiles": f"ceil_div({rows}, {tile_rows})",
        "col_tiles": f"ceil_div({cols}, {tile_cols})",
        "least_down": f"ceil_div(row_tiles, {-(-params['block_rows'] // tile_rows)})",
        "least_across": f"ceil_div(col_tiles, {-(-params['block_cols'] // tile_cols)})",
        "blocks": "round_up(least_down * least_across, ceil_div(compute_units, slices * batch))",
        # Each cut along the rows packs the panels once more, so only tall blocks are cut there first.
        "across": f"least_across if {rows} // least_down > 4 * ({cols} // least_across) "
        "and blocks // least_across > least_down else min(col_tiles, blocks // least_down)",
        "down": "min(row_tiles, blocks // across)",
        "kc_steps": f"ceil_div(slice_depth, {params['block_depth']})",
        "block_depth": f"round_up(ceil_div(slice_depth, kc_steps), {DEPTH_STEP})",
    }


def _local_launch(
    params: Mapping[str, Any], dtype: str, layout: str, defines: Defines, arguments: tuple[str, ...]
) -> Launch:
    rows = params["group_rows"] * params["tile_rows"]
    cols = params["group_cols"] * _tile_cols(params)
    if cols % 4:
        raise InvalidConfiguration(
            f"group_cols * tile_vectors * vector_width is {cols}; "
            "make it a multiple of 4, as B is fetched four elements at a time"
        )
    if layout[0] == "t" and rows % 4:
        raise InvalidConfiguration(
            f"group_rows * tile_rows is {rows}; "
            "make it a multiple of 4, as a transposed A is fetched four rows at a time"
        )
    items = params["group_rows"] * params["group_cols"]
    stage_elements = params["stage_depth"] * (rows + cols + stage_padding(layout))
    return Launch(
        source=read_source(*SHARED_SOURCES, "gemm_store", "gemm_local"),
        defines=defines | _as_defines(params, *_ALLOWED["local"].keys() - {"split_k"}),
        entry="gemm_local",
        global_size=(f"ceil_div(m, {rows}) * ceil_div(n, {cols}) * slices * batch * {items}",),
        local_size=(items,),
        arguments=arguments,
        local_array_bytes=2 * stage_elements * sum_dtype(dtype).itemsize,
    )


def stage_padding(layout: str) -> int:
    """Elements that the local family adds to each row of a stage."""
    return 4 * sum(along_k(layout, "n"))


def _as_defines(params: Mapping[str, Any], *names: str) -> Defines:
    return {name.upper(): params[name] for name in names}


def _tile_cols(params: Mapping[str, Any]) -> int:
    return params["tile_vectors"] * (1 if params.get("vector_axis") == "k" else params["vector_width"])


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
            raise InvalidConfiguration(f"the {family} family needs {name}: {describe_allowed(values)}")
        if type(params[name]) is not type(values[0]) or params[name] not in values:
            raise InvalidConfiguration(f"{name} must be {describe_allowed(values)}; got {params[name]!r}")
    if params.get("vector_axis") == "k" and not params["pack_b"]:
        raise InvalidConfiguration("vector_axis k needs pack_b, as it reads only one operand in place")
