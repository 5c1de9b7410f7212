"""The launches of the GEMM families that only CUDA has. Each takes the local family's arguments.

Their stages are scratch, so they may fill `local_memory_bytes`. A family that declares a LOCAL_ARRAY
has to keep within `DeviceInfo.local_array_bytes`, which is less on CUDA.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InvalidConfiguration
from ..base import HALF_DTYPES, read_source
from ..recipe import Launch

Params = Mapping[str, Any]
Defines = Mapping[str, int | str]

AMPERE, HOPPER = 80, 90  # compute capabilities
WARP_SIZE = 32
CHUNK_BYTES = 16  # what one copy moves, and the padding after a row in local memory
BAND_ROWS, BAND_PADDING = 16, 8  # as in gemm_bands.cu
WARPGROUP_DEPTH = 64

_SPLITS = range(1, 2**16 + 1)
CUDA_PARAMETERS: dict[str, dict[str, Any]] = {
    "pipelined": {
        "tile_rows": range(1, 33),
        "tile_vectors": range(1, 17),
        "group_rows": range(2, 257, 2),
        "group_cols": range(1, 257),
        "teams": range(1, 33),
        "stage_depth": range(8, 257, 8),
        "stages": range(2, 9),
        "transpose_stages": (True, False),
        "cluster_size": range(1, 9),
        "split_k": _SPLITS,
    },
    "tensor": {
        "warp_rows": range(16, 129, 16),
        "warp_cols": range(16, 129, 16),
        "warps_down": range(1, 17),
        "warps_across": range(1, 17),
        "stage_depth": range(16, 129, 16),
        "stages": range(2, 9),
        "split_k": _SPLITS,
    },
    "warpgroup": {
        "warp_rows": range(16, 65, 16),
        "warp_cols": range(64, 257, 64),
        "warps_down": range(4, 17, 4),
        "warps_across": range(1, 5),
        "stages": range(3, 9),
        "split_k": _SPLITS,
    },
}


def cuda_launch(
    params: Params, dtype: str, layout: str, defines: Defines, arguments: tuple[str, ...]
) -> Launch:
    family, itemsize = params["family"], np.dtype(dtype).itemsize
    if (dtype in HALF_DTYPES) == (family == "pipelined"):
        taken = "float32 and float64" if family == "pipelined" else " and ".join(HALF_DTYPES)
        raise InvalidConfiguration(f"the {family} family takes only {taken}; use another family for {dtype}")
    block = (
        _pipelined_block(params, layout, itemsize) if family == "pipelined" else _tensor_block(params, dtype)
    )
    own = {name.upper(): int(params[name]) for name in CUDA_PARAMETERS[family] if name != "split_k"}
    own = {"SWIZZLED": 0, "TRANSPOSE_STAGES": 0, **own}
    own |= {"GROUP_SIZE": block.items, "BLOCK_ROWS": block.rows, "BLOCK_COLS": block.cols}
    if family == "warpgroup":
        own |= {"STAGE_DEPTH": WARPGROUP_DEPTH, "SWIZZLED": 1}
    depth, padding = own["STAGE_DEPTH"], 0 if own["SWIZZLED"] else CHUNK_BYTES // itemsize
    stage = sum(
        side * (depth + padding) if along_k and not own["TRANSPOSE_STAGES"] else depth * (side + padding)
        for side, along_k in [(block.rows, layout[0] == "n"), (block.cols, layout[1] == "t")]
    )
    groups = f"ceil_div(m, {block.rows}) * ceil_div(n, {block.cols}) * slices * batch"
    return Launch(
        source=read_source("gemm_epilogue", "gemm_block", "gemm_store", "gemm_staging.cu", *block.sources),
        defines={**defines, **own, **block.defines},
        entry=f"gemm_{family}",
        global_size=(f"{groups} * {params.get('cluster_size', 1) * block.items}",),
        local_size=(block.items,),
        arguments=arguments,
        # The sums leave through the memory that held the stages.
        scratch_bytes=max(params["stages"] * stage * itemsize, block.sum_bytes),
    )


@dataclass(frozen=True)
class _Block:
    """What one group computes, and with what."""

    rows: int
    cols: int
    items: int
    sum_bytes: int
    sources: tuple[str, ...]
    defines: Defines


def _pipelined_block(params: Params, layout: str, itemsize: int) -> _Block:
    chunk, teams = CHUNK_BYTES // itemsize, params["teams"]
    if params["stage_depth"] % (teams * chunk):
        raise InvalidConfiguration(
            f"stage_depth is {params['stage_depth']}; make it a multiple of {teams * chunk}, "
            f"as each team reads {chunk} terms at a time"
        )
    if (layout[0] == "t" or params["transpose_stages"]) and params["tile_rows"] % chunk:
        raise InvalidConfiguration(
            f"tile_rows is {params['tile_rows']}; make it a multiple of {chunk}, "
            f"as a transposed A is read {chunk} rows at a time"
        )
    rows = params["group_rows"] * params["tile_rows"]
    cols = params["group_cols"] * params["tile_vectors"] * chunk
    items = params["group_rows"] * params["group_cols"] * teams
    sum_bytes = teams * rows * (cols + chunk) * itemsize
    return _Block(rows, cols, items, sum_bytes, ("gemm_pipelined.cu",), {"VECTOR_WIDTH": chunk})


def _tensor_block(params: Params, dtype: str) -> _Block:
    warps, warp_cols = params["warps_down"] * params["warps_across"], params["warp_cols"]
    instruction = _warpgroup_instruction(warp_cols, dtype) if params["family"] == "warpgroup" else {}
    return _Block(
        rows=params["warps_down"] * params["warp_rows"],
        cols=params["warps_across"] * warp_cols,
        items=warps * WARP_SIZE,
        sum_bytes=warps * BAND_ROWS * (warp_cols + BAND_PADDING) * 4,
        sources=("gemm_bands.cu", f"gemm_{params['family']}.cu"),
        defines={"VECTOR_WIDTH": 4, **instruction},
    )


def _warpgroup_instruction(cols: int, dtype: str) -> Defines:
    sums, factor = cols // 2, "bf16" if dtype == "bfloat16" else "f16"
    registers = ", ".join(f"%{index}" for index in range(sums))
    a, b, transpose_a, transpose_b = (f"%{sums + index}" for index in range(4))
    return {
        "MULTIPLY_TEXT": f'"wgmma.mma_async.sync.aligned.m64n{cols}k16.f32.{factor}.{factor} '
        f'{{{registers}}}, {a}, {b}, 1, 1, 1, {transpose_a}, {transpose_b};"',
        "SUM_OPERANDS": ", ".join(f'"+f"(sums[{index}])' for index in range(sums)),
    }
