"""Which GEMM configurations are worth trying on a device, and where to start.

Both families are in every space. The one made for other hardware keeps a single small tile, so
that it costs a search few trials and none that is slow to compile.
"""

from typing import Any

from ..device import DeviceInfo
from .base import TuningSpace

Params = dict[str, Any]

SPLITS = [1, 2, 4, 8, 16, 32, 64, 128, 256]
MIN_SLICE_DEPTH = 64
BLOCK_ROWS = [12, 24, 48, 96, 192, 384, 768, 1536]
BLOCK_COLS = [4, 8, 16, 32, 64, 128, 256, 512, 1024]
BLOCK_DEPTHS = [16, 32, 64, 128, 256, 384, 512, 1024, 2048, 4096]
CPU_TILE_ROWS = [1, 2, 3, 4, 5, 6, 8, 12]
CPU_TILE_VECTORS = [1, 2, 3, 4, 6]
MAX_DOT_COLS = 32
GPU_GROUP_SIDES = [1, 2, 4, 8, 16, 32, 64]
GPU_STAGE_DEPTHS = [8, 16, 32, 64]
UNBOUNDED = 2**30


def gemm_space(info: DeviceInfo, itemsize: int, m: int, n: int, k: int, *, any_shape: bool) -> TuningSpace:
    """With `any_shape`, the sizes decide only the starts."""
    build = _cpu_space if info.type == "cpu" else _gpu_space
    return build(info, itemsize, m, n, k, any_shape)


