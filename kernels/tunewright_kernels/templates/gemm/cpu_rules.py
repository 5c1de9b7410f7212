"""Rules of thumb for the vector family: which choices can win on a shape, and which probably do."""

from typing import Any

from ...backends.device import DeviceInfo
from .recipe import STRIDED_PACKED_ROWS, along_k, packed_rows, sum_dtype

SPLITS = [1, 2, 4, 8, 16, 32, 64, 128, 256]
MIN_SLICE_DEPTH = 64
BLOCK_ROWS = [384, 1536, 24576]
BLOCK_COLS = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096]
BLOCK_DEPTHS = [16, 32, 64, 128, 256, 384, 512, 1024, 2048, 4096]
TILE_ROWS = [1, 2, 3, 4, 5, 6, 8, 12]
TILE_VECTORS = [1, 2, 3, 4, 5, 6]
MAX_DOT_COLS = 32
# Up to this many rows, fetching the right operand costs about as much as multiplying by it.
FEW_ROWS = 128
# With more rows to share it, packing the right operand always pays.
MAX_ROWS_IN_PLACE = 32
# Tiles are kept whose estimated speed is at least this part of the best one's.
TILE_CUTOFF = 0.85
MAX_TILES = 4


class CpuRules:
    def __init__(self, info: DeviceInfo, dtype: str, layout: str, m: int, n: int, k: int) -> None:
        self._info, self._dtype, self._layout = info, dtype, layout
        self._m, self._n, self._k = m, n, k
        self._itemsize = sum_dtype(dtype).itemsize
        self._registers = 32 if info.vector_bytes >= 64 else 16
        self.width = min(16, max(16, info.vector_bytes) // self._itemsize)

    def axes(self, any_shape: bool = False) -> list[str]:
        """The most promising first."""
        axes = ["n", "m"]
        if self._layout != "tn" and (any_shape or self._sides("k")[1] <= MAX_DOT_COLS):
            axes.append("k")
        costs = {axis: self._cost(axis) for axis in axes}
        axes.sort(key=costs.__getitem__)
        return [axis for axis in axes if any_shape or costs[axis] <= 1.5 * costs[axes[0]]]

    def tiles(self, axis: str, any_shape: bool = False) -> list[tuple[int, int]]:
        """Pairs of tile_rows and tile_vectors, the most promising first."""
        tiles = [
            (rows, vectors)
            for rows in TILE_ROWS
            for vectors in TILE_VECTORS
            # The sums share the registers with the operands.
            if rows * vectors + (rows if axis == "k" else vectors) < self._registers
        ]
        speeds = {tile: self._tile_speed(axis, *tile) for tile in tiles}
        tiles.sort(key=speeds.__getitem__, reverse=True)
        if any_shape:
            return tiles
        return [tile for tile in tiles[:MAX_TILES] if speeds[tile] >= TILE_CUTOFF * speeds[tiles[0]]]

    def blocks(self, axis: str, any_shape: bool = False) -> dict[str, list[Any]]:
        """The choices for the parameters that do not shape a tile."""
        can_read_in_place = axis != "k" and not along_k(self._layout, axis)[1]
        ladders: dict[str, list[Any]] = {
            "block_rows": BLOCK_ROWS,
            "block_cols": BLOCK_COLS,
            "block_depth": BLOCK_DEPTHS,
            "pack_b": [True, False] if can_read_in_place else [True],
        }
        if any_shape:
            return ladders
        rows, cols = self._sides(axis)
        starts = self._starts_along(axis)
        for name, size in [("block_rows", rows), ("block_cols", cols), ("block_depth", self._k)]:
            low, high = (pick(start[name] for start in starts) for pick in (min, max))
            high = min(4 * high, cover(ladders[name], size))
            if axis == "k" and name == "block_cols":
                low *= 2  # narrower blocks would read the large operand again
            ladders[name] = [step for step in ladders[name] if low // 2 <= step <= high]
        if rows > MAX_ROWS_IN_PLACE:
            ladders["pack_b"] = [True]
        return ladders

    def splits(self) -> list[int]:
        """Splitting k only adds work once C is large enough to share out."""
        units = self._info.compute_units
        small = self._m * self._n <= 256**2 * units
        return [
            split
            for split in SPLITS
            if split == 1 or (small and split <= min(units, self._k // MIN_SLICE_DEPTH))
        ]

    def panel_rule(self, axis: str) -> str:
        """An expression for: what is packed fits local memory."""
        tile_cols = "tile_vectors" if axis == "k" else "tile_vectors * vector_width"
        packed = {0: "", 1: " + tile_rows"}.get(
            packed_rows(self._dtype, self._layout, axis, 1),
            f" + {STRIDED_PACKED_ROWS} // tile_rows * tile_rows",
        )
        room = self._info.local_memory_bytes // self._itemsize
        return f"(round_up(block_cols, {tile_cols}){packed}) * block_depth <= {room}"

    def starts(self) -> list[dict[str, Any]]:
        best, *others = (self._starts_along(axis) for axis in self.axes())
        return [*best, *(starts[0] for starts in others)]

    def _starts_along(self, axis: str) -> list[dict[str, Any]]:
        rows, cols = self._sides(axis)
        # PoCL reports the L2 cache as local memory; the panel leaves half of it to the other operands.
        panel = min(self._info.local_memory_bytes // 2, 512 * 1024) // self._itemsize
        if axis == "k" or cols <= FEW_ROWS <= rows:  # long runs of the left operand
            depth = max(256, panel // cover(BLOCK_COLS, cols))
            if axis != "k" and not along_k(self._layout, axis)[0]:
                depth = 256
            shapes = [(cols, depth, True), (cols, depth // 2, True)]
        elif rows > FEW_ROWS or along_k(self._layout, axis)[1]:
            shapes = [(panel // 512, 512, True), (panel // 256, 256, True)]
        elif rows > 8:  # the next panel is on its way into the cache too
            shapes = [(panel // 512, 256, True), (panel // 1024, 512, True), (panel // 256, 128, True)]
        elif rows > 4:  # long runs of the right operand
            shapes = [(1024, 64, True), (512, 64, True), (1024, 32, False)]
        else:
            shapes = [(4096, 16, False), (1024, 32, False), (1024, 32, True)]
        first, *other_tiles = self.tiles(axis)
        starts = [self._start(axis, first, *shape) for shape in shapes]
        return [*starts, *(self._start(axis, tile, *shapes[0]) for tile in other_tiles[:1])]

    def _start(self, axis: str, tile: tuple[int, int], width: int, depth: int, pack: bool) -> dict[str, Any]:
        rows, cols = self._sides(axis)
        tile_cols = tile[1] * (1 if axis == "k" else self.width)
        packed = packed_rows(self._dtype, self._layout, axis, tile[0])
        room = self._info.local_memory_bytes // self._itemsize
        block_cols = cover(BLOCK_COLS, min(cols, max(width, tile_cols)))
        block_cols = min(block_cols, at_most(BLOCK_COLS, room // BLOCK_DEPTHS[0] - packed - tile_cols))
        fitting_depth = room // (_round_up(block_cols, tile_cols) + packed)
        # Threads that share too small a C would each pack the same panels, or read slivers of rows.
        cuts = max(1, rows // 192) * max(1, cols // (512 if rows > 8 else 2048))
        return {
            "family": "vector",
            "tile_rows": tile[0],
            "tile_vectors": tile[1],
            "vector_width": self.width,
            "split_k": at_most(self.splits(), min(self._info.compute_units // cuts, self._k // 2048)),
            "vector_axis": axis,
            "block_rows": cover(BLOCK_ROWS, rows),
            "block_cols": block_cols,
            "block_depth": at_most(BLOCK_DEPTHS, min(depth, fitting_depth, cover(BLOCK_DEPTHS, self._k))),
            "pack_b": pack,
        }

    def _sides(self, axis: str) -> tuple[int, int]:
        """Rows of the left operand and columns of the right."""
        swapped = axis == "m" or (
            axis == "k" and (self._layout == "tt" or (self._layout == "nt" and self._m < self._n))
        )
        return (self._n, self._m) if swapped else (self._m, self._n)

    def _tile_speed(self, axis: str, tile_rows: int, vectors: int) -> float:
        """Useful multiply-adds as a part of the peak, given two of them or two loads a cycle."""
        rows, cols = self._sides(axis)
        tile_cols = vectors * (1 if axis == "k" else self.width)
        useful = rows / _round_up(rows, tile_rows) * cols / _round_up(cols, tile_cols)
        sums, loads = tile_rows * vectors, tile_rows + vectors
        # Fewer than eight sums cannot hide a multiply-add's latency. Each row takes an address register.
        return (
            useful * sums / (max(sums, loads, 8) + 0.2 * loads + 0.1 * vectors + 0.3 * max(0, tile_rows - 8))
        )

    def _cost(self, axis: str) -> float:
        """Rough cycles for each multiply-add: the arithmetic, the packing and the stores."""
        rows, cols = self._sides(axis)
        arithmetic = 1 / (2 * self.width * self._tile_speed(axis, *self.tiles(axis)[0]))
        if axis == "k":
            return arithmetic + 1 / rows + self.width / min(self._k, 2048)
        left_along_k, right_along_k = along_k(self._layout, axis)
        packing = (0.6 if right_along_k else 0.25) / rows + (0 if left_along_k else 0.6 / min(cols, 256))
        return arithmetic + packing + (1.5 if axis == "m" else 0.2) / min(self._k, 512)


def cover(ladder: list[int], size: int) -> int:
    return next((step for step in ladder if step >= size), ladder[-1])


def at_most(ladder: list[int], size: int) -> int:
    return next((step for step in reversed(ladder) if step <= size), ladder[0])


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
