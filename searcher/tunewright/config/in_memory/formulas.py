"""Writes a function of the parameters as an expression, which a profiles file and C can carry.

The function is called with stand-ins that note what is done to them, once for each way through its branches.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from tunewright.core.errors import InputError
from tunewright_kernels.expressions import MAX_LENGTH

_ARITHMETIC = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"},
    **{"lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^"},
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OF_ONE = {"neg": "(-{})", "pos": "{}", "abs": "abs({})", "ceil": "ceil({})", "floor": "floor({})"}
_MAX_BRANCHES = 100


class _Undecided(BaseException):
    """The function branches on a condition. No `except Exception` of its own may catch this."""


class _Term:
    # Makes a NumPy number on the left give way to the reflected operators.
    __array_priority__ = 100

    def __init__(self, text: str, decided: Mapping[str, bool]) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError("it is too long")
        self.text, self.decided = text, decided

    def __bool__(self) -> bool:
        if self.text not in self.decided:
            raise _Undecided(self.text)
        return self.decided[self.text]

    def _needs_a_value(self, *_: Any) -> NoReturn:
        raise TypeError("it uses a parameter in another way than arithmetic and comparisons")

    __hash__ = __index__ = __float__ = __str__ = __repr__ = __format__ = _needs_a_value


def _operator(form: str) -> Callable[..., _Term]:
    return lambda *terms: _Term(form.format(*map(_text, terms)), terms[0].decided)


for _name, _sign in (_ARITHMETIC | _COMPARISONS).items():
    setattr(_Term, f"__{_name}__", _operator(f"({{0}} {_sign} {{1}})"))
for _name, _sign in _ARITHMETIC.items():
    setattr(_Term, f"__r{_name}__", _operator(f"({{1}} {_sign} {{0}})"))
for _name, _form in _OF_ONE.items():
    setattr(_Term, f"__{_name}__", _operator(_form))


def _text(value: Any) -> str:
    if isinstance(value, _Term):
        return value.text
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float | str | None):
        raise TypeError(f"it gives a {type(value).__name__} where one value is needed")
    return f"({value!r})" if repr(value).startswith("-") else repr(value)


def as_expression(function: Callable[..., Any], names: Sequence[str], key: str) -> str:
    """`function` takes one dict of the values of `names`, or takes some of them by name."""

    def traced(decided: dict[str, bool]) -> str:
        if len(decided) > _MAX_BRANCHES:
            raise ValueError(f"it has over {_MAX_BRANCHES} branches")
        terms = {name: _Term(name, decided) for name in names}
        try:
            return _text(function(**{name: terms[name] for name in taken}) if by_name else function(terms))
        except _Undecided as branch:
            (test,) = branch.args
        then, otherwise = traced(decided | {test: True}), traced(decided | {test: False})
        return _Term(_choice(test, then, otherwise), decided).text

    try:
        own = list(inspect.signature(function).parameters)
        taken = [name for name in own if name in names]
        by_name = taken[:1] == own[:1]
        return traced({})
    except KeyError as error:
        raise InputError(f"reads {error}, which is none of {', '.join(names)}; correct it", key) from None
    except Exception as error:
        raise InputError(
            f"the function cannot be written as an expression ({error}); give text such as `a * b <= 64`", key
        ) from None


def _choice(test: str, then: str, otherwise: str) -> str:
    if otherwise == test:
        return f"({test} and {then})"
    if then == test:
        return f"({test} or {otherwise})"
    return f"({then} if {test} else {otherwise})"