def _cpu_space(info: DeviceInfo, itemsize: int, m: int, n: int, k: int, any_shape: bool) -> TuningSpace:
    width = min(16, max(16, info.vector_bytes) // itemsize)
    registers = 32 if info.vector_bytes >= 64 else 16
    starts = _cpu_starts(info, itemsize, width, registers, m, n, k)
    splits = SPLITS if any_shape else _useful_splits(k, tasks=m * n // 128**2, wanted=2 * info.compute_units)
    if any_shape:
        m = n = k = UNBOUNDED
    narrow = any_shape or n <= MAX_DOT_COLS
    # Fewer sums than this cannot hide the latency of a multiply-add.
    min_sums = 1 if narrow or m < 8 else min(registers // 2, 4 * -(-n // width))
    parameters = {
        "family": ["vector", "local"],
        "tile_rows": sorted({4, *_up_to(CPU_TILE_ROWS, m)}),
        "tile_vectors": _up_to(CPU_TILE_VECTORS, n if narrow else -(-n // width)),
        "vector_width": sorted({4, width, *([max(4, width // 2)] if narrow else [])}),
        "split_k": list(splits),
        **_only_for(
            "vector",
            vector_axis=["n", "k"] if narrow else ["n"],
            block_rows=_up_to(BLOCK_ROWS, m),
            block_cols=_up_to(BLOCK_COLS if narrow else BLOCK_COLS[3:], n),
            block_depth=_up_to(BLOCK_DEPTHS if any_shape or m < 64 else BLOCK_DEPTHS[3:], k),
            # Reading B in place pays only when few rows share it or it is contiguous already.
            pack_b=[True, False] if any_shape or min(m, n) <= 128 else [True],
        ),
        **_only_for("local", group_rows=[8], group_cols=[8], stage_depth=[8]),
    }
    constraints = [
        'family != "local" or (tile_rows == 4 and tile_vectors == 1 and vector_width == 4 and split_k == 1)',
        # The sums share the registers with the operands.
        f'family != "vector" or {min_sums} <= tile_rows * tile_vectors '
        f'<= {registers - 1} - (tile_vectors if vector_axis == "n" else tile_rows)',
        *_vector_limits(info, itemsize),
    ]
    if not narrow:
        constraints.append(f'family != "vector" or vector_width == {width}')
    return _including(starts, parameters, constraints)


def _cpu_starts(
    info: DeviceInfo, itemsize: int, width: int, registers: int, m: int, n: int, k: int
) -> list[Params]:
    def blocked(axis: str, rows: int, vectors: int, depth: int) -> Params:
        rows = min(rows, _cover(CPU_TILE_ROWS, m))
        tile_cols = vectors * (width if axis == "n" else 1)
        # PoCL reports the L2 cache as local memory; the panel leaves half of it to A and C.
        panel = min(info.local_memory_bytes // 2, 512 * 1024) // itemsize
        cols = _cover(BLOCK_COLS, max(tile_cols, min(n, panel // min(depth, k), 256)))
        depth = _at_most(BLOCK_DEPTHS, min(_cover(BLOCK_DEPTHS, k), panel // _round_up(cols, tile_cols)))
        across = -(-n // cols)
        tasks = 1 if info.compute_units == 1 or m * n * k < 2**18 else 4 * info.compute_units
        block_rows = _cover(BLOCK_ROWS, max(min(m, 48), m // -(-tasks // across)))
        blocks = across * -(-m // block_rows)
        return {
            "family": "vector",
            "tile_rows": rows,
            "tile_vectors": vectors,
            "vector_width": width,
            "split_k": _at_most(SPLITS, min(info.compute_units // blocks, k // 1024)),
            "vector_axis": axis,
            "block_rows": block_rows,
            "block_cols": cols,
            "block_depth": depth,
            "pack_b": True,
        }

    widest = registers // 8
    vectors = _cover(CPU_TILE_VECTORS, min(widest, -(-n // width)))
    starts = [blocked("n", 6 if vectors > 1 else 8, vectors, depth) for depth in (512, 256)]
    if n >= 8 * width:
        starts.append(blocked("n", registers // 4, 3, 384))
    if n <= MAX_DOT_COLS:
        cols = min(n, 4)
        dots = blocked("k", 3 if cols >= 3 and registers == 16 else 4, cols, 4096)
        starts.insert(0 if n <= width // 2 else 1, dots)
    return starts


def _gpu_space(info: DeviceInfo, itemsize: int, m: int, n: int, k: int, any_shape: bool) -> TuningSpace:
    starts = _gpu_starts(info, itemsize, m, n, k)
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
        f"{min(32, info.max_group_size)} <= group_rows * group_cols <= {min(512, info.max_group_size)}",
        f"2 * stage_depth * ({rows} + 4 + {cols}) * {itemsize} <= {info.local_memory_bytes}",
        # Registers: the sums, and the next stage on its way to local memory.
        f"{sums} <= 128",
        f"group_rows * group_cols * {sums} <= 32768",
        f"stage_depth * ({rows} + {cols}) <= 48 * group_rows * group_cols",
        # The multiply-adds of a stage are unrolled, and compile time grows with them.
        f"stage_depth * {sums} <= 2048",
        *_vector_limits(info, itemsize),
    ]
    if not any_shape:
        constraints += [f"{rows} <= {max(32, 2 * m)}", f"{cols} <= {max(16, 2 * n)}"]
    return _including(starts, parameters, constraints)


def _gpu_starts(info: DeviceInfo, itemsize: int, m: int, n: int, k: int) -> list[Params]:
    def staged(rows: int, cols: int) -> Params:
        rows = min(rows, _cover([16, 32, 64, 128], m))
        cols = min(cols, _cover([4, 8, 16, 32, 64, 128], n))
        # The largest tile that still leaves a group two warps.
        tile_rows, vectors, width = next(
            tile
            for tile in [(8, 2, 4), (8, 1, 4), (4, 1, 4), (2, 1, 4), (1, 1, 4), (1, 1, 2), (1, 1, 1)]
            if rows * cols // (tile[0] * tile[1] * tile[2]) >= (128 if rows * cols >= 4096 else 64)
            and tile[1] * tile[2] <= cols
        )
        group_cols = min(cols // (vectors * width), GPU_GROUP_SIDES[-2])
        group_rows = min(rows // tile_rows, GPU_GROUP_SIDES[-1], max(1, info.max_group_size // group_cols))
        fitting_depth = info.local_memory_bytes // (2 * (rows + 4 + cols) * itemsize)
        blocks = -(-m // rows) * -(-n // cols)
        return {
            "family": "local",
            "tile_rows": tile_rows,
            "tile_vectors": vectors,
            "vector_width": width,
            "split_k": _at_most(SPLITS, min(2 * info.compute_units // blocks, k // 256)),
            "group_rows": group_rows,
            "group_cols": group_cols,
            "stage_depth": _at_most(GPU_STAGE_DEPTHS, min(8 if rows + cols > 128 else 16, fitting_depth)),
        }

    starts = [staged(128, 128), staged(128, 64), staged(64, 64), staged(32, 32)]
    if m * n < 128**2 * info.compute_units:  # the largest blocks would leave compute units idle
        starts.insert(0, starts.pop(2))
    return starts


def _vector_limits(info: DeviceInfo, itemsize: int) -> list[str]:
    tile_cols = 'tile_vectors * (vector_width if vector_axis == "n" else 1)'
    return [
        'pack_b or vector_axis == "n"',
        f"round_up(block_cols, {tile_cols}) * block_depth * {itemsize} <= {info.local_memory_bytes}",
    ]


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


def _up_to(ladder: list[int], size: int) -> list[int]:
    return ladder[: ladder.index(_cover(ladder, size)) + 1]


def _cover(ladder: list[int], size: int) -> int:
    return next((step for step in ladder if step >= size), ladder[-1])


def _at_most(ladder: list[int], size: int) -> int:
    return next((step for step in reversed(ladder) if step <= size), ladder[0])


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
