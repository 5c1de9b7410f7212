"""Which GEMM configurations are worth trying on a device, and where to start.

The vector and local families are in every space. The one made for other hardware keeps a single
small tile, so that it costs a search few trials and none that is slow to compile.
"""

from typing import Any

from ...backends.device import DeviceInfo
from ..base import TuningSpace
from .cpu_rules import MIN_SLICE_DEPTH, SPLITS, CpuRules, at_most, cover
from .cuda_space import with_cuda_families
from .recipe import stage_padding, sum_dtype

Params = dict[str, Any]

GPU_GROUP_SIDES = [1, 2, 4, 8, 16, 32, 64]
GPU_STAGE_DEPTHS = [8, 16, 32, 64]


def gemm_space(
    info: DeviceInfo, dtype: str, layout: str, m: int, n: int, k: int, *, any_shape: bool
) -> TuningSpace:
    """With `any_shape`, the sizes decide only the starts."""
    if info.type == "cpu":
        return _cpu_space(info, dtype, layout, m, n, k, any_shape)
    space = _gpu_space(info, dtype, layout, m, n, k, any_shape)
    return with_cuda_families(space, info, dtype, layout, m, n, k, any_shape=any_shape)


def _cpu_space(
    info: DeviceInfo, dtype: str, layout: str, m: int, n: int, k: int, any_shape: bool
) -> TuningSpace:
    rules = CpuRules(info, dtype, layout, m, n, k)
    methods = rules.methods(any_shape)
    tiles = {method: rules.tiles(method, any_shape) for method in methods}
    blocks = {method: rules.blocks(method, any_shape) for method in methods}
    constraints = [
        'family != "local" or (tile_rows == 4 and tile_vectors == 1 and vector_width == 4 and split_k == 1)',
        f'family != "vector" or vector_width == {rules.width}',
        f"[vector_axis, pack_b] in {[list(method) for method in methods]}",
    ]
    for method in methods:
        rules_of_method = [
            f"[tile_rows, tile_vectors] in {[list(tile) for tile in tiles[method]]}",
            *(f"{name} in {values}" for name, values in blocks[method].items()),
            rules.memory_rule(method),
        ]
        constraints += [f"[vector_axis, pack_b] != {list(method)} or {rule}" for rule in rules_of_method]
    parameters = {
        "family": ["vector", "local"],
        "tile_rows": sorted({4, *(rows for method in methods for rows, _ in tiles[method])}),
        "tile_vectors": sorted({1, *(vectors for method in methods for _, vectors in tiles[method])}),
        "vector_width": sorted({4, rules.width}),
        "split_k": SPLITS if any_shape else rules.splits(),
        **_only_for(
            "vector",
            vector_axis=list(dict.fromkeys(method.axis for method in methods)),
            **{
                name: sorted({value for method in methods for value in blocks[method][name]})
                for name in blocks[methods[0]]
            },
            pack_b=sorted({method.packs for method in methods}),
        ),
        **_only_for("local", group_rows=[8], group_cols=[8], stage_depth=[8]),
    }
    return _including(rules.starts(), parameters, constraints)


