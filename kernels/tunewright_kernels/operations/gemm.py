"""Matrix products."""

from typing import Any

from ..arrays import DeviceArray
from ..runtime import Array, Runtime, as_array, deliver
from ..templates import get_template


class GemmOperations(Runtime):
    def gemm(self, a: Array, b: Array, *, out: Array | None = None) -> Any:
        """The matrix product `a @ b`, in `out` if that is given.

        With a device array among the inputs, the result is a device array and the call does not wait
        for it. Otherwise it is a NumPy array.
        """
        a, b = as_array(a), as_array(b)
        template = get_template("gemm_nn")
        if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0]:
            raise ValueError(
                f"gemm needs a of shape (m, k) and b of shape (k, n); got {a.shape} and {b.shape}"
            )
        if a.dtype != b.dtype or a.dtype not in template.dtypes:
            raise TypeError(
                f"gemm needs a and b of one type, {' or '.join(template.dtypes)}; "
                f"got {a.dtype} and {b.dtype}. Convert them with `astype`"
            )
        (m, k), n = a.shape, b.shape[1]
        self._check_out(out, (m, n), a.dtype)
        if isinstance(out, DeviceArray) and (out is a or out is b):
            raise ValueError("out cannot be one of the inputs, which are read while it is written")
        plan = self._plan(template, a.dtype, (m, n, k))[1] if m and n and k else None
        c = out if isinstance(out, DeviceArray) else self._empty((m, n), a.dtype)
        if plan is None:
            self._device.fill(c._buffer, c.dtype.type(0))
        else:
            self._launch(plan, {"a": a, "b": b, "c": c}, {})
        return deliver(c, out, a, b)
