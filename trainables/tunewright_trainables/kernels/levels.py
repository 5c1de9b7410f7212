"""The sets of shapes that a search file can name: ISAAC's three levels, and DeepBench."""

import math
from collections.abc import Sequence
from itertools import product

from tunewright.core.validation import find_ignoring_case
from tunewright_trainables.kernels.deepbench import deepbench_sizes

LEVELS = ("simple", "intermediate", "full", "deepbench")

# The levels were made for float32. Counting every type as that gives all types the same shapes.
_ELEMENT_BYTES = 4
_MIN_FOOTPRINT_BYTES, _MAX_FOOTPRINT_BYTES = 100_000, 200_000_000
_VECTOR_REDUCTIONS = ("reduce_1d", "sum_1d")


def _lengths(count: int) -> list[tuple[int, ...]]:
    points = (10 ** (3 + 5 * index / (count - 1)) for index in range(count))
    return [(128 * math.ceil(point / 128),) for point in points]


def _powers_of_two(low: int, high: int) -> list[int]:
    return [2**exponent for exponent in range(low.bit_length() - 1, high.bit_length())]


_VECTORS: dict[str, list[tuple[int, ...]]] = {
    "simple": [(10**7,)],
    "intermediate": _lengths(10),
    "full": _lengths(100),
}
_MATRICES: dict[str, list[tuple[int, ...]]] = {
    "simple": [(1536, 1536)],
    "intermediate": [
        *((side, side) for side in (896, 1536, 256)),
        *product((1024, 4096, 16384), [256]),
        *product([256], (1024, 4096, 16384)),
        (3025, 96),
    ],
    "full": list(product(_powers_of_two(16, 65536), repeat=2)),
}
_PRODUCTS: dict[str, list[tuple[int, ...]]] = {
    "simple": [(2560, 2560, 2560)],
    "intermediate": [
        *((side, side, depth) for side in (896, 1536, 2176) for depth in (side, 32)),
        *[(32, 32, 16000), (64, 64, 64000), (256, 256, 32000)],
        *[(3025, 64, 363), (729, 192, 1200), (169, 384, 1728), (169, 256, 3456), (169, 128, 2304)],
        *[(169, 2304, 256), (169, 3456, 256), (169, 1728, 384), (729, 1600, 192), (3025, 363, 64)],
        *[(2304, 256, 169), (3456, 256, 169), (1728, 384, 169), (1600, 192, 729), (363, 64, 3025)],
    ],
    "full": list(product(_powers_of_two(32, 2048), _powers_of_two(32, 2048), _powers_of_two(32, 65536))),
}
_BY_DIMENSIONS = {1: _VECTORS, 2: _MATRICES, 3: _PRODUCTS}


def level_shapes(level: str, operation: str, size_names: Sequence[str]) -> list[dict[str, int]]:
    """Empty where the level has nothing for a kernel with such sizes."""
    names = _varied(size_names)
    rows: Sequence[tuple[int, ...]] = []
    if level == "deepbench":
        rows = deepbench_sizes(operation) if len(names) == 3 else []
    elif names:
        rows = [
            sizes
            for sizes in dict.fromkeys(_BY_DIMENSIONS[len(names)][level])
            if _MIN_FOOTPRINT_BYTES <= _ELEMENT_BYTES * _elements(operation, sizes) <= _MAX_FOOTPRINT_BYTES
        ]
    return [dict(zip(names, sizes, strict=True)) for sizes in rows]


def _varied(size_names: Sequence[str]) -> Sequence[str]:
    """Three sizes are a matrix product's only if their names say so."""
    for usual in ("mnk", "mn"):
        spelt = [own for name in usual if (own := find_ignoring_case(size_names, name))]
        if len(spelt) == len(usual):
            return spelt
    return size_names if len(size_names) <= 2 else ()


def _elements(operation: str, sizes: tuple[int, ...]) -> int:
    if len(sizes) == 1:
        return sizes[0] * (2 if operation in _VECTOR_REDUCTIONS else 3)
    if len(sizes) == 2:
        return math.prod(sizes)
    m, n, k = sizes
    return m * n + m * k + n * k
