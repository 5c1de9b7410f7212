"""The Python-like lists of a T1 file, worked out without running them."""

import ast
from collections.abc import Iterable
from itertools import islice
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.parameters import MAX_POINTS
from tunewright_kernels.expressions import Expression

# A longer run of evenly spaced whole numbers is written as a range.
_LONGEST_SPELT_OUT = 32
# Every value that is made costs a step, and in a comprehension one for each part of the expression.
MAX_STEPS = 1_000_000


def read_values(text: str, key: str) -> list[Any]:
    """Lists, `range`, `list`, `+` and comprehensions with one `for`."""
    try:
        values = _Reader().sequence(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(f"cannot be read ({reason}); write the values out, as in [1, 2, 4]", key) from None
    if not values or not all(isinstance(value, int | float | str) for value in values):
        raise InputError("should list numbers or text, as in [1, 2, 4]", key)
    return values


def as_space_entry(values: list[Any]) -> Any:
    if len(values) > _LONGEST_SPELT_OUT and all(type(value) is int for value in values):
        step = values[1] - values[0]
        if step > 0 and values == [values[0] + index * step for index in range(len(values))]:
            return {"int": [values[0], values[-1]], "step": step}
    return values


class _Reader:
    def __init__(self) -> None:
        self._steps = 0

    def sequence(self, node: ast.expr) -> list[Any]:
        match node:
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._bounded(map(_scalar, items))
            case ast.BinOp(left, ast.Add(), right):
                return self._bounded(self.sequence(left) + self.sequence(right))
            case ast.Call(ast.Name("list" | "tuple"), [inner], []):
                return self.sequence(inner)
            case ast.Call(ast.Name("range"), ends, []):
                return self._bounded(range(*map(_scalar, ends)))
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if isinstance(
                loop.target, ast.Name
            ):
                value, *tests = parts = [Expression(ast.unparse(part)) for part in (item, *loop.ifs)]
                scopes = [{loop.target.id: each} for each in self.sequence(loop.iter)]
                cost = sum(isinstance(each, ast.expr) for part in parts for each in ast.walk(part.tree))
                self._spend(len(scopes) * cost)
                return [value(scope) for scope in scopes if all(test(scope) for test in tests)]
        return [_scalar(node)]

    def _bounded(self, values: Iterable[Any]) -> list[Any]:
        listed = list(islice(values, MAX_POINTS + 1))
        if len(listed) > MAX_POINTS:
            raise ValueError(f"over {MAX_POINTS:,} values")
        self._spend(len(listed))
        return listed

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ValueError(f"over {MAX_STEPS:,} steps")


def _scalar(node: ast.expr) -> Any:
    return node.value if isinstance(node, ast.Constant) else Expression(ast.unparse(node))({})
