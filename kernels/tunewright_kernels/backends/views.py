"""What a view's strides say of its memory."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .device import Device, View
from .dlpack import array_at, dense_strides

# NumPy's exact test can take long for odd strides. Past this many steps, the two count as overlapping.
_OVERLAP_STEPS = 10_000
# Any address will do for an array that is never read, so long as it is not null.
_NOWHERE = 2**40


def is_dense(view: View) -> bool:
    """Whether it is row-major from the buffer's start, without gaps."""
    steps = zip(view.shape, view.strides, dense_strides(view.shape), strict=True)
    return view.offset == 0 and all(side == 1 or stride == dense for side, stride, dense in steps)


def extent(view: View) -> range:
    """From its first element in the buffer to its last."""
    if not math.prod(view.shape):
        return range(0)
    spans = [(side - 1) * stride for side, stride in zip(view.shape, view.strides, strict=True)]
    below, above = sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)
    return range(view.offset + below, view.offset + above + 1)


def may_repeat_elements(view: View | np.ndarray) -> bool:
    """As a broadcast array does, which therefore cannot be written."""
    covered = view.itemsize if isinstance(view, np.ndarray) else 1  # NumPy's strides count bytes
    for stride, side in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if side > 1 and stride < covered:
            return bool(math.prod(view.shape))
        covered += stride * (side - 1)
    return False


def coincide(device: Device, one: View, other: View) -> bool:
    """Whether each element of one is the other's element of the same index."""
    layouts = [(view.shape, view.strides, view.dtype, _start(device, view)) for view in (one, other)]
    return layouts[0] == layouts[1]


def overlap(device: Device, one: View, other: View) -> bool:
    """Exact, so that two blocks of one matrix do not."""
    if one.lender is None and other.lender is None and one.buffer is not other.buffer:
        return False
    (memory, start), (other_memory, other_start) = _start(device, one), _start(device, other)
    if memory != other_memory:
        return False
    arrays = array_at(_NOWHERE + start, one), array_at(_NOWHERE + other_start, other)
    try:
        return np.shares_memory(*arrays, max_work=_OVERLAP_STEPS)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def indexed(view: View, index: Any) -> View:
    """By NumPy's rules for integers, slices, None and `...`."""
    parts = index if isinstance(index, tuple) else (index,)
    for part in parts:
        if isinstance(part, bool) or not (part is ... or isinstance(part, int | np.integer | slice | None)):
            raise TypeError(f"a device array takes integers and slices as indices; got {type(part).__name__}")
    # With `...`, NumPy gives even one element as a view, and reads nothing.
    result = array_at(_NOWHERE, view)[parts if ... in parts else (*parts, ...)]
    itemsize = view.dtype.itemsize
    offset = view.offset + (result.ctypes.data - _NOWHERE) // itemsize
    return replace(
        view, shape=result.shape, strides=tuple(s // itemsize for s in result.strides), offset=offset
    )


def _start(device: Device, view: View) -> tuple[int, int]:
    memory, start = device.locate(view.buffer)
    return memory, start + view.offset * view.dtype.itemsize
