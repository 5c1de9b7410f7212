"""GEMM inputs on which one dropped term shows in every type, and their reference."""

import math

import numpy as np

from ...backends.dtypes import as_dtype
from ..workload import Expected, Workload
from .recipe import Epilogue, sum_dtype

# Past this depth, rounding in float32 could hide a whole term.
MAX_ROUNDED_DEPTH = 2**16
# A sum of more terms grows until rounding it to 16 bits could hide one.
MAX_HALF_TERMS = {"float16": 1024, "bfloat16": 16}
ROUNDING_ERRORS = {"float16": 2.0**-11, "bfloat16": 2.0**-8}
REFERENCE_CHUNK_ELEMENTS = 2**23


def gemm_workload(
    dtype: str, layout: str, epilogue: Epilogue, m: int, n: int, k: int, rng: np.random.Generator
) -> Workload:
    as_dtype(dtype)
    exact = k > MAX_ROUNDED_DEPTH
    # Both are indexed by term first, as views of arrays in the layout's order.
    a, b = (
        _away_from_zero((side, k), dtype, rng, exact).T
        if along_k
        else _away_from_zero((k, side), dtype, rng, exact)
        for side, along_k in [(m, layout[0] == "n"), (n, layout[1] == "t")]
    )
    if k > MAX_HALF_TERMS.get(dtype, k):
        _cancel_in_pairs(a, b, MAX_HALF_TERMS[dtype], rng)
    alpha, beta = _moderate(epilogue.alpha), _moderate(epilogue.beta) if epilogue.beta else 0.0
    result = _product(a, b)
    result *= alpha
    if epilogue.relu:  # or it might hide every sum of a row
        signs = np.where(result[:, -1] < 0, -1, 1).astype(dtype)
        a *= signs
        result *= signs[:, None]
    inputs = {"a": a.T if layout[0] == "n" else a, "b": b.T if layout[1] == "t" else b}
    if beta:
        inputs["addend"] = _away_from_zero((m, n), dtype, rng, exact=True)
        result += beta * inputs["addend"]
    if epilogue.bias:
        inputs["bias"] = _away_from_zero((n,), dtype, rng, exact=True)
        result += inputs["bias"]
    if epilogue.relu:
        np.maximum(result, 0, out=result)

    # Every term is at least 1/4 in size. Rounding error grows as k: k additions, each off by
    # eps * sqrt(k), with random signs.
    real = sum_dtype(dtype)
    atol = 0.0 if exact else 8 * float(np.finfo(real).eps) * (abs(alpha) * k + abs(beta) + epilogue.bias)
    rtol = ROUNDING_ERRORS.get(dtype, 0.0)  # one rounding, at the end
    scalars = {"alpha": real.type(alpha), "beta": real.type(beta)}
    return Workload(inputs, {"c": Expected(result, atol, rtol)}, scalars, flops=2 * m * n * k)


def _moderate(factor: float) -> float:
    """A power of two near 1, which takes the same time, and neither rounds nor drowns another part."""
    return math.copysign(1.0 if abs(factor) == 1 else 2.0 if abs(factor) > 1 else 0.5, factor)


def _away_from_zero(shape: tuple[int, ...], dtype: str, rng: np.random.Generator, exact: bool) -> np.ndarray:
    """Magnitudes from 1/2 to 1, of either sign; if `exact`, only those two, whose sums never round."""
    if exact:
        return np.array([-1, -0.5, 0.5, 1], dtype)[rng.integers(4, size=shape, dtype=np.uint8)]
    values = rng.random(shape, dtype=sum_dtype(dtype))
    values -= values < 0.5
    return values.astype(dtype, copy=False)


def _cancel_in_pairs(a: np.ndarray, b: np.ndarray, kept: int, rng: np.random.Generator) -> None:
    """Keeps the sums small. The pairs are at random places, so that no slip drops both of one."""
    pairs = (len(a) - kept) // 2
    first, second = rng.permutation(len(a))[: 2 * pairs].reshape(2, pairs)
    a[second], b[second] = a[first], -b[first]


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In float64, without holding float64 copies of both inputs."""
    product = np.zeros((a.shape[1], b.shape[1]))
    step = max(256, REFERENCE_CHUNK_ELEMENTS // max(product.shape))
    for start in range(0, len(a), step):
        terms = slice(start, start + step)
        product += a[terms].T.astype(np.float64) @ b[terms].astype(np.float64)
    return product
