"""Adds the families that only CUDA has to a GPU's space, where the GPU can run them."""

from typing import Any

from ...backends.device import DeviceInfo
from ..base import HALF_DTYPES, TuningSpace
from .cuda_recipe import AMPERE, CHUNK_BYTES, HOPPER, WARPGROUP_DEPTH
from .pipelined_space import pipelined_space

MIN_SLICE_DEPTH = 256
_PADDING = CHUNK_BYTES // 2
_ROWS, _COLS = "warps_down * warp_rows", "warps_across * warp_cols"
# A block's side, as a number of warps and each one's share.
_SIDES = {16: (1, 16), 32: (2, 16), 64: (2, 32), 128: (2, 64), 256: (4, 64)}


def with_cuda_families(
    space: TuningSpace, info: DeviceInfo, dtype: str, layout: str, m: int, n: int, k: int, *, any_shape: bool
) -> TuningSpace:
    splits, own = space.parameters["split_k"], {}
    if dtype not in HALF_DTYPES and info.compute_capability >= AMPERE:
        own["pipelined"] = pipelined_space(info, dtype, layout, m, n, k, any_shape=any_shape)
    if dtype in HALF_DTYPES and info.compute_capability == HOPPER and (any_shape or min(m, n) > 32):
        own["warpgroup"] = _warpgroup_space(info, splits, m, n, k)
    if dtype in HALF_DTYPES and info.tensor_cores:
        own["tensor"] = _tensor_space(info, splits, m, n, k, any_shape)
    return _joined(space, own) if own else space


def _joined(portable: TuningSpace, own: dict[str, TuningSpace]) -> TuningSpace:
    """Families that share a parameter share its choices, so each one's constraints must hold for all."""
    families = portable.parameters["family"]
    parameters: dict[str, Any] = {"family": [*own, *families]}
    for space in [portable, *own.values()]:
        for name in space.parameters:
            parameters.setdefault(name, _shared_parameter(name, portable, own))
    constraints = [f"family not in {families} or ({rule})" for rule in portable.constraints]
    starts = []
    for family, space in own.items():
        constraints += [f'family != "{family}" or ({rule})' for rule in space.constraints]
        starts += [{"family": family, **start} for start in space.starts]
    # `Library` runs the default unchecked, so it is from a family that needs less of the GPU.
    default = next((start for start in starts if start["family"] == "tensor"), portable.starts[0])
    starts = [default, *starts, portable.starts[0]]
    distinct = [start for index, start in enumerate(starts) if start not in starts[:index]]
    return TuningSpace(parameters, constraints, distinct)


def _shared_parameter(name: str, portable: TuningSpace, own: dict[str, TuningSpace]) -> Any:
    takers = [family for family in own if name in own[family].parameters]
    choices = {value for family in takers for value in own[family].parameters[name]}
    entry = portable.parameters.get(name, [])
    if isinstance(entry, dict):
        return {
            "choices": sorted(choices.union(entry["choices"])),
            "when": f"{entry['when']} or family in {takers}" if takers else entry["when"],
        }
    if entry and len(takers) == len(own):
        return sorted(choices.union(entry))
    takers += portable.parameters["family"] if entry else []
    return {"choices": sorted(choices.union(entry)), "when": f"family in {takers}"}


def _tensor_space(
    info: DeviceInfo, splits: list[int], m: int, n: int, k: int, any_shape: bool
) -> TuningSpace:
    def blocked(rows: int, cols: int, depth: int, stages: int) -> dict[str, Any]:
        rows = next(side for side in _SIDES if side >= min(rows, m))
        cols = next(side for side in _SIDES if side >= min(cols, n) and rows * side > 16 * 16)
        fitting = info.local_memory_bytes // (2 * (rows + cols + 2 * _PADDING) * (depth + _PADDING))
        return {
            **dict(zip(("warps_down", "warp_rows"), _SIDES[rows], strict=True)),
            **dict(zip(("warps_across", "warp_cols"), _SIDES[cols], strict=True)),
            "stage_depth": depth,
            "stages": min(stages, fitting),
            "split_k": _split(splits, 2 * info.compute_units, -(-m // rows) * -(-n // cols), k),
        }

    parameters = {
        "warp_rows": [16, 32, 64],
        "warp_cols": [16, 32, 64],
        "warps_down": [1, 2, 4],
        "warps_across": [1, 2, 4],
        "stage_depth": [32, 64],
        "stages": [2, 3, 4, 5],
        "split_k": splits,
    }
    constraints = [
        "stage_depth >= 32",
        "warp_cols <= 64",
        "2 <= warps_down * warps_across <= 8",
        # An upper bound on the stages in any layout.
        f"stages * ({_ROWS} + {_COLS} + {2 * _PADDING}) * (stage_depth + {_PADDING}) "
        f"<= {info.local_memory_bytes // 2}",
    ]
    if not any_shape:
        constraints += [f"{_ROWS} <= {max(32, 2 * m)}", f"{_COLS} <= {max(32, 2 * n)}"]
    large = [blocked(128, 128, 32, 4), blocked(128, 128, 64, 3), blocked(128, 256, 64, 3)]
    small = [blocked(64, 64, 64, 4), blocked(64, 128, 64, 3), blocked(32, 32, 64, 4)]
    # The largest blocks would leave compute units idle on a small product.
    starts = [*large, small[0]] if m * n >= 128**2 * info.compute_units else [*small, large[0]]
    return TuningSpace(parameters, constraints, [start for start in starts if start["stages"] >= 2])


def _warpgroup_space(info: DeviceInfo, splits: list[int], m: int, n: int, k: int) -> TuningSpace:
    most_staged = info.local_memory_bytes // (2 * WARPGROUP_DEPTH)

    def blocked(rows: int, cols: int) -> dict[str, Any]:
        return {
            "warp_rows": 32 if rows > 128 else 16,
            "warp_cols": cols,
            "warps_down": 8 if rows > 64 else 4,
            "warps_across": 1,
            "stages": min(5, most_staged // (rows + cols)),
            "split_k": _split(splits, info.compute_units, -(-m // rows) * -(-n // cols), k),
        }

    def cost(block: tuple[int, int]) -> int:
        """Fetching, and not multiplying, sets the pace of the busiest compute unit."""
        rows, cols = block
        return -(-(-(-m // rows) * -(-n // cols)) // info.compute_units) * (rows + cols)

    parameters = {
        "warp_rows": [16, 32],
        "warp_cols": [64, 128, 192, 256],
        "warps_down": [4, 8, 12, 16],
        "warps_across": [1, 2],
        "stages": [3, 4, 5, 6],
        "split_k": splits,
    }
    constraints = [
        "warps_down % 4 == 0 and warp_cols % 64 == 0 and stages >= 3",
        f"stages * ({_ROWS} + {_COLS}) <= {most_staged}",
        # Registers: the sums, and about 48 more for each thread.
        "warp_rows * warp_cols <= 4096",
        "warps_down * warps_across * (warp_rows * warp_cols + 32 * 48) <= 65536",
    ]
    blocks = sorted(
        [(128, 256), (256, 128), (128, 192), (128, 128), (128, 64), (64, 128), (64, 64)], key=cost
    )
    return TuningSpace(parameters, constraints, [blocked(*block) for block in blocks[:4]])


def _split(splits: list[int], wanted_blocks: int, blocks: int, k: int) -> int:
    return max(
        split for split in splits if split <= max(1, min(wanted_blocks // blocks, k // MIN_SLICE_DEPTH))
    )
