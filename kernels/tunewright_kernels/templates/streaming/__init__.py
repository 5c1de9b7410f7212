"""The memory-bound templates. Matrices are row-major."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...backends.device import DeviceInfo
from ...built_ins import templates_in
from ..base import Operand, Product, Template, TuningSpace
from ..recipe import Recipe
from ..workload import Expected, Workload
from .data import scaled_sum, settle_row_sums, whole_numbers
from .recipe import (
    computed_in,
    elementwise_recipe,
    reduce_cols_recipe,
    reduce_flat_recipe,
    reduce_rows_recipe,
)
from .space import cols_space, flat_space, rows_space

TYPICAL_ELEMENTS = 2**24
Shapes = dict[str, tuple[int, ...]]


class _Streaming(Template):
    size_names: tuple[str, ...] = ("n",)
    dtypes = ("float32", "float64", "float16", "int32", "int64")
    rate = "gbps"

    @abstractmethod
    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        """Each operand's shape. Here and below, `shape` has the sizes in the order of `size_names`."""

    @abstractmethod
    def _space(self, info: DeviceInfo, dtype: str, shape: tuple[int, ...]) -> TuningSpace: ...

    @abstractmethod
    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe: ...

    @abstractmethod
    def _solve(self, inputs: dict[str, np.ndarray], out: Operand) -> tuple[np.ndarray, dict[str, Any]]:
        """The expected output, and the scalars that give it."""

    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        self.check_dtype(dtype, info)
        if sizes is None:
            sizes = dict.fromkeys(self.size_names, round(TYPICAL_ELEMENTS ** (1 / len(self.size_names))))
        self.check_sizes(sizes)
        return self._space(info, dtype, self._shape(sizes))

    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        self.check_dtype(dtype)
        return self._recipe(params, dtype)

    def operands(self, dtype: str, sizes: Mapping[str, int]) -> dict[str, Operand]:
        return {name: Operand(shape, dtype) for name, shape in self._shapes(self._shape(sizes)).items()}

    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        operands = self.operands(dtype, sizes)
        elements = sum(math.prod(operand.shape) for operand in operands.values())
        out = operands.pop("out")
        inputs = {name: whole_numbers(operand.shape, dtype, rng) for name, operand in operands.items()}
        expected, scalars = self._solve(inputs, out)
        bytes_moved = elements * np.dtype(dtype).itemsize
        return Workload(inputs, {"out": Expected(expected)}, scalars, bytes_moved=bytes_moved)

    def _shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(int(sizes[name]) for name in self.size_names)


class Fill(_Streaming):
    """out = alpha."""

    name = "fill"

    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        return {"out": shape}

    def _space(self, info: DeviceInfo, dtype: str, shape: tuple[int, ...]) -> TuningSpace:
        return flat_space(info, dtype, *shape, reduces=False, reads=False)

    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return elementwise_recipe(params, dtype, "n", fill=True)

    def _solve(self, inputs: dict[str, np.ndarray], out: Operand) -> tuple[np.ndarray, dict[str, Any]]:
        return np.full(out.shape, 7, out.dtype), {"alpha": computed_in(out.dtype).type(7)}


class Elementwise1D(_Streaming):
    """out = alpha x + beta y."""

    name = "elementwise_1d"

    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        return dict.fromkeys(("x", "y", "out"), shape)

    def _space(self, info: DeviceInfo, dtype: str, shape: tuple[int, ...]) -> TuningSpace:
        return flat_space(info, dtype, math.prod(shape), reduces=False, reads=True)

    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return elementwise_recipe(params, dtype, " * ".join(self.size_names))

    def _solve(self, inputs: dict[str, np.ndarray], out: Operand) -> tuple[np.ndarray, dict[str, Any]]:
        alpha, beta = map(computed_in(out.dtype).type, (3, -2))
        return scaled_sum(alpha, inputs["x"], beta, inputs["y"]), {"alpha": alpha, "beta": beta}


