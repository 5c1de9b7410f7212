"""The data that a kernel is checked and timed on, and the checking of its outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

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
    members: "Mapping[str, Expected] | None" = None
    """For a struct, whose members are checked one by one."""


@dataclass(frozen=True)
class Workload:
    """Operands by name. One in both `inputs` and `outputs` is updated in place."""

    inputs: Mapping[str, np.ndarray]
    outputs: Mapping[str, Expected | None]
    """None where the user chose to tune without a reference."""
    scalars: Mapping[str, np.generic] = field(default_factory=dict)
    flops: int | None = None
    bytes_moved: int | None = None
    verify: Callable[[dict[str, np.ndarray], Mapping[str, Any]], None] | None = None
    """Gets the outputs and the parameters, and raises WrongResult."""

    @property
    def is_checked(self) -> bool:
        return bool(self.verify) or any(self.outputs.values())


def poison(dtype: np.dtype) -> np.generic:
    """What an output holds before the kernel runs: a value that no result is likely to have."""
    if dtype.kind in "fc" or is_bfloat16(dtype):
        return dtype.type(np.nan)
    return np.uint8(0x5B) if dtype.names else np.frombuffer(b"\x5b" * dtype.itemsize, dtype)[0]


def check_output(name: str, output: np.ndarray, expected: Expected) -> None:
    """Raises WrongResult, with the first wrong element, their number and the worst."""
    if output.dtype.names:
        for member in output.dtype.names:
            check_output(f"{name}.{member}", output[member], (expected.members or {})[member])
        return
    got, wanted = output.reshape(-1), expected.values.reshape(-1)
    count, first, worst, largest = 0, 0, 0, -1.0
    for start in range(0, got.size, _CHUNK_ELEMENTS):  # chunks keep the temporaries in cache
        chunk = slice(start, start + _CHUNK_ELEMENTS)
        if not (close := is_close(got[chunk], wanted[chunk], expected)).all():
            wrong = start + np.flatnonzero(~close)
            errors = _errors(got[wrong], wanted[wrong])
            first, count = first if count else int(wrong[0]), count + len(wrong)
            if errors.max() > largest:
                worst, largest = int(wrong[errors.argmax()]), float(errors.max())
    if not count:
        return

    def element(at: int) -> str:
        place = ", ".join(str(index) for index in np.unravel_index(at, output.shape))
        return f"{name}[{place}] is {got[at]!s}, not {wanted[at]!s}"

    cause = f"atol {expected.atol:.2g}, rtol {expected.rtol:.2g}"
    if np.isnan(got[first]):
        cause = "it was never written, or is NaN"
    elif got[first] == poison(output.dtype):
        cause = "it was never written"
    extent = f"{count} of {got.size} elements {'is' if count == 1 else 'are'} wrong"
    if worst != first:
        extent += f", and the worst: {element(worst)}"
    elif count > 1:
        extent += ", and that is the worst"
    amount = f", off by {largest:.6g}" if np.isfinite(largest) else ""
    raise WrongResult(f"{element(first)} ({cause}); {extent}{amount}")


def _errors(got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """NaN counts as infinitely wrong. The type is wide enough for 64-bit integers, where the CPU has one."""
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.abs(got.astype(np.longdouble) - wanted.real.astype(np.longdouble))
    return np.where(np.isnan(errors), np.inf, errors)


def is_close(got: np.ndarray, wanted: np.ndarray, expected: Expected) -> np.ndarray:
    if not (expected.atol or expected.rtol):
        return got == wanted
    if got.dtype.kind in "iu" or got.dtype == np.float16 or is_bfloat16(got.dtype):
        got = got.astype(np.float64)  # or the difference could wrap round
    with np.errstate(invalid="ignore", over="ignore"):
        allowed = expected.atol + expected.rtol * np.abs(wanted) if expected.rtol else expected.atol
        close = np.abs(got - wanted) - allowed <= 0  # false for NaN and infinities
    return close if close.all() else close | (got == wanted)
