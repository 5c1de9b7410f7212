"""Operations whose speed is that of the memory."""

import math
import numbers
from typing import Any

import numpy as np

from ..arrays import DeviceArray
from ..runtime import Array, Runtime, as_array, deliver
from ..templates import Template, get_template
from ..templates.streaming import COL_BROADCAST, ROW_BROADCAST, SUM_WITH_DOT_PROFILES
from ..templates.streaming_recipe import computed_in


class StreamingOperations(Runtime):
    """As with `gemm`, a result goes to `out`; else stays on the device if an input is there."""

    def elementwise_1d(
        self, x: Array, y: Array, alpha: float = 1, beta: float = 1, out: Array | None = None
    ) -> Any:
        """`alpha * x + beta * y` for two vectors. `out` may be one of them."""
        x, y = as_array(x), as_array(y)
        if len(x.shape) != 1 or x.shape != y.shape:
            raise ValueError(f"elementwise_1d needs two vectors of one length; got {x.shape} and {y.shape}")
        return self._scaled_sum(get_template("elementwise_1d"), x, y, alpha, beta, out)

    def elementwise_2d(
        self, x: Array, y: Array, alpha: float = 1, beta: float = 1, out: Array | None = None
    ) -> Any:
        """`alpha * x + beta * y` for a matrix x, and a matrix, row or column y. `out` may be an input."""
        x, y = as_array(x), as_array(y)
        if len(x.shape) != 2 or y.shape not in (x.shape, x.shape[1:], (1, x.shape[1]), (x.shape[0], 1)):
            raise ValueError(
                "elementwise_2d needs x of shape (m, n) and y of shape (m, n), (n,), (1, n) or (m, 1); "
                f"got {x.shape} and {y.shape}"
            )
        template = get_template("elementwise_2d")
        if y.shape != x.shape:
            template = COL_BROADCAST if y.shape == (x.shape[0], 1) else ROW_BROADCAST
        return self._scaled_sum(template, x, y, alpha, beta, out)

    def reduce_1d(self, x: Array, y: Array | None = None, out: Array | None = None) -> Any:
        """The dot product of two vectors, or the sum of one: a NumPy scalar, or an array of shape ()."""
        inputs = {"x": as_array(x)} if y is None else {"x": as_array(x), "y": as_array(y)}
        shapes = [array.shape for array in inputs.values()]
        if len(shapes[0]) != 1 or shapes[0] != shapes[-1]:
            raise ValueError(f"reduce_1d needs vectors of one length; got {' and '.join(map(str, shapes))}")
        template = get_template("reduce_1d")
        dtype = self._common_dtype(template, *inputs.values())
        if y is None:
            tuned = self._profiles.find(self.device.kind, "sum_1d", dtype.name)
            template = get_template("sum_1d") if tuned else SUM_WITH_DOT_PROFILES
        result = deliver(self._compute(template, dtype, shapes[0], inputs, {}, (), out), out, x, y)
        return result[()] if out is None and isinstance(result, np.ndarray) else result

    def reduce_2d_rows(self, a: Array, x: Array | None = None, out: Array | None = None) -> Any:
        """`a @ x`, or without x the sum of each row."""
        return self._matrix_times_vector("reduce_2d_rows", a, x, out, summed_axis=1)

    def reduce_2d_cols(self, a: Array, x: Array | None = None, out: Array | None = None) -> Any:
        """`a.T @ x`, or without x the sum of each column."""
        return self._matrix_times_vector("reduce_2d_cols", a, x, out, summed_axis=0)

    def fill(self, array: Array, value: float) -> Any:
        """Set every element of an array of any shape, and return that array."""
        if not isinstance(array, np.ndarray | DeviceArray):
            raise TypeError(f"fill needs a NumPy array or a device array; got {type(array).__name__}")
        template = get_template("fill")
        dtype = self._common_dtype(template, array)
        # Rounded straight to float16, since rounding twice can give another value.
        scalars = {"alpha": _scalar("value", _scalar("value", value, dtype), computed_in(dtype.name))}
        sizes = (math.prod(array.shape),)
        return deliver(self._compute(template, dtype, sizes, {}, scalars, array.shape, array), array)

    def _scaled_sum(
        self, template: Template, x: Array, y: Array, alpha: float, beta: float, out: Array | None
    ) -> Any:
        dtype = self._common_dtype(template, x, y)
        real = np.dtype("float32") if dtype == np.float16 else dtype
        scalars = {"alpha": _scalar("alpha", alpha, real), "beta": _scalar("beta", beta, real)}
        result = self._compute(template, dtype, x.shape, {"x": x, "y": y}, scalars, x.shape, out)
        return deliver(result, out, x, y)

    def _matrix_times_vector(
        self, name: str, a: Array, x: Array | None, out: Array | None, summed_axis: int
    ) -> Any:
        a = as_array(a)
        if len(a.shape) != 2:
            raise ValueError(f"{name} needs a matrix; got shape {a.shape}")
        m, n = a.shape[1 - summed_axis], a.shape[summed_axis]
        template = get_template(name)
        x = None if x is None else as_array(x)
        if x is not None and x.shape != (n,):
            raise ValueError(f"{name} needs x of shape {(n,)} for a of shape {a.shape}; got {x.shape}")
        dtype = self._common_dtype(template, a, a if x is None else x)
        if isinstance(out, DeviceArray) and out is x:
            raise ValueError("out cannot be x, which is read while out is written")
        weights = x
        if weights is None:
            if m and n:
                self._plan(template, dtype, (m, n))  # refuses an oversized problem before this allocates
            if isinstance(a, np.ndarray) and m:
                weights = np.ones(n, dtype)  # on the host with a, so that OpenBLAS needs no copy
            else:
                weights = self._empty((n,), dtype)
                self._device.fill(weights._buffer, dtype.type(1))
        return deliver(
            self._compute(template, dtype, (m, n), {"a": a, "x": weights}, {}, (m,), out), out, a, x
        )

    def _compute(
        self,
        template: Template,
        dtype: np.dtype,
        sizes: tuple[int, ...],
        inputs: dict[str, Array],
        scalars: dict[str, np.generic],
        shape: tuple[int, ...],
        out: Array | None,
    ) -> Array:
        self._check_out(out, shape, dtype)
        if all(sizes):
            _, plan = self._plan(template, dtype, sizes)
            return self._run(plan, inputs, scalars, ("out", shape, dtype), out)
        template.check_dtype(dtype.name, self.device)
        result = out if isinstance(out, DeviceArray) else self._empty(shape, dtype)
        self._device.fill(result._buffer, dtype.type(0))
        return result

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
