"""Rules of thumb for the vector family: which choices can win on a shape, and which probably do."""

from typing import Any, NamedTuple

from ...backends.device import DeviceInfo
from .recipe import MAX_STREAMED_ROWS, STRIDED_PACKED_ROWS, along_k, packed_rows, sum_dtype

SPLITS = [1, 2, 4, 8, 16, 32, 64, 128, 256]
MIN_SLICE_DEPTH = 64
BLOCK_ROWS = [384, 1536, 24576]
BLOCK_COLS = [4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096]
BLOCK_DEPTHS = [16, 32, 64, 128, 256, 384, 512, 1024, 2048, 4096]
STREAMED_ROWS = [8, 16, 32, 64, MAX_STREAMED_ROWS]
STREAMED_DEPTHS = [16, 32]
TILE_ROWS = [1, 2, 3, 4, 5, 6, 8, 12]
TILE_VECTORS = [1, 2, 3, 4, 5, 6]
MAX_STREAMED_VECTORS = 4
MAX_DOT_COLS = 32
# Up to this many rows, fetching the right operand costs about as much as multiplying by it.
FEW_ROWS = 128
MIN_SPARE_DEPTH = 256  # as in gemm_vector_spare.cl
# Tiles are kept whose estimated speed is at least this part of the best one's.
TILE_CUTOFF = 0.85
MAX_TILES = 4


class Method(NamedTuple):
    """A `vector_axis` and a `pack_b`, which together choose the kernel. One that does not pack streams."""

    axis: str
    packs: bool


