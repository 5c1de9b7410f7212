"""The data that a kernel is checked and timed on, and the checking of its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..backends.dtypes import is_bfloat16
from ..errors import WrongResult

_CHUNK_ELEMENTS = 2**16


@dataclass(frozen=True)
class Expected:
    """An element passes if it is within `atol + rtol * abs(value)` of its value."""

    values: np.ndarray
    atol: float = 0.0
    rtol: float = 0.0


@dataclass(frozen=True)
class Workload:
    """Operands by name. One in both `inputs` and `outputs` is updated in place."""

    inputs: Mapping[str, np.ndarray]
    outputs: Mapping[str, Expected | None]
    """None where the user chose to tune without a reference."""
    scalars: Mapping[str, np.generic] = field(default_factory=dict)
    flops: int | None = None
    bytes_moved: int | None = None


def poison(dtype: np.dtype) -> np.generic:
    """What an output holds before the kernel runs: a value that no result is likely to have."""
    if dtype.kind in "fc" or is_bfloat16(dtype):
        return dtype.type(np.nan)
    return np.frombuffer(b"\x5b" * dtype.itemsize, dtype)[0]


def check_output(name: str, output: np.ndarray, expected: Expected) -> None:
    got, wanted = output.reshape(-1), expected.values.reshape(-1)
    for start in range(0, got.size, _CHUNK_ELEMENTS):  # chunks keep the temporaries in cache
        chunk = slice(start, start + _CHUNK_ELEMENTS)
        close = is_close(got[chunk], wanted[chunk], expected)
        if not close.all():
            first = start + int(close.argmin())
            place = ", ".join(str(index) for index in np.unravel_index(first, output.shape))
            cause = f"atol {expected.atol:.2g}, rtol {expected.rtol:.2g}"
            if np.isnan(got[first]):
                cause = "it was never written, or is NaN"
            elif got[first] == poison(output.dtype):
                cause = "it was never written"
            raise WrongResult(f"{name}[{place}] is {got[first]!s}, not {wanted[first]!s} ({cause})")


def is_close(got: np.ndarray, wanted: np.ndarray, expected: Expected) -> np.ndarray:
    if not (expected.atol or expected.rtol):
        return got == wanted
    if got.dtype.kind in "iu" or got.dtype == np.float16 or is_bfloat16(got.dtype):
        got = got.astype(np.float64)  # or the difference could wrap round
    with np.errstate(invalid="ignore", over="ignore"):
        allowed = expected.atol + expected.rtol * np.abs(wanted) if expected.rtol else expected.atol
        close = np.abs(got - wanted) - allowed <= 0  # false for NaN and infinities
    return close if close.all() else close | (got == wanted)
