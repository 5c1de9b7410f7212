"""C = A B, row-major."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..device import DeviceInfo
from ..recipe import Recipe
from ..workload import Expected, Workload
from .base import Operand, Template, TuningSpace
from .gemm_recipe import gemm_recipe
from .gemm_space import gemm_space

# Past this depth, rounding could hide a whole term.
MAX_ROUNDED_DEPTH = 2**16
REFERENCE_CHUNK_ELEMENTS = 2**23
TYPICAL_SIZES = {"m": 1024, "n": 1024, "k": 1024}


class Gemm(Template):
    name = "gemm_nn"
    size_names = ("m", "n", "k")
    dtypes = ("float32",)
    rate = "gflops"

    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        self.check_dtype(dtype, info)
        if sizes is not None:
            self.check_sizes(sizes)
        m, n, k = (int((sizes or TYPICAL_SIZES)[name]) for name in self.size_names)
        return gemm_space(info, np.dtype(dtype).itemsize, m, n, k, any_shape=sizes is None)

    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        self.check_dtype(dtype)
        return gemm_recipe(params, dtype)

    def operands(self, dtype: str, sizes: Mapping[str, int]) -> dict[str, Operand]:
        m, n, k = (int(sizes[name]) for name in self.size_names)
        return {"a": Operand((m, k), dtype), "b": Operand((k, n), dtype), "c": Operand((m, n), dtype)}

    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        m, n, k = (int(sizes[name]) for name in self.size_names)
        exact = k > MAX_ROUNDED_DEPTH
        a, b = (_away_from_zero(shape, dtype, rng, exact) for shape in [(m, k), (k, n)])
        # Every term is at least 1/4 in size. Rounding error grows as k: k additions, each off by
        # eps * sqrt(k), with random signs.
        tolerance = 0.0 if exact else 8 * float(np.finfo(dtype).eps) * k
        return Workload({"a": a, "b": b}, {"c": Expected(_reference(a, b), tolerance)}, flops=2 * m * n * k)


def _away_from_zero(shape: tuple[int, int], dtype: str, rng: np.random.Generator, exact: bool) -> np.ndarray:
    """Magnitudes from 1/2 to 1, of either sign; if `exact`, only those two, whose sums never round."""
    if exact:
        return np.array([-1, -0.5, 0.5, 1], dtype)[rng.integers(4, size=shape, dtype=np.uint8)]
    values = rng.random(shape, dtype=np.float32).astype(dtype, copy=False)
    values -= values < 0.5
    return values


def _reference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The float64 product, without holding float64 copies of both inputs."""
    product = np.zeros((a.shape[0], b.shape[1]))
    step = max(256, REFERENCE_CHUNK_ELEMENTS // max(product.shape))
    for start in range(0, b.shape[0], step):
        terms = slice(start, start + step)
        product += a[:, terms].astype(np.float64) @ b[terms].astype(np.float64)
    return product


TEMPLATES = [Gemm()]
