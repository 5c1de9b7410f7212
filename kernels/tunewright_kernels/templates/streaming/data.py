"""Inputs for the memory-bound templates on which no operation rounds, so that results must be exact."""

import numpy as np

_CHUNK_ELEMENTS = 2**20
# float16 holds every whole number up to twice this.
_HALF_TOTAL = 1024


def whole_numbers(shape: tuple[int, ...], dtype: str, rng: np.random.Generator) -> np.ndarray:
    """Odd, so that no product is zero. Integers are large enough to wrap.

    Floating-point values are at most 7 and of either sign. A sum of 2**31 of their products then
    stays many standard deviations below 2**24, where float32 would start to round.
    """
    count = int(np.prod(shape))
    small = rng.bit_generator.random_raw(-(-count // 8)).view(np.int8)[:count].reshape(shape)
    if np.dtype(dtype).kind == "i":
        small |= 1
        return np.multiply(small, np.iinfo(dtype).max // 7 | 1, dtype=dtype)
    small >>= 4
    small |= 1
    return small.astype(dtype)


def scaled_sum(alpha: np.generic, x: np.ndarray, beta: np.generic, y: np.ndarray) -> np.ndarray:
    result = np.empty_like(x)
    for start in range(0, x.size, _CHUNK_ELEMENTS):  # chunks keep the temporaries small
        chunk = slice(start, start + _CHUNK_ELEMENTS)
        result.reshape(-1)[chunk] = alpha * x.reshape(-1)[chunk] + beta * y.reshape(-1)[chunk]
    return result


def settle_row_sums(a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`a @ x`. In float16, first changes some of `a` so that each sum is small enough to be exact."""
    if a.dtype != np.float16:
        return np.einsum("ij,j->i", a, x)
    totals = np.einsum("ij,j->i", a, x, dtype=np.float32).astype(np.float64)
    for col, weight in enumerate(map(float, x[:_HALF_TOTAL])):
        if not (rows := np.flatnonzero(np.abs(totals) > _HALF_TOTAL)).size:
            break
        rest = totals[rows] - weight * a[rows, col]
        a[rows, col] = np.clip(np.round(-rest / weight), -(2**15), 2**15)
        totals[rows] = rest + weight * a[rows, col].astype(np.float64)
    return totals.astype(np.float16)
