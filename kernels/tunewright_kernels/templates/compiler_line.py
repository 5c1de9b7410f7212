"""Works out the expressions in a user's defines and compiler options."""

import re
from collections.abc import Mapping
from typing import Any

from ..errors import InvalidConfiguration
from ..expressions import ExpressionError, parse

# Splitting by it leaves the expressions at the odd places.
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# What would let a value run on past its own #define.
UNSAFE_IN_A_DEFINE = re.compile(r"[\x00-\x1f]|/\*|(\\|\?\?/)\s*$")


def has_reals(formula: str, values: Mapping[str, Any]) -> bool:
    """Whether its result is a real number to C, even where it is whole."""
    return bool(re.search(r"\.|\b\d+e", formula)) or any(
        isinstance(values.get(name), float) for name in parse(formula).names
    )


def as_c(formula: str, values: Mapping[str, Any]) -> str | None:
    """None where it reads a parameter that this configuration lacks. `n / 4` is whole where it can be."""
    try:
        expression = parse(formula)
        if any(values.get(name) is None for name in expression.names):
            try:
                value = expression(values)
            except ExpressionError:
                return None
        else:
            value = expression(values)
    except ExpressionError as error:
        raise InvalidConfiguration(str(error)) from None
    if isinstance(value, bool) or (
        isinstance(value, float) and value.is_integer() and not has_reals(formula, values)
    ):
        value = int(value)
    if UNSAFE_IN_A_DEFINE.search(str(value)):
        raise InvalidConfiguration(f"`{formula}` gives {value!r}, which is not one line of text")
    return None if value is None else str(value)


def filled_in(option: str, values: Mapping[str, Any]) -> list[str]:
    """It may come to several options, or to none."""
    parts: list[Any] = PLACEHOLDER.split(option)
    parts[1::2] = [as_c(formula, values) for formula in parts[1::2]]
    return [] if None in parts else list(filter(None, re.split(r"\s+(?=-)", "".join(parts).strip())))
