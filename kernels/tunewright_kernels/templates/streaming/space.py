"""Which configurations of the memory-bound templates are worth trying on a device, and where to start."""

from typing import Any

import numpy as np

from ...backends.device import DeviceInfo
from ..base import TuningSpace
from .recipe import computed_in

Params = dict[str, Any]

PREFETCH_BYTES = [0, 256, 512, 1024, 2048, 4096]
# Less than this takes a CPU thread no longer than waking another.
CPU_TASK_BYTES = 2**17
CPU_TASKS_PER_UNIT = 16
# Outputs from this size on would be gone from the cache before their next use.
UNCACHED_BYTES = 2**23
GPU_GROUP_SIZE = 256
GPU_ITEMS_PER_UNIT = 2048
GPU_LOAD_BYTES = 16

MAX_GROUPS, MAX_SLICES = 2**20, 2**13


def flat_space(info: DeviceInfo, dtype: str, elements: int, *, reduces: bool, reads: bool) -> TuningSpace:
    grid = "slices" if reduces else "groups"
    size_bytes = elements * np.dtype(dtype).itemsize
    if info.type == "cpu":
        start = _cpu_base(info, dtype) | {"streams": 2 if reads else 1, grid: _cpu_tasks(info, size_bytes)}
        choices = {"streams": [1, 2, 4, 8], grid: _cpu_task_choices(info)}
        variants = [{"streams": 1}, {"streams": 4}]
        if reads:
            start["prefetch_bytes"], choices["prefetch_bytes"] = 512, PREFETCH_BYTES
            variants += [{"prefetch_bytes": 0}, {"streams": 1, "prefetch_bytes": 2048}]
        if not reduces:
            start["bypass_cache"], choices["bypass_cache"] = size_bytes >= UNCACHED_BYTES, [False, True]
            variants.insert(0, {"bypass_cache": not start["bypass_cache"]})
        variants.append({grid: info.compute_units if start[grid] == 1 else 1})
        return _space(info, dtype, start, variants, choices, ["streams * item_vectors <= 16"])

    start = _gpu_base(info, dtype)
    vectors = -(-elements // start["vector_width"])
    resident = info.compute_units * GPU_ITEMS_PER_UNIT // start["group_size"]
    if reduces:
        # A single group finishes a short sum before a second pass could start.
        slices = 1 if vectors <= 16 * start["group_size"] else min(resident // 2, MAX_SLICES)
        start |= {"item_vectors": 4, grid: slices}
        variants = [{"item_vectors": 2, grid: min(resident, MAX_SLICES)}, {grid: 2 * info.compute_units}]
        variants.append({"group_size": _gpu_group_sizes(info)[-1], grid: 1 if vectors < 2**15 else slices})
    else:
        # With a tile for each group, the hardware balances the load.
        start |= {"item_vectors": 2 if vectors >= 2 * resident * start["group_size"] else 1, grid: MAX_GROUPS}
        variants = [{"item_vectors": 1}, {"item_vectors": 4}, {"item_vectors": 4, grid: resident}]
    waves = [info.compute_units * count for count in (1, 2, 4, 8, 16, 32)]
    return _space(info, dtype, start, variants, {grid: [1, *waves]}, [])


def rows_space(info: DeviceInfo, dtype: str, m: int, n: int) -> TuningSpace:
    if info.type == "cpu":
        tasks = _cpu_tasks(info, m * n * np.dtype(dtype).itemsize)
        rows = _power_at_most(min(4, m))
        block_rows = max(rows, min(2**16, _power_at_least(m // tasks)))
        start = _cpu_base(info, dtype) | {
            "item_rows": rows,
            "slices": 1 if m // block_rows >= min(tasks, 4 * info.compute_units) else tasks,
            "block_rows": block_rows,
            "prefetch_bytes": 256,
        }
        choices = {
            "item_rows": [1, 2, 4, 8],
            "slices": _cpu_task_choices(info) if m < 64 * info.compute_units else [1],
            "block_rows": [8, 32, 128, 512, 2048, 8192],
            "prefetch_bytes": PREFETCH_BYTES,
        }
        variants = [{"prefetch_bytes": 0}, {"item_rows": 8}, {"item_rows": 1, "prefetch_bytes": 2048}]
        return _space(info, dtype, start, variants, choices, ["item_rows * item_vectors <= 16"])

    base = _gpu_base(info, dtype)
    vectors, wanted = -(-n // base["vector_width"]), info.compute_units * GPU_ITEMS_PER_UNIT

    def tiled(rows: int, item_vectors: int, widest: int) -> Params:
        team = min(base["group_size"], widest, _power_at_most(vectors // item_vectors))
        slices = min(wanted // (2 * team * -(-m // rows)), vectors // (2 * team * item_vectors), MAX_SLICES)
        return {"item_vectors": item_vectors, "item_rows": rows, "group_cols": team, "slices": max(1, slices)}

    short = vectors < 32
    start = base | tiled(min(m, 4 if short else 2), 1 if short else 4 if m == 1 else 2, GPU_GROUP_SIZE)
    variants = [tiled(1, 4, GPU_GROUP_SIZE), tiled(1, 4, 32), tiled(4, 2, GPU_GROUP_SIZE), tiled(2, 4, 64)]
    return _gpu_matrix_space(info, dtype, start, variants, most_slices=min(vectors // 32, wanted // (8 * m)))


def cols_space(info: DeviceInfo, dtype: str, m: int, n: int) -> TuningSpace:
    if info.type == "cpu":
        tasks = min(4 * info.compute_units, _cpu_tasks(info, m * n * np.dtype(dtype).itemsize))
        most = _power_at_most(info.local_array_bytes // computed_in(dtype).itemsize)
        block_cols = min(8192, most, max(16, _power_at_least(m)))
        start = _cpu_base(info, dtype) | {
            "item_rows": _power_at_most(min(4, n)),
            "slices": max(1, min(tasks // -(-m // block_cols), n // 32)),
            "block_cols": block_cols,
            "prefetch_bytes": 256,
        }
        choices = {
            "item_rows": [1, 2, 4, 8],
            "slices": _cpu_task_choices(info),
            "block_cols": [cols for cols in (512, 1024, 2048, 4096, 8192, 16384) if cols <= min(most, 2 * m)],
            "prefetch_bytes": PREFETCH_BYTES,
        }
        variants = [{"prefetch_bytes": 0}, {"item_rows": 8}, {"item_rows": 8, "prefetch_bytes": 0}]
        return _space(info, dtype, start, variants, choices, ["item_rows * item_vectors <= 16"])

    base = _gpu_base(info, dtype)
    base["vector_width"] = min(base["vector_width"], _power_at_most(m))
    vectors = -(-m // base["vector_width"])
    resident = info.compute_units * GPU_ITEMS_PER_UNIT // base["group_size"]

    def tiled(rows: int, widest: int, groups: int) -> Params:
        widest = max(widest, base["group_size"] // _power_at_least(n // rows))  # few rows need no team
        cols = min(base["group_size"], widest, _power_at_least(vectors))
        slices = min(groups // -(-vectors // cols), n * cols // (2 * rows * base["group_size"]), MAX_SLICES)
        return {"item_vectors": 1, "item_rows": rows, "group_cols": cols, "slices": max(1, slices)}

    variants = [tiled(4, 32, resident), tiled(8, 64, resident // 2), tiled(8, 8, resident // 2)]
    return _gpu_matrix_space(info, dtype, base | tiled(8, 32, resident // 2), variants, most_slices=n // 16)


def _gpu_matrix_space(
    info: DeviceInfo, dtype: str, start: Params, variants: list[Params], most_slices: int
) -> TuningSpace:
    choices = {
        "item_rows": [1, 2, 4, 8],
        "group_cols": _powers(1, _gpu_group_sizes(info)[-1]),
        "slices": _powers(1, max(1, min(most_slices, MAX_SLICES))),
    }
    most_sums = info.local_array_bytes // computed_in(dtype).itemsize
    constraints = [
        "group_cols <= group_size",
        "item_rows * item_vectors <= 16",
        f"group_size * max(item_rows, item_vectors * vector_width) <= {most_sums}",
    ]
    return _space(info, dtype, start, variants, choices, constraints)


def _space(
    info: DeviceInfo,
    dtype: str,
    start: Params,
    variants: list[Params],
    choices: dict[str, list[Any]],
    constraints: list[str],
) -> TuningSpace:
    """`variants` are changes to `start`. The choices grow to hold every value that those use."""
    starts = [start, *(start | variant for variant in variants)]
    width = start["vector_width"]
    if info.type == "cpu":
        shared = {"group_size": [1], "vector_width": [width], "item_vectors": [1, 2, 4]}
    else:
        widths = _powers(max(1, width // 4), _gpu_base(info, dtype)["vector_width"])
        shared = {"group_size": _gpu_group_sizes(info), "vector_width": widths, "item_vectors": [1, 2, 4, 8]}
    parameters = {
        name: sorted({*values, *(each[name] for each in starts)})
        for name, values in (shared | choices).items()
    }
    distinct = [each for index, each in enumerate(starts) if each not in starts[:index]]
    return TuningSpace(parameters, constraints, distinct)


def _cpu_base(info: DeviceInfo, dtype: str) -> Params:
    width = min(16, max(16, info.vector_bytes) // computed_in(dtype).itemsize)
    return {"group_size": 1, "vector_width": width, "item_vectors": 2}


def _cpu_tasks(info: DeviceInfo, size_bytes: int) -> int:
    if size_bytes < 2 * CPU_TASK_BYTES:
        return 1
    per_unit = size_bytes // (CPU_TASK_BYTES * info.compute_units)
    return info.compute_units * _power_at_most(min(per_unit, CPU_TASKS_PER_UNIT))


def _cpu_task_choices(info: DeviceInfo) -> list[int]:
    return [1, *(info.compute_units * count for count in (1, 4, 16, 64))]


def _gpu_base(info: DeviceInfo, dtype: str) -> Params:
    # Local memory must hold 8 sums of 8 bytes for each item.
    group_size = _power_at_most(min(GPU_GROUP_SIZE, info.max_group_size, info.local_array_bytes // 64))
    return {"group_size": group_size, "vector_width": GPU_LOAD_BYTES // np.dtype(dtype).itemsize}


def _gpu_group_sizes(info: DeviceInfo) -> list[int]:
    most = _power_at_most(min(1024, info.max_group_size))
    return _powers(min(64, most), most)


def _powers(low: int, high: int) -> list[int]:
    return [2**exponent for exponent in range(low.bit_length() - 1, high.bit_length())]


def _power_at_most(value: int) -> int:
    return 1 << max(1, value).bit_length() - 1


def _power_at_least(value: int) -> int:
    return 1 << (max(1, value) - 1).bit_length()
