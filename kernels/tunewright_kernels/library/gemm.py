"""Matrix products."""

import functools
import itertools
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, TypedDict, TypeGuard, Unpack, overload

import numpy as np

from ..backends.dlpack import dense_strides
from ..backends.views import extent
from ..launching.plan import Plan, check_array
from ..templates import Template
from ..templates.base import MAX_ELEMENTS
from ..templates.gemm import LAYOUTS, Gemm, gemm_template
from ..templates.gemm.recipe import sum_dtype
from ..templates.gemm.strides import Placement, Strides
from .arrays import Array, DeviceArray
from .runtime import MAX_CACHED_SHAPES, Runtime

_TEMPLATES = {
    (a, b, adds, bias, relu): gemm_template(LAYOUTS[2 * a + b], beta=adds, bias=bias, relu=relu)
    for a, b, adds, bias, relu in itertools.product((False, True), repeat=5)
}
_PLAIN_OPTIONS = frozenset({bool, int, float})


class _Options(TypedDict, total=False):
    alpha: float
    beta: float
    relu: bool
    transpose_a: bool
    transpose_b: bool


class _CheckedCall(NamedTuple):
    plan: Plan
    inputs: tuple[str, ...]
    scalars: Mapping[str, np.generic]
    shape: tuple[int, ...]
    dtype: np.dtype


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
        a: Any,
        b: Any,
        c: Any = None,
        *,
        bias: Any = None,
        out: Any = None,
        **options: Unpack[_Options],
    ) -> Any: ...

    def gemm(
        self,
        a: Any,
        b: Any,
        c: Any = None,
        *,
        alpha: float = 1,
        beta: float = 0,
        bias: Any = None,
        relu: bool = False,
        transpose_a: bool = False,
        transpose_b: bool = False,
        out: Any = None,
    ) -> Any:
        """`alpha * a @ b + beta * c + bias`, then ReLU if asked, in `out` if that is given.

        An `a` or `b` of three dimensions is a batch; a single matrix beside it is shared by all.
        `bias` has one value for each column. `c` is not read if beta is 0, and changes only if it is `out`.
        With an input on the device, the result stays there and the call does not wait for it.
        Otherwise it is a NumPy array.
        """
        call = _call_key(a, b, c, bias, out, alpha, beta, relu, transpose_a, transpose_b)
        if known := self._checked_calls.get(call):
            return self._repeat(known, {"a": a, "b": b, "addend": c, "bias": bias}, out)
        a, b = self._operand("a", a), self._operand("b", b)
        shape, k = _sizes(a.shape, b.shape, transpose_a, transpose_b)
        (m, n), dtype = shape[-2:], a.dtype
        if (scalar := _scalar_type(dtype)) is None or b.dtype != dtype:
            raise TypeError(
                f"gemm needs a and b of one type, {' or '.join(Gemm.dtypes)}; "
                f"got {dtype} and {b.dtype}. Convert them with `astype`"
            )
        if not (isinstance(alpha, (int, float, Real)) and isinstance(beta, (int, float, Real))):
            raise TypeError(f"alpha and beta must be real numbers; got {alpha!r} and {beta!r}")
        arrays: dict[str, Array] = {}
        if c is not None:
            c = self._checked("c", c, shape, dtype)
            if beta:
                arrays["addend"] = c
        elif beta:
            raise ValueError(f"beta is {beta}, so gemm needs c")
        if bias is not None:
            bias = arrays["bias"] = self._checked("bias", bias, (n,), dtype)
        target = self._target(out, shape, dtype)
        if self._overlap(target, a) or self._overlap(target, b):
            raise ValueError(
                "out cannot be one of the inputs a and b, or overlap one: they are read while it is written"
            )
        if not all(shape):
            return self._deliver(self._empty(shape, dtype), out, target, a, b, c, bias)

        if k:
            arrays["a"], transpose_a = _as_stored(a, transpose_a)
            arrays["b"], transpose_b = _as_stored(b, transpose_b)
        else:  # one term of zero leaves just the epilogue
            zero = np.zeros((), dtype)
            arrays["a"], arrays["b"] = np.broadcast_to(zero, (m, 1)), np.broadcast_to(zero, (1, n))
            k, alpha, transpose_a, transpose_b = 1, 0, False, False
        template = _TEMPLATES[bool(transpose_a), bool(transpose_b), bool(beta), bias is not None, bool(relu)]
        scalars = {"alpha": scalar(alpha), "beta": scalar(beta)}
        if len(shape) == 2 and all(map(_is_own_or_on_host, [*arrays.values(), target])):
            _, plan = self._plan(template, dtype, (m, n, k))
            result = self._run(plan, arrays, scalars, ("c", shape, dtype), target)
            if call and isinstance(arrays["a"], DeviceArray):  # which it is not if k was 0
                if len(self._checked_calls) >= MAX_CACHED_SHAPES:
                    self._checked_calls.clear()
                self._checked_calls[call] = _CheckedCall(plan, tuple(arrays), scalars, shape, dtype)
        else:
            result = self._run_strided(template, arrays, scalars, shape, k, target)
        return self._deliver(result, out, target, a, b, c, bias)

    @functools.cached_property
    def _checked_calls(self) -> dict[object, _CheckedCall]:
        """The checks take longer than a small product, so a call like an earlier one skips them."""
        return {}

    def _repeat(
        self, call: _CheckedCall, given: Mapping[str, DeviceArray], out: DeviceArray | None
    ) -> DeviceArray:
        out = self._empty(call.shape, call.dtype) if out is None else out
        arguments = {name: given[name]._view.buffer for name in call.inputs}
        arguments["c"] = out._view.buffer
        with self._lock:
            call.plan.launch(
                self._device, {**arguments, **call.scalars, **self._workspaces.provide(call.plan)}
            )
        return out

    def _run_strided(
        self,
        template: Template,
        inputs: Mapping[str, Array],
        scalars: Mapping[str, np.generic],
        shape: tuple[int, ...],
        k: int,
        target: Array | None,
    ) -> DeviceArray:
        """Works on each array where it lies. One that strides cannot describe is copied, on the device."""
        dtype = inputs["a"].dtype
        arrays = {name: array for name, array in {**inputs, "c": target}.items() if _is_placeable(array)}
        if "c" in arrays:
            for name in {"addend", "bias"} & arrays.keys():
                if self._clash(arrays["c"], arrays[name]):
                    del arrays[name]
                elif self._overlap(arrays["c"], arrays[name]):
                    arrays[name] = arrays["c"]  # one handle, by which a vendor sees that it need not copy
        shapes = {"addend": shape, "c": shape} | {name: array.shape for name, array in inputs.items()}
        a, b, c, addend = (_placement(arrays.get(name), shapes[name]) for name in ("a", "b", "c", "addend"))
        strides = Strides(
            shape[0] if len(shape) == 3 else 1,
            *(a.ld, b.ld, c.ld, addend.ld),
            *(a.stride, b.stride, c.stride, addend.stride),
            *(a.offset, b.offset, c.offset, addend.offset),
            offset_bias=arrays["bias"]._view.offset if "bias" in arrays else 0,
        )
        check_array(self.device, "the result", shape, dtype.name)
        _, plan = self._plan(template, dtype, (*shape[-2:], k), strides)
        arrays |= {name: self._dense_copy(array) for name, array in inputs.items() if name not in arrays}
        if "c" not in arrays:
            arrays["c"] = self._empty(shape, dtype)
        self._launch(plan, arrays, scalars)
        return arrays["c"]

    def _checked(self, name: str, given: Any, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        array = self._operand(name, given)
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}; got {array.shape}")
        if array.dtype != dtype:
            raise TypeError(
                f"{name} must be {dtype}, like a and b; got {array.dtype}. Convert it with `astype`"
            )
        return array


