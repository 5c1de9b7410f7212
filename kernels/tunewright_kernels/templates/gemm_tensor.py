"""The tensor-core family of float16 GEMM, for CUDA only: its launch, its space and its starts.

It joins the others as `family: tensor` in three places:
- the recipe checks its parameters against `TENSOR_PARAMETERS`;
- the recipe multiplies with `tensor_launch`, which takes the same defines and arguments as the
  local family's, and leaves split-K's second pass to the caller;
- a GPU's space goes through `with_tensor_family`, which changes nothing where the family cannot run.

Its stages are scratch, so they may fill `local_memory_bytes`. A family that declares a LOCAL_ARRAY
has to keep within `DeviceInfo.local_array_bytes`, which is less on CUDA.
"""

from collections.abc import Mapping
from importlib import resources
from typing import Any

from ..device import DeviceInfo
from ..errors import InvalidConfiguration
from ..recipe import Launch
from .base import TuningSpace, read_source

WARP_SIZE = 32
PADDING = 8  # elements after each row in local memory, as in gemm_tensor.cu
MIN_SLICE_DEPTH = 256

TENSOR_PARAMETERS: dict[str, Any] = {
    "warp_rows": range(16, 129, 16),
    "warp_cols": range(16, 129, 16),
    "warps_down": range(1, 17),
    "warps_across": range(1, 17),
    "stage_depth": range(16, 129, 16),
    "stages": range(2, 9),
    "split_k": range(1, 2**16 + 1),
}
_CHOICES = {
    "warp_rows": [16, 32, 64],
    "warp_cols": [16, 32, 64],
    "warps_down": [1, 2, 4],
    "warps_across": [1, 2, 4],
    "stages": [2, 3, 4, 5],
}
# A block's side, as a number of warps and each one's share.
_SIDES = {16: (1, 16), 32: (2, 16), 64: (2, 32), 128: (2, 64), 256: (4, 64)}


def tensor_launch(
    params: Mapping[str, Any],
    dtype: str,
    layout: str,
    defines: Mapping[str, int | str],
    arguments: tuple[str, ...],
) -> Launch:
    if dtype != "float16":
        raise InvalidConfiguration(f"the tensor family takes only float16; use another family for {dtype}")
    rows, cols = params["warps_down"] * params["warp_rows"], params["warps_across"] * params["warp_cols"]
    items = params["warps_down"] * params["warps_across"] * WARP_SIZE
    own_source = (resources.files(__package__) / "sources" / "gemm_tensor.cu").read_text(encoding="utf-8")
    own_defines = {name.upper(): params[name] for name in TENSOR_PARAMETERS if name != "split_k"}
    return Launch(
        source=f"{read_source('gemm_epilogue', 'gemm_block')}\n{own_source}",
        defines={**defines, **own_defines, "VECTOR_WIDTH": 4},
        entry="gemm_tensor",
        global_size=(f"ceil_div(m, {rows}) * ceil_div(n, {cols}) * slices * {items}",),
        local_size=(items,),
        arguments=arguments,
        scratch_bytes=_scratch_bytes(params, layout),
    )


def with_tensor_family(
    space: TuningSpace, info: DeviceInfo, dtype: str, m: int, n: int, k: int, *, any_shape: bool
) -> TuningSpace:
    """A GPU's space with this family added, and its starts first."""
    if not info.tensor_cores or dtype != "float16":
        return space
    parameters = {
        name: entry
        if isinstance(entry, dict) or name in ("family", "split_k")
        else {"choices": entry, "when": 'family != "tensor"'}
        for name, entry in space.parameters.items()
    }
    parameters["family"] = ["tensor", *parameters["family"]]
    parameters["stage_depth"] = parameters["stage_depth"] | {"when": 'family != "vector"'}
    parameters |= {
        name: {"choices": values, "when": 'family == "tensor"'} for name, values in _CHOICES.items()
    }
    rows, cols = "warps_down * warp_rows", "warps_across * warp_cols"
    constraints = [
        'family != "tensor" or stage_depth >= 32',
        "2 <= warps_down * warps_across <= 8",
        # An upper bound on `_scratch_bytes` in any layout.
        f"stages * ({rows} + {cols} + {2 * PADDING}) * (stage_depth + {PADDING}) "
        f"<= {info.local_memory_bytes // 2}",
    ]
    if not any_shape:
        constraints += [f"{rows} <= {max(32, 2 * m)}", f"{cols} <= {max(32, 2 * n)}"]
    starts = _starts(info, space.parameters["split_k"], m, n, k)
    return TuningSpace(parameters, [*space.constraints, *constraints], [*starts, space.starts[0]])


def _scratch_bytes(params: Mapping[str, Any], layout: str) -> int:
    """The stages; or the sums on their way out, which use the same memory."""
    depth = params["stage_depth"]
    sides = [
        (params["warps_down"] * params["warp_rows"], layout[0] == "n"),
        (params["warps_across"] * params["warp_cols"], layout[1] == "t"),
    ]
    staged = sum(side * (depth + PADDING) if along_k else depth * (side + PADDING) for side, along_k in sides)
    sums = params["warps_down"] * params["warps_across"] * 16 * (params["warp_cols"] + PADDING)
    return max(2 * params["stages"] * staged, 4 * sums)


def _starts(info: DeviceInfo, splits: list[int], m: int, n: int, k: int) -> list[dict[str, Any]]:
    def blocked(rows: int, cols: int, depth: int, stages: int) -> dict[str, Any]:
        rows = next(side for side in _SIDES if side >= min(rows, m))
        cols = next(side for side in _SIDES if side >= min(cols, n) and rows * side > 16 * 16)
        fitting = info.local_memory_bytes // (2 * (rows + cols + 2 * PADDING) * (depth + PADDING))
        most_slices = min(2 * info.compute_units // (-(-m // rows) * -(-n // cols)), k // MIN_SLICE_DEPTH)
        return {
            "family": "tensor",
            **dict(zip(("warps_down", "warp_rows"), _SIDES[rows], strict=True)),
            **dict(zip(("warps_across", "warp_cols"), _SIDES[cols], strict=True)),
            "stage_depth": depth,
            "stages": min(stages, fitting),
            "split_k": max(split for split in splits if split <= max(1, most_slices)),
        }

    large = [blocked(128, 128, 32, 4), blocked(128, 128, 64, 3), blocked(128, 256, 64, 3)]
    small = [blocked(64, 64, 64, 4), blocked(64, 128, 64, 3), blocked(32, 32, 64, 4)]
    # The largest blocks would leave compute units idle on a small product.
    starts = [*large, small[0]] if m * n >= 128**2 * info.compute_units else [*small, large[0]]
    return [
        start for index, start in enumerate(starts) if start not in starts[:index] and start["stages"] >= 2
    ]