def _gpu_space(
    info: DeviceInfo, dtype: str, layout: str, m: int, n: int, k: int, any_shape: bool
) -> TuningSpace:
    itemsize = sum_dtype(dtype).itemsize
    starts = _gpu_starts(info, itemsize, layout, m, n, k)
    splits = SPLITS if any_shape else _useful_splits(k, tasks=m * n // 128**2, wanted=8 * info.compute_units)
    parameters = {
        "family": ["local", "vector"],
        "tile_rows": [1, 2, 4, 6, 8, 12, 16],
        "tile_vectors": [1, 2, 3, 4],
        "vector_width": [1, 2, 4],
        "split_k": list(splits),
        **_only_for(
            "local",
            group_rows=GPU_GROUP_SIDES[1:],
            group_cols=GPU_GROUP_SIDES[:-1],
            stage_depth=GPU_STAGE_DEPTHS,
        ),
        **_only_for(
            "vector", vector_axis=["n"], block_rows=[24], block_cols=[16], block_depth=[32], pack_b=[True]
        ),
    }
    rows, cols = "group_rows * tile_rows", "group_cols * tile_vectors * vector_width"
    sums = "tile_rows * tile_vectors * vector_width"
    constraints = [
        'family != "vector" or (tile_rows == 8 and tile_vectors == 2 and vector_width == 4 and split_k == 1)',
        f"{cols} % 4 == 0",
        *([f"{rows} % 4 == 0"] if layout[0] == "t" else []),
        f"{min(32, info.max_group_size)} <= group_rows * group_cols <= {min(512, info.max_group_size)}",
        f"2 * stage_depth * ({rows} + {cols} + {stage_padding(layout)}) "
        f"<= {info.local_array_bytes // itemsize}",
        # Registers: the sums, and the next stage on its way to local memory.
        f"{sums} <= {512 // itemsize}",
        f"group_rows * group_cols * {sums} <= {2**17 // itemsize}",
        f"stage_depth * ({rows} + {cols}) <= 48 * group_rows * group_cols",
        # The multiply-adds of a stage are unrolled, and compile time grows with them.
        f"stage_depth * {sums} <= 2048",
    ]
    if not any_shape:
        constraints += [f"{rows} <= {max(32, 2 * m)}", f"{cols} <= {max(16, 2 * n)}"]
    return _including(starts, parameters, constraints)


def _gpu_starts(info: DeviceInfo, itemsize: int, layout: str, m: int, n: int, k: int) -> list[Params]:
    def fitting_depth(rows: int, cols: int, room: int = info.local_array_bytes) -> int:
        return room // (2 * (rows + cols + stage_padding(layout)) * itemsize)

    def staged(rows: int, cols: int, room: int = info.local_array_bytes) -> Params:
        rows = min(rows, cover([16, 32, 64, 128], m))
        cols = min(cols, cover([4, 8, 16, 32, 64, 128], n))
        # The largest tile that still leaves a group two warps.
        tile_rows, vectors, width = next(
            tile
            for tile in [(8, 2, 4), (8, 1, 4), (4, 1, 4), (2, 1, 4), (1, 1, 4), (1, 1, 2), (1, 1, 1)]
            if rows * cols // (tile[0] * tile[1] * tile[2]) >= (128 if rows * cols >= 4096 else 64)
            and tile[1] * tile[2] <= cols
        )
        group_cols = min(cols // (vectors * width), GPU_GROUP_SIDES[-2])
        group_rows = min(rows // tile_rows, GPU_GROUP_SIDES[-1], max(1, info.max_group_size // group_cols))
        depth = min(8 if rows + cols > 128 else 16, fitting_depth(rows, cols, room))
        blocks = -(-m // rows) * -(-n // cols)
        return {
            "family": "local",
            "tile_rows": tile_rows,
            "tile_vectors": vectors,
            "vector_width": width,
            "split_k": at_most(SPLITS, min(2 * info.compute_units // blocks, k // 256)),
            "group_rows": group_rows,
            "group_cols": group_cols,
            "stage_depth": at_most(GPU_STAGE_DEPTHS, depth),
        }

    blocks = [(128, 128), (128, 64), (64, 64), (32, 32)]
    if m * n < 128**2 * info.compute_units:  # the largest blocks would leave compute units idle
        blocks.insert(0, blocks.pop(2))
    starts = [staged(*block) for block in blocks if fitting_depth(*block) >= GPU_STAGE_DEPTHS[0]]
    # The last resort, for a compiler that needs more local memory than is declared. Rusticl's needs twice.
    half = info.local_array_bytes // 2
    side = 32 if fitting_depth(32, 32, half) >= GPU_STAGE_DEPTHS[0] else 16
    return [*starts, staged(side, side, half)]


def _useful_splits(k: int, *, tasks: int, wanted: int) -> list[int]:
    """Splitting k only adds work once the blocks of C fill the device."""
    most = min(max(2, wanted // max(tasks, 1)), k // MIN_SLICE_DEPTH)
    return [split for split in SPLITS if split <= max(most, 1)]


def _only_for(family: str, **choices: list[Any]) -> dict[str, Any]:
    return {
        name: {"choices": list(values), "when": f'family == "{family}"'} for name, values in choices.items()
    }


def _including(starts: list[Params], parameters: dict[str, Any], constraints: list[str]) -> TuningSpace:
    """The space, widened where trimming it to the shape cut off a start's value."""
    distinct = [start for index, start in enumerate(starts) if start not in starts[:index]]
    for name, entry in parameters.items():
        choices = entry["choices"] if isinstance(entry, dict) else entry
        if missing := {start[name] for start in distinct if name in start} - set(choices):
            widened = sorted([*choices, *missing])
            parameters[name] = entry | {"choices": widened} if isinstance(entry, dict) else widened
    return TuningSpace(parameters, constraints, distinct)