class Elementwise2D(Elementwise1D):
    """The same on m x n matrices. They are contiguous, so they are walked as flat arrays."""

    name = "elementwise_2d"
    size_names = ("m", "n")


class BroadcastElementwise2D(Elementwise2D):
    """`elementwise_2d` with a row or a column as y. It shares that template's name, and so its profiles."""

    def __init__(self, y_is_row: bool) -> None:
        self._y_is_row = y_is_row

    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        return {"x": shape, "y": (1, shape[1]) if self._y_is_row else (shape[0], 1), "out": shape}

    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return elementwise_recipe(params, dtype, "m * n", y_is_row=self._y_is_row)

    def _solve(self, inputs: dict[str, np.ndarray], out: Operand) -> tuple[np.ndarray, dict[str, Any]]:
        return super()._solve(inputs | {"y": np.broadcast_to(inputs["y"], out.shape).copy()}, out)


class Reduce1D(_Streaming):
    """out = the dot product of x and y."""

    name = "reduce_1d"
    product: Product | None = Product(("x", "y"), "out")

    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        return {"x": shape, "y": shape, "out": ()}

    def _space(self, info: DeviceInfo, dtype: str, shape: tuple[int, ...]) -> TuningSpace:
        return flat_space(info, dtype, *shape, reduces=True, reads=True)

    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return reduce_flat_recipe(params, dtype, weighted=True)

    def _solve(self, inputs: dict[str, np.ndarray], out: Operand) -> tuple[np.ndarray, dict[str, Any]]:
        weights = inputs.get("y", np.broadcast_to(np.ones(1, out.dtype), inputs["x"].shape))
        return settle_row_sums(inputs["x"][np.newaxis], weights).reshape(()), {}


class Sum1D(Reduce1D):
    """out = the sum of x. It takes the same parameters as `reduce_1d`, so it can borrow its profiles."""

    name = "sum_1d"
    product = None

    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        return {"x": shape, "out": ()}

    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return reduce_flat_recipe(params, dtype, weighted=False)


class Reduce2DRows(_Streaming):
    """out = A x, for A of shape (m, n)."""

    name = "reduce_2d_rows"
    product = Product(("a", "x"), "out")
    size_names = ("m", "n")

    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        return {"a": shape, "x": shape[1:], "out": shape[:1]}

    def _space(self, info: DeviceInfo, dtype: str, shape: tuple[int, ...]) -> TuningSpace:
        return rows_space(info, dtype, *shape)

    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return reduce_rows_recipe(params, dtype)

    def _solve(self, inputs: dict[str, np.ndarray], out: Operand) -> tuple[np.ndarray, dict[str, Any]]:
        return settle_row_sums(inputs["a"], inputs["x"]), {}


class Reduce2DCols(_Streaming):
    """out = A^T x, for A of shape (n, m): as in `reduce_2d_rows`, m is the output's length."""

    name = "reduce_2d_cols"
    product = Product(("a", "x"), "out", "tn")
    size_names = ("m", "n")

    def _shapes(self, shape: tuple[int, ...]) -> Shapes:
        return {"a": shape[::-1], "x": shape[1:], "out": shape[:1]}

    def _space(self, info: DeviceInfo, dtype: str, shape: tuple[int, ...]) -> TuningSpace:
        return cols_space(info, dtype, *shape)

    def _recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return reduce_cols_recipe(params, dtype)

    def _solve(self, inputs: dict[str, np.ndarray], out: Operand) -> tuple[np.ndarray, dict[str, Any]]:
        return settle_row_sums(inputs["a"].T, inputs["x"]), {}


TEMPLATES = templates_in(__name__)

# Forms that `Library` runs with another template's profiles.
ROW_BROADCAST, COL_BROADCAST = BroadcastElementwise2D(y_is_row=True), BroadcastElementwise2D(y_is_row=False)
SUM_WITH_DOT_PROFILES = Sum1D()
SUM_WITH_DOT_PROFILES.name = Reduce1D.name
