"""The pipelined family's space, and a rough model of a GPU that picks its starts."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backends.device import DeviceInfo
from ..base import TuningSpace
from .cuda_recipe import CHUNK_BYTES, HOPPER

Params = dict[str, Any]

STARTS, STARTS_OF_A_KIND = 15, 3
# What every start has, and the rows and vectors of their tiles.
GROUP_SIZE, STAGES = 256, 3
TILES = [(4, 1), (4, 2), (5, 2), (7, 2), (8, 2), (10, 2), (8, 4)]
MAX_COPIES = 24  # chunks of a stage for each thread
MAX_WAVES = 4
MIN_SHARE_DEPTH = 64
GROUP_SIDES = [2, 4, 8, 16, 32]
STAGE_DEPTHS = [8, 16, 32, 64, 128]
TEAMS = [1, 2, 4, 8, 16]
# Not only powers of two: the blocks should come to just under a multiple of the compute units.
SPLITS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64, 128, 256]
CLUSTER_SIZES = [1, 2, 3, 4, 8]


def pipelined_space(
    info: DeviceInfo, dtype: str, layout: str, m: int, n: int, k: int, *, any_shape: bool
) -> TuningSpace:
    itemsize = np.dtype(dtype).itemsize
    chunk = CHUNK_BYTES // itemsize
    rows, cols = "group_rows * tile_rows", f"group_cols * tile_vectors * {chunk}"
    items, sums = "group_rows * group_cols * teams", f"tile_rows * tile_vectors * {chunk}"
    room = info.local_memory_bytes // itemsize
    parameters: dict[str, list[Any]] = {
        "tile_rows": [4, 5, 7, 8, 10, 16],
        "tile_vectors": [1, 2, 4],
        "group_rows": GROUP_SIDES,
        "group_cols": [1, *GROUP_SIDES],
        "teams": TEAMS,
        "stage_depth": STAGE_DEPTHS,
        "stages": [2, 3, 4],
        "transpose_stages": [False] if layout == "tn" else [False, True],
        "cluster_size": CLUSTER_SIZES if info.compute_capability >= HOPPER else [1],
        "split_k": SPLITS,
    }
    constraints = [
        f"tile_rows % {chunk} == 0" + (" or not transpose_stages" if layout[0] == "n" else ""),
        f"128 <= {items} <= 512",
        "4 * teams <= stage_depth <= 32 * teams",
        # Registers.
        "tile_rows * tile_vectors <= 32",
        f"{items} * tile_rows * tile_vectors <= 8192",
        # Compile time grows with the multiply-adds and the copies of a stage, which are unrolled.
        f"stage_depth * {sums} <= 2048 * teams",
        f"stage_depth * ({rows} + {cols}) <= {MAX_COPIES * chunk} * {items}",
        # An upper bound on the stages in any layout, and the sums.
        f"stages * ({rows} + {cols} + {2 * chunk}) * (stage_depth + {chunk}) <= {room}",
        f"teams * {rows} * ({cols} + {chunk}) <= {room}",
    ]
    if not any_shape:
        most_blocks = MAX_WAVES * info.compute_units
        constraints += [
            f"{rows} <= {max(32, 2 * m)}",
            f"{cols} <= {max(16, 2 * n - 1)}",
            f"cluster_size * split_k <= {max(1, k // MIN_SHARE_DEPTH)}",
            # Splitting k only adds work once the blocks fill the device.
            f"cluster_size * split_k <= max(1, {most_blocks} * {rows} * {cols} // {m * n})",
        ]
    return TuningSpace(parameters, constraints, _Model(info, itemsize, layout, m, n, k).starts(parameters))


@dataclass(frozen=True)
class _Model:
    info: DeviceInfo
    itemsize: int
    layout: str
    m: int
    n: int
    k: int

    def starts(self, choices: dict[str, list[Any]]) -> list[Params]:
        """The quickest by estimate, but few of any one kind, as the estimate is rough."""
        kinds: Counter[tuple[Any, ...]] = Counter()
        starts = []
        for params in sorted(self._candidates(choices), key=self._cycles):
            kind = params["transpose_stages"], params["cluster_size"], params["tile_vectors"]
            kinds[kind] += 1
            if kinds[kind] <= STARTS_OF_A_KIND:
                starts.append(params)
        return starts[:STARTS]

    def _candidates(self, choices: dict[str, list[Any]]) -> Iterator[Params]:
        chunk = CHUNK_BYTES // self.itemsize
        for (tile_rows, vectors), group_rows, group_cols, transposing in itertools.product(
            TILES, choices["group_rows"], choices["group_cols"], choices["transpose_stages"]
        ):
            rows, cols = group_rows * tile_rows, group_cols * vectors * chunk
            teams = min(GROUP_SIZE // (group_rows * group_cols), TEAMS[-1])
            depth, items = max(16, 8 * teams), teams * group_rows * group_cols
            staged = max(STAGES * (rows + cols + 2 * chunk) * (depth + chunk), teams * rows * (cols + chunk))
            if (
                (tile_rows % chunk and (transposing or self.layout[0] == "t"))
                or items < GROUP_SIZE // 2
                or rows > max(32, 2 * self.m)
                or cols > max(16, 2 * self.n - 1)
                or staged * self.itemsize > self.info.local_memory_bytes
                or depth * (rows + cols) > MAX_COPIES * chunk * items
            ):
                continue
            block = {
                "tile_rows": tile_rows,
                "tile_vectors": vectors,
                "group_rows": group_rows,
                "group_cols": group_cols,
                "teams": teams,
                "stage_depth": depth,
                "stages": STAGES,
                "transpose_stages": transposing,
            }
            filling = MAX_WAVES * self.info.compute_units * rows * cols // (self.m * self.n)
            most = max(1, min(self.k // MIN_SHARE_DEPTH, filling))
            splits = [block | {"cluster_size": 1, "split_k": split} for split in SPLITS if split <= most]
            yield min(splits, key=self._cycles)
            for size in choices["cluster_size"][1:]:
                if size <= most:
                    yield block | {"cluster_size": size, "split_k": 1}

    def _cycles(self, params: Params) -> float:
        """Of the busiest compute unit."""
        tile_rows, vectors, depth = params["tile_rows"], params["tile_vectors"], params["stage_depth"]
        cluster, split = params["cluster_size"], params["split_k"]
        rows = params["group_rows"] * tile_rows
        cols = params["group_cols"] * vectors * CHUNK_BYTES // self.itemsize
        # A cluster has to fit one section of the GPU, which leaves some units out.
        units = self.info.compute_units if cluster <= 2 else max(1, self.info.compute_units // 16 * 16)
        waves = math.ceil(math.ceil(self.m / rows) * math.ceil(self.n / cols) * cluster * split / units)
        terms = math.ceil(self.k / (cluster * split * depth)) * depth
        multiplying = rows * cols * self.itemsize / 512 * (1 + 1 / tile_rows + 0.25 / vectors)
        along_k = rows * (self.layout[0] == "n") + cols * (self.layout[1] == "t")
        multiplying += along_k / 16 if params["transpose_stages"] else 0.12 * multiplying * bool(along_k)
        fetching = (rows + cols) * self.itemsize / 24
        storing = params["teams"] * rows * cols / 12
        joining = 1500 * (cluster > 1) + (4000 + split * self.m * self.n / 250) * (split > 1)
        return waves * (terms * math.hypot(multiplying, fetching) + storing) + joining
