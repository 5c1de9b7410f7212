"""Operations whose speed is that of the memory."""

import math
import numbers
from typing import Any

import numpy as np

from ..templates import Template, get_template
from ..templates.streaming import COL_BROADCAST, ROW_BROADCAST, SUM_WITH_DOT_PROFILES
from ..templates.streaming.recipe import computed_in
from .arrays import Array
from .runtime import Runtime


class StreamingOperations(Runtime):
    """As with `gemm`, a result goes to `out`; else stays on the device if an input is there."""

    def elementwise_1d(self, x: Any, y: Any, alpha: float = 1, beta: float = 1, out: Any = None) -> Any:
        """`alpha * x + beta * y` for two vectors. `out` may be one of them."""
        x, y = self._operand("x", x), self._operand("y", y)
        if len(x.shape) != 1 or x.shape != y.shape:
            raise ValueError(f"elementwise_1d needs two vectors of one length; got {x.shape} and {y.shape}")
        return self._scaled_sum(get_template("elementwise_1d"), x, y, alpha, beta, out)

    def elementwise_2d(self, x: Any, y: Any, alpha: float = 1, beta: float = 1, out: Any = None) -> Any:
        """`alpha * x + beta * y` for a matrix x, and a matrix, row or column y. `out` may be an input."""
        x, y = self._operand("x", x), self._operand("y", y)
        if len(x.shape) != 2 or y.shape not in (x.shape, x.shape[1:], (1, x.shape[1]), (x.shape[0], 1)):
            raise ValueError(
                "elementwise_2d needs x of shape (m, n) and y of shape (m, n), (n,), (1, n) or (m, 1); "
                f"got {x.shape} and {y.shape}"
            )
        template = get_template("elementwise_2d")
        if y.shape != x.shape:
            template = COL_BROADCAST if y.shape == (x.shape[0], 1) else ROW_BROADCAST
        return self._scaled_sum(template, x, y, alpha, beta, out)

    def reduce_1d(self, x: Any, y: Any = None, out: Any = None) -> Any:
        """The dot product of two vectors, or the sum of one: a NumPy scalar, or an array of shape ()."""
        inputs = {"x": self._operand("x", x)} | ({} if y is None else {"y": self._operand("y", y)})
        shapes = [array.shape for array in inputs.values()]
        if len(shapes[0]) != 1 or shapes[0] != shapes[-1]:
            raise ValueError(f"reduce_1d needs vectors of one length; got {' and '.join(map(str, shapes))}")
        template = get_template("reduce_1d")
        dtype = self._common_dtype(template, *inputs.values())
        if y is None:
            template = get_template("sum_1d") if self._entry("sum_1d", dtype.name) else SUM_WITH_DOT_PROFILES
        target = self._target(out, (), dtype)
        result = self._compute(template, dtype, shapes[0], inputs, {}, (), target)
        result = self._deliver(result, out, target, *inputs.values())
        return result[()] if out is None and isinstance(result, np.ndarray) else result

    def reduce_2d_rows(self, a: Any, x: Any = None, out: Any = None) -> Any:
        """`a @ x`, or without x the sum of each row."""
        return self._matrix_times_vector("reduce_2d_rows", a, x, out, summed_axis=1)

    def reduce_2d_cols(self, a: Any, x: Any = None, out: Any = None) -> Any:
        """`a.T @ x`, or without x the sum of each column."""
        return self._matrix_times_vector("reduce_2d_cols", a, x, out, summed_axis=0)

    def fill(self, array: Any, value: float) -> Any:
        """Set every element of an array of any shape, and return that array."""
        target, template = self._writable("the array to fill", array), get_template("fill")
        dtype = self._common_dtype(template, target)
        # Rounded straight to float16, since rounding twice can give another value.
        scalars = {"alpha": _scalar("value", _scalar("value", value, dtype), computed_in(dtype.name))}
        result = self._compute(template, dtype, (math.prod(target.shape),), {}, scalars, target.shape, target)
        return self._deliver(result, array, target)

    def _scaled_sum(self, template: Template, x: Array, y: Array, alpha: float, beta: float, out: Any) -> Any:
        dtype = self._common_dtype(template, x, y)
        real = np.dtype("float32") if dtype == np.float16 else dtype
        scalars = {"alpha": _scalar("alpha", alpha, real), "beta": _scalar("beta", beta, real)}
        target = self._target(out, x.shape, dtype)
        result = self._compute(template, dtype, x.shape, {"x": x, "y": y}, scalars, x.shape, target)
        return self._deliver(result, out, target, x, y)

    def _matrix_times_vector(self, name: str, a: Any, x: Any, out: Any, summed_axis: int) -> Any:
        a = self._operand("a", a)
        if len(a.shape) != 2:
            raise ValueError(f"{name} needs a matrix; got shape {a.shape}")
        m, n = a.shape[1 - summed_axis], a.shape[summed_axis]
        template = get_template(name)
        x = None if x is None else self._operand("x", x)
        if x is not None and x.shape != (n,):
            raise ValueError(f"{name} needs x of shape {(n,)} for a of shape {a.shape}; got {x.shape}")
        dtype = self._common_dtype(template, a, a if x is None else x)
        target = self._target(out, (m,), dtype)
        if self._overlap(target, x):
            raise ValueError("out cannot be x, which is read while out is written")
        weights = x
        if weights is None:
            if m and n:
                self._plan(template, dtype, (m, n))  # refuses an oversized problem before this allocates
            # On the host with a, so that a BLAS for the CPU needs no copy.
            on_host = isinstance(a, np.ndarray) and m
            weights = np.ones(n, dtype) if on_host else self._filled((n,), dtype.type(1))
        result = self._compute(template, dtype, (m, n), {"a": a, "x": weights}, {}, (m,), target)
        return self._deliver(result, out, target, a, x)

    def _compute(
        self,
        template: Template,
        dtype: np.dtype,
        sizes: tuple[int, ...],
        inputs: dict[str, Array],
        scalars: dict[str, np.generic],
        shape: tuple[int, ...],
        target: Array | None,
    ) -> Array:
        if all(sizes):
            _, plan = self._plan(template, dtype, sizes)
            return self._run(plan, inputs, scalars, ("out", shape, dtype), target)
        template.check_dtype(dtype.name, self.device)
        return self._filled(shape, dtype.type(0))

    @staticmethod
    def _common_dtype(template: Template, *arrays: Array) -> np.dtype:
        dtype = arrays[0].dtype
        if dtype != arrays[-1].dtype or dtype not in template.dtypes:
            raise TypeError(
                f"{template.name} needs arrays of one type among {', '.join(template.dtypes)}; "
                f"got {' and '.join(str(array.dtype) for array in arrays)}. Convert them with `astype`"
            )
        return dtype


def _scalar(name: str, value: Any, dtype: np.dtype) -> np.generic:
    if not isinstance(value, int | float | numbers.Real):
        raise TypeError(f"{name} must be a real number; got {type(value).__name__}")
    if dtype.kind == "f":
        return dtype.type(value)
    limit = 1 << 8 * dtype.itemsize - 1
    if value % 1 != 0 or not -limit <= int(value) < limit:  # type: ignore[arg-type]
        raise ValueError(f"{name} must be a whole number that {dtype} can hold; got {value!r}")
    return dtype.type(value)
