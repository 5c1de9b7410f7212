"""Matrix products."""

import itertools
from numbers import Real
from typing import Any, TypedDict, Unpack, overload

import numpy as np

from ..arrays import DeviceArray
from ..runtime import Array, Runtime, as_array, deliver
from ..templates.gemm import Gemm, gemm_template
from ..templates.gemm_recipe import sum_dtype

_TEMPLATES = {
    (a, b, adds, bias, relu): gemm_template("nt"[a] + "nt"[b], beta=adds, bias=bias, relu=relu)
    for a, b, adds, bias, relu in itertools.product((False, True), repeat=5)
}
_SCALAR_TYPES = {np.dtype(name): sum_dtype(name).type for name in Gemm.dtypes}


class _Options(TypedDict, total=False):
    alpha: float
    beta: float
    relu: bool
    transpose_a: bool
    transpose_b: bool


class GemmOperations(Runtime):
    @overload
    def gemm(
        self,
        a: np.ndarray,
        b: np.ndarray,
        c: np.ndarray | None = None,
        *,
        bias: np.ndarray | None = None,
        out: np.ndarray | None = None,
        **options: Unpack[_Options],
    ) -> np.ndarray: ...

    @overload
    def gemm(
        self,
        a: DeviceArray,
        b: DeviceArray,
        c: Array | None = None,
        *,
        bias: Array | None = None,
        out: DeviceArray | None = None,
        **options: Unpack[_Options],
    ) -> DeviceArray: ...

    @overload
    def gemm(
        self,
        a: Array,
        b: Array,
        c: Array | None = None,
        *,
        bias: Array | None = None,
        out: Array | None = None,
        **options: Unpack[_Options],
    ) -> Any: ...

    def gemm(
        self,
        a: Array,
        b: Array,
        c: Array | None = None,
        *,
        alpha: float = 1,
        beta: float = 0,
        bias: Array | None = None,
        relu: bool = False,
        transpose_a: bool = False,
        transpose_b: bool = False,
        out: Array | None = None,
    ) -> Any:
        """`alpha * a @ b + beta * c + bias`, then ReLU if asked, in `out` if that is given.

        `bias` has one value for each column. `c` is not read if beta is 0, and changes only if it is `out`.
        With a device array among the inputs, the result is a device array and the call does not wait
        for it. Otherwise it is a NumPy array.
        """
        a, b = as_array(a), as_array(b)
        m, n, k = _sizes(a.shape, b.shape, transpose_a, transpose_b)
        dtype = a.dtype
        if (scalar := _SCALAR_TYPES.get(dtype)) is None or b.dtype != dtype:
            raise TypeError(
                f"gemm needs a and b of one type, {' or '.join(Gemm.dtypes)}; "
                f"got {dtype} and {b.dtype}. Convert them with `astype`"
            )
        if not (isinstance(alpha, (int, float, Real)) and isinstance(beta, (int, float, Real))):
            raise TypeError(f"alpha and beta must be real numbers; got {alpha!r} and {beta!r}")
        arrays: dict[str, Array] = {}
        if c is not None:
            c = _checked("c", c, (m, n), dtype)
            if beta:
                arrays["addend"] = c
        elif beta:
            raise ValueError(f"beta is {beta}, so gemm needs c")
        if bias is not None:
            arrays["bias"] = _checked("bias", bias, (n,), dtype)
        self._check_out(out, (m, n), dtype)
        if isinstance(out, DeviceArray) and (out is a or out is b):
            raise ValueError("out cannot be one of the inputs a and b, which are read while it is written")
        if not (m and n):
            return deliver(
                out if isinstance(out, DeviceArray) else self._empty((m, n), dtype), out, a, b, c, bias
            )

        if k:
            arrays["a"], transpose_a = _as_stored(a, transpose_a)
            arrays["b"], transpose_b = _as_stored(b, transpose_b)
        else:  # one term of zero leaves just the epilogue
            zero = np.zeros((), dtype)
            arrays["a"], arrays["b"] = np.broadcast_to(zero, m), np.broadcast_to(zero, n)
            k, alpha = 1, 0
        template = _TEMPLATES[bool(transpose_a), bool(transpose_b), bool(beta), bias is not None, bool(relu)]
        _, plan = self._plan(template, dtype, (m, n, k))
        scalars = {"alpha": scalar(alpha), "beta": scalar(beta)}
        result = self._run(plan, arrays, scalars, ("c", (m, n), dtype), out)
        if out is None and any(isinstance(array, DeviceArray) for array in (a, b, c)):
            return self.to_device(result)  # an input that was not read may be the only one there
        return deliver(result, out, a, b, c, bias)


def _sizes(
    a: tuple[int, ...], b: tuple[int, ...], transpose_a: bool, transpose_b: bool
) -> tuple[int, int, int]:
    if len(a) == len(b) == 2:
        m, k = a[::-1] if transpose_a else a
        depth, n = b[::-1] if transpose_b else b
        if depth == k:
            return m, n, k
    raise ValueError(
        f"gemm needs a of shape {'(k, m)' if transpose_a else '(m, k)'} "
        f"and b of shape {'(n, k)' if transpose_b else '(k, n)'}; got {a} and {b}"
    )


def _checked(name: str, array: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    array = as_array(array)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}")
    if array.dtype != dtype:
        raise TypeError(f"{name} must be {dtype}, like a and b; got {array.dtype}. Convert it with `astype`")
    return array


def _as_stored(array: Array, transposed: bool) -> tuple[Array, bool]:
    """A column-major array is a row-major one transposed, which needs no copy on the host."""
    if isinstance(array, np.ndarray) and array.flags.f_contiguous and not array.flags.c_contiguous:
        return array.T, not transposed
    return array, transposed
