"""The matrix-product sizes of Baidu Research's DeepBench (https://github.com/baidu-research/DeepBench).

DeepBench is under the Apache License 2.0; only the numbers are taken from it. It is column-major, so its
(m, n, k) is (n, m, k) here, and its two transposition flags change places.
"""

from collections.abc import Iterable
from itertools import product

Sizes = tuple[int, int, int]

_BATCHES = (16, 32, 64, 128)
_INFERENCE_BATCHES = (1, 2, 4)
_INFERENCE_LENGTHS = (1500, 3000, 6000)
_TRAINING_LENGTHS = (24000, 48000)
_HIDDEN = (1760, 2048, 2560, 4096)

# Weight matrices, as (n, k).
_SQUARE = [(width, width) for width in _HIDDEN]
_GATED = [(3 * width, width) for width in (1024, 2560)]
_MORE_GATED = [(3 * width, width) for width in (1536, 2048, 2816)]
_PROJECTIONS = list(product((512, 1024), (1536, 2048, 2560, 2816)))
_SHALLOW = [(512, 512), (1024, 512)]
_DEEP = [(512, 500000), (1024, 500000)]


def _each(rows: Iterable[int], matrices: Iterable[tuple[int, int]]) -> list[Sizes]:
    return [(m, n, k) for (n, k), m in product(matrices, rows)]


_TRAINING = [
    *_each((*_BATCHES, 7000), _SQUARE),
    *_each([9124], product([5124], _HIDDEN)),
    *_each([8457], product([35], _HIDDEN)),
    *_each(_BATCHES, _GATED),
    *_each((16, 32), _MORE_GATED),
    *_each((8, 16), _DEEP),
    *_each(_TRAINING_LENGTHS, _GATED + _MORE_GATED + _PROJECTIONS),
    (700, 1024, 512),
]
_SERVER_INFERENCE = [
    *_each((700, 1500), product((35, 5124), (2048, 2560))),
    *_each(_INFERENCE_BATCHES, _GATED + _MORE_GATED + _SHALLOW + _DEEP),
    *_each(_INFERENCE_LENGTHS, _GATED + _MORE_GATED + _PROJECTIONS),
]
_DEVICE_INFERENCE = [
    *_each([1], [(64, 1216), (128, 1024), (128, 1408), (3072, 128), (4224, 128)]),
    *_each([1500], [(128, 1280), (176, 1408), (3072, 128), (4224, 176)]),
]
_BY_OPERATION = {
    "gemm_nn": [*_TRAINING, *_each((16, 32), _SHALLOW), *_SERVER_INFERENCE, *_DEVICE_INFERENCE],
    "gemm_nt": _TRAINING,
    "gemm_tn": [*_each([7133], _SQUARE), *_each((16, 32), _SHALLOW), (7435, 3072, 1024), (5481, 7680, 2560)],
}


def deepbench_sizes(operation: str) -> list[Sizes]:
    """The distinct (m, n, k) in that operation's layout, or in any if DeepBench has none in it."""
    every = [sizes for rows in _BY_OPERATION.values() for sizes in rows]
    return list(dict.fromkeys(_BY_OPERATION.get(operation, every)))