class CpuRules:
    def __init__(self, info: DeviceInfo, dtype: str, layout: str, m: int, n: int, k: int) -> None:
        self._info, self._dtype, self._layout = info, dtype, layout
        self._m, self._n, self._k = m, n, k
        self._itemsize = sum_dtype(dtype).itemsize
        self._registers = 32 if info.vector_bytes >= 64 else 16
        self.width = min(16, max(16, info.vector_bytes) // self._itemsize)
        self._room = info.local_memory_bytes // self._itemsize
        # PoCL reports the L2 cache as local memory; a block leaves half of it to the other operands.
        self._cached = min(self._room // 2, 512 * 1024 // self._itemsize)

    def methods(self, any_shape: bool = False) -> list[Method]:
        """The most promising first."""
        methods = [Method(axis, True) for axis in "nm"]
        methods += [
            Method(axis, False)
            for axis in "nm"
            if not along_k(self._layout, axis)[1] and (any_shape or self._sides(axis)[0] <= 2 * FEW_ROWS)
        ]
        if self._layout != "tn" and (any_shape or self._sides("k")[1] <= MAX_DOT_COLS):
            methods.append(Method("k", True))
        costs = {method: self._cost(method) for method in methods}
        methods.sort(key=costs.__getitem__)
        return [method for method in methods if any_shape or costs[method] <= 1.5 * costs[methods[0]]]

    def tiles(self, method: Method, any_shape: bool = False) -> list[tuple[int, int]]:
        """Pairs of tile_rows and tile_vectors, the most promising first."""
        tiles = [
            (rows, vectors)
            for rows in TILE_ROWS
            for vectors in TILE_VECTORS
            # The sums share the registers with the operands.
            if rows * vectors + (rows if method.axis == "k" else vectors) < self._registers
            and (method.packs or vectors <= MAX_STREAMED_VECTORS)
        ]
        speeds = {tile: self._tile_speed(method, *tile) for tile in tiles}
        tiles.sort(key=speeds.__getitem__, reverse=True)
        if any_shape:
            return tiles
        tiles = [tile for tile in tiles if tile[0] <= self._sides(method.axis)[0]][:MAX_TILES]
        return [tile for tile in tiles if speeds[tile] >= TILE_CUTOFF * speeds[tiles[0]]]

    def blocks(self, method: Method, any_shape: bool = False) -> dict[str, list[int]]:
        """The choices for the sizes of a block."""
        ladders = {
            "block_rows": BLOCK_ROWS if method.packs else STREAMED_ROWS,
            "block_cols": BLOCK_COLS,
            "block_depth": BLOCK_DEPTHS if method.packs else STREAMED_DEPTHS,
        }
        if any_shape:
            return ladders
        rows, cols = self._sides(method.axis)
        starts = self._starts_of(method)
        for name, size in [("block_rows", rows), ("block_cols", cols), ("block_depth", self._k)]:
            low, high = (pick(start[name] for start in starts) for pick in (min, max))
            high = max(high, min(4 * high, cover(ladders[name], size)))
            if (name == "block_cols" and method.axis == "k") or (name == "block_rows" and not method.packs):
                low *= 2  # smaller blocks would read the large operand again
            ladders[name] = [step for step in ladders[name] if low // 2 <= step <= high]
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

    def memory_rule(self, method: Method) -> str:
        """An expression for: what a block keeps fits local memory."""
        tile_cols = "tile_vectors" if method.axis == "k" else "tile_vectors * vector_width"
        cols = f"round_up(block_cols, {tile_cols})"
        if not method.packs:
            return (
                f"round_up(block_rows, tile_rows) * ({cols} + block_depth) + block_depth * {tile_cols} "
                f"<= {self._room}"
            )
        packed = {0: "", 1: " + tile_rows"}.get(
            packed_rows(self._dtype, self._layout, method.axis, 1),
            f" + 2 * ({STRIDED_PACKED_ROWS} // tile_rows) * tile_rows",
        )
        return f"({cols}{packed}) * block_depth <= {self._room}"

    def starts(self) -> list[dict[str, Any]]:
        best, *others = (self._starts_of(method) for method in self.methods())
        return [*best, *(starts[0] for starts in others)]

    def _starts_of(self, method: Method) -> list[dict[str, Any]]:
        first, *other_tiles = self.tiles(method)
        propose = self._packed_blocks if method.packs else self._streamed_blocks
        proposals = [(first, blocks) for blocks in propose(method.axis, first)]
        proposals += [(tile, propose(method.axis, tile)[0]) for tile in other_tiles[:1]]
        return [
            {
                "family": "vector",
                "tile_rows": tile[0],
                "tile_vectors": tile[1],
                "vector_width": self.width,
                "split_k": split,
                "vector_axis": method.axis,
                "block_rows": rows,
                "block_cols": cols,
                "block_depth": depth,
                "pack_b": method.packs,
            }
            for tile, (split, rows, cols, depth) in proposals
        ]

    def _packed_blocks(self, axis: str, tile: tuple[int, int]) -> list[tuple[int, int, int, int]]:
        """Each has split_k, block_rows, block_cols and block_depth."""
        rows, cols = self._sides(axis)
        left_along_k, right_along_k = along_k(self._layout, axis)
        if axis == "k" or cols <= FEW_ROWS <= rows:  # long runs of the left operand
            depth = max(256, self._cached // cover(BLOCK_COLS, cols)) if axis == "k" or left_along_k else 256
            shapes = [(cols, depth), (cols, depth // 2)]
        else:
            # With few rows, the next panel is on its way into the cache too.
            panel = self._cached if rows > FEW_ROWS or right_along_k else self._cached // 2
            # A wide panel packs the left operand less often, and a deep one updates C less often.
            depths = [512, 256] if left_along_k and rows > FEW_ROWS else [256, 512]
            depths = [min(depth, cover(BLOCK_DEPTHS, self._k)) for depth in depths]
            shapes = [(at_most(BLOCK_COLS, panel // depth), depth) for depth in depths]
        tile_cols = tile[1] * (1 if axis == "k" else self.width)
        packed = packed_rows(self._dtype, self._layout, axis, tile[0])
        # Threads that share too small a C would each pack the same panels, or read slivers of rows.
        split = self._split(cuts=max(1, rows // 192) * max(1, cols // 512), slice_depth=2048)
        blocks = []
        for width, depth in shapes:
            block_cols = min(
                cover(BLOCK_COLS, min(cols, max(width, tile_cols))),
                at_most(BLOCK_COLS, self._room // BLOCK_DEPTHS[0] - packed - tile_cols),
            )
            fitting_depth = self._room // (_round_up(block_cols, tile_cols) + packed)
            block_depth = at_most(BLOCK_DEPTHS, min(depth, fitting_depth, cover(BLOCK_DEPTHS, self._k)))
            blocks.append((split, cover(BLOCK_ROWS, rows), block_cols, block_depth))
        return blocks

    def _streamed_blocks(self, axis: str, tile: tuple[int, int]) -> list[tuple[int, int, int, int]]:
        """As `_packed_blocks`. The sums stay cached, and within that the runs are as long as can be."""
        rows, cols = self._sides(axis)
        block_rows = min(cover(STREAMED_ROWS, rows), at_most(STREAMED_ROWS, self._cached // 256))
        block_cols = min(cover(BLOCK_COLS, cols), at_most(BLOCK_COLS, self._cached // block_rows))
        # Threads that share the columns read shorter runs. Those that share k need a second launch.
        split = self._split(
            cuts=max(1, cols // block_cols, cols // 768), slice_depth=max(16 * rows, 2**21 // cols)
        )
        depths = STREAMED_DEPTHS if rows <= 32 else STREAMED_DEPTHS[::-1]
        blocks = [(split, block_rows, block_cols, depth) for depth in depths]
        other_split = 1 if split > 1 else self._split(cuts=1, slice_depth=256)
        return [*blocks, (other_split, *blocks[0][1:])]

    def _split(self, *, cuts: int, slice_depth: int) -> int:
        """Enough slices of at least that depth to occupy the threads that `cuts` of C leave idle."""
        return at_most(self.splits(), min(self._info.compute_units // cuts, self._k // max(slice_depth, 1)))

    def _sides(self, axis: str) -> tuple[int, int]:
        """Rows of the left operand and columns of the right."""
        swapped = axis == "m" or (
            axis == "k" and (self._layout == "tt" or (self._layout == "nt" and self._m < self._n))
        )
        return (self._n, self._m) if swapped else (self._m, self._n)

    def _tile_speed(self, method: Method, tile_rows: int, vectors: int) -> float:
        """Useful multiply-adds as a part of the peak, given two of them or two loads a cycle."""
        rows, cols = self._sides(method.axis)
        tile_cols = vectors * (1 if method.axis == "k" else self.width)
        computed_cols = _round_up(cols, tile_cols)
        if method.packs and method.axis != "k" and self._has_spare_cols(method.axis):
            spare = cols % self.width
            computed_cols = _round_up(cols - spare, tile_cols) + 2 * spare
        useful = rows / _round_up(rows, tile_rows) * cols / computed_cols
        sums, loads = tile_rows * vectors, tile_rows + vectors
        # Fewer than eight sums cannot hide a multiply-add's latency. Each row takes an address register.
        return (
            useful * sums / (max(sums, loads, 8) + 0.2 * loads + 0.1 * vectors + 0.3 * max(0, tile_rows - 8))
        )

    def _has_spare_cols(self, axis: str) -> bool:
        """Whether the last few columns are dot products, and so fill no vector."""
        cols = self._sides(axis)[1]
        few = cols > self.width and cols % self.width <= self.width // 2
        return few and along_k(self._layout, axis)[0] and self._k >= MIN_SPARE_DEPTH

    def _cost(self, method: Method) -> float:
        """Rough cycles for each multiply-add: the arithmetic, the packing and the stores."""
        axis = method.axis
        rows, cols = self._sides(axis)
        arithmetic = 1 / (2 * self.width * self._tile_speed(method, *self.tiles(method)[0]))
        if axis == "k":  # its operands are all vectors, which the caches cannot supply as fast
            return 1.6 * arithmetic + 1 / rows + self.width / min(self._k, 2048)
        left_along_k = along_k(self._layout, axis)[0]
        store = 4 if axis == "m" else 0.2
        if not method.packs:
            return 1.1 * arithmetic + (0.5 if left_along_k else 1) / min(cols, 1024) + store / self._k
        packing = 0.6 / rows + (0 if left_along_k else 0.6 / min(cols, 256))
        return arithmetic + packing + store / min(self._k, 512 if cols > FEW_ROWS else 2048)


def cover(ladder: list[int], size: int) -> int:
    return next((step for step in ladder if step >= size), ladder[-1])


def at_most(ladder: list[int], size: int) -> int:
    return next((step for step in reversed(ladder) if step <= size), ladder[0])


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