def _call_key(a: Any, b: Any, c: Any, bias: Any, out: Any, *options: Any) -> tuple[Any, ...] | None:
    """Equal for calls that pass the same checks and run the same plan. None where that is not plain."""
    forms = []
    for array in a, b, c, bias, out:
        if array is not None and (type(array) is not DeviceArray or array._form is None):
            return None
        forms.append(None if array is None else array._form)
    if a is None or b is None or (out is not None and (out._buffer is a._buffer or out._buffer is b._buffer)):
        return None
    # An alpha of 0 equals one of -0, which gives zeros of the other sign.
    return (*forms, *options) if _PLAIN_OPTIONS.issuperset(map(type, options)) and options[0] else None


@functools.cache
def _scalar_type(dtype: np.dtype) -> type[np.generic] | None:
    """That of alpha and beta; None for a type that has no kernel."""
    return sum_dtype(dtype.name).type if dtype.isnative and dtype.name in Gemm.dtypes else None


def _sizes(
    a: tuple[int, ...], b: tuple[int, ...], transpose_a: bool, transpose_b: bool
) -> tuple[tuple[int, ...], int]:
    """The result's shape, and k."""
    if len(a) in (2, 3) and len(b) in (2, 3):
        m, k = a[:-3:-1] if transpose_a else a[-2:]
        depth, n = b[:-3:-1] if transpose_b else b[-2:]
        if depth == k and len(a) == len(b) == 2:
            return (m, n), k
        if depth == k and len(batches := {*a[:-2], *b[:-2]} - {1}) <= 1:
            return (min(batches, default=1), m, n), k
    raise ValueError(
        f"gemm needs a of shape {'(k, m)' if transpose_a else '(m, k)'} "
        f"and b of shape {'(n, k)' if transpose_b else '(k, n)'}, or batches of them of one length; "
        f"got {a} and {b}"
    )


def _as_stored(array: Array, transposed: bool) -> tuple[Array, bool]:
    """A column-major array is a row-major one transposed, which needs no copy."""
    if isinstance(array, DeviceArray):
        if not (array._dense or _is_placeable(array)) and _is_placeable(array.mT):
            return array.mT, not transposed
    elif not array.flags.c_contiguous and array.swapaxes(-1, -2).flags.c_contiguous:
        return array.swapaxes(-1, -2), not transposed
    return array, transposed


def _is_own_or_on_host(array: Array | None) -> bool:
    """Such arrays are dense, or are made so on their way to the device."""
    return not isinstance(array, DeviceArray) or (array._dense and array._view.lender is None)


def _is_placeable(array: Array | None) -> TypeGuard[DeviceArray]:
    """Whether it is on the device, with rows that have no gaps, within the reach of a kernel's indices."""
    if not isinstance(array, DeviceArray):
        return False
    view = array._view
    forwards = all(side == 1 or stride >= 0 for side, stride in zip(view.shape, view.strides, strict=True))
    return forwards and (view.shape[-1] == 1 or view.strides[-1] == 1) and extent(view).stop <= MAX_ELEMENTS


def _placement(array: DeviceArray | None, shape: tuple[int, ...]) -> Placement:
    """For None, that of a dense array of this shape. The stride of a side of 1 means nothing."""
    *batch, rows, cols = shape
    offset, strides = (array._view.offset, array._view.strides) if array else (0, dense_strides(shape))
    return Placement(offset, strides[-2] if rows > 1 else cols, strides[0] if batch and batch[0] > 1 else 0)
