"""Floating-point numbers as the fractions that they stand for, so that 0.1 + 0.2 is 0.3."""

import functools
import math
from fractions import Fraction
from typing import Any

_SIMPLE_DENOMINATOR = 1_000


def on_paper(value: Any) -> Any:
    """With its finite floats as fractions, also those in a list. A tuple or a range is a list."""
    if isinstance(value, float):
        return _fraction(float(value)) if math.isfinite(value) else value
    if type(value) in (list, tuple, range):
        return list(map(on_paper, value))
    return value


def as_floats(value: Any) -> Any:
    """The way back."""
    if type(value) is Fraction:
        return float(value)
    if type(value) in (list, tuple):
        return type(value)(map(as_floats, value))
    return value


@functools.lru_cache(maxsize=4096)
def _fraction(number: float) -> Fraction:
    written = Fraction(repr(number))
    if number.is_integer() or float(short := f"{number:.10g}") == number:
        return written
    # Nobody types 16 digits: 0.30000000000000004 is a sum's rounding error.
    if float(f"{number:.15g}") != number and f"{number:.13g}" == short:
        return Fraction(short)
    # No decimal spells a third, which `points: 4` gives to twelve digits.
    simple = written.limit_denominator(_SIMPLE_DENOMINATOR)
    recurs = 10**9 % simple.denominator != 0
    return simple if recurs and number in (float(simple), float(f"{float(simple):.12g}")) else written
