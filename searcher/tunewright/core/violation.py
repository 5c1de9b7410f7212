"""How far each of many points is from meeting a space's constraints.

It works in floating point and only shows the way. `Space.settle` has the last word on a point.
"""

import ast
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright.core.equalities import is_equality_of_reals
from tunewright.core.parameters import is_number
from tunewright.core.space import ABSENT, Space
from tunewright_kernels.expressions import Expression, ExpressionError, links, name_of, parse

# A row of indices for each point. They are floats because a range may count more than an integer holds.
Rows = np.ndarray

_ROUNDING = 1e-14
_UNGRADED_MISS = 1.0
_ARITHMETIC: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {"abs": np.abs, "sqrt": np.sqrt, "log2": np.log2}
_REDUCTIONS: dict[str, Callable[..., np.ndarray]] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_OPPOSITES: dict[type, type] = {ast.Lt: ast.GtE, ast.Gt: ast.LtE, ast.Eq: ast.NotEq}
_OPPOSITES |= {after: before for before, after in _OPPOSITES.items()}


class _Batch:
    def __init__(self, rows: Rows) -> None:
        self.indices = rows.T.copy()
        # Each parameter's values, which are NaN where it is absent.
        self.numbers: dict[int, np.ndarray] = {}


_Column = Callable[[_Batch], np.ndarray]


class Violation:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._numeric = {
            name: position
            for position, (name, domain) in enumerate(zip(space.names, space.domains, strict=True))
            if all(map(is_number, domain.examples()))
        }
        self._conditions = [
            (position, self._miss(rule.expression.tree, True, unknown=_UNGRADED_MISS))
            for position, rule in enumerate(space.conditions)
            if rule
        ]
        self._constraints = [self._miss(rule.expression.tree, True, unknown=0) for rule in space.constraints]

    def __call__(self, rows: Rows) -> np.ndarray:
        """0 for a valid point. The rows hold an index for every parameter, active or not."""
        batch = _Batch(rows)
        with np.errstate(all="ignore"):
            for position, miss in self._conditions:
                batch.indices[position, miss(batch) > 0] = ABSENT
            return sum((miss(batch) for miss in self._constraints), np.zeros(len(rows)))

    def _miss(self, node: ast.expr, wanted: bool, unknown: float) -> _Column:
        """How far the condition is from being `wanted`."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self._miss(operand, not wanted, unknown)
            case ast.BoolOp(operator, operands):
                parts = [self._miss(operand, wanted, unknown) for operand in operands]
                return _reduced(np.add if isinstance(operator, ast.And) == wanted else np.minimum, parts)
            case ast.Compare(ops=[_, _, *_]):
                return self._miss(ast.BoolOp(ast.And(), links(node)), wanted, unknown)
            case ast.IfExp(test, body, otherwise):
                unless, *branches = (
                    self._miss(test, False, 1),
                    *(self._miss(each, wanted, unknown) for each in (body, otherwise)),
                )
                return lambda batch: np.where(unless(batch) > 0, branches[0](batch), branches[1](batch))
            case ast.Compare(left, [comparison], [right]) if (
                type(comparison) in _OPPOSITES and self._is_numeric(left) and self._is_numeric(right)
            ):
                kind = type(comparison) if wanted else _OPPOSITES[type(comparison)]
                graded = not is_equality_of_reals(node, self._space)
                sides = self._number(left), self._number(right)
                return lambda batch: _gap(kind, sides[0](batch), sides[1](batch), unknown, graded)
        return self._one_by_one(node, lambda value: _UNGRADED_MISS * (bool(value) != wanted), unknown)

    def _is_numeric(self, node: ast.expr) -> bool:
        match node:
            case ast.Name():
                return name_of(node) in self._numeric or is_number(self._space.constants.get(name_of(node)))
            case ast.Constant(value):
                return is_number(value)
            case ast.BinOp(left, ast.Add(), right):
                return self._is_numeric(left) or self._is_numeric(right)
        return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call)

    def _number(self, node: ast.expr) -> _Column:
        match node:
            case ast.Name() if name_of(node) in self._numeric:
                return functools.partial(self._values, self._numeric[name_of(node)])
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                operation, first, second = (
                    _ARITHMETIC[type(operator)],
                    self._number(left),
                    self._number(right),
                )
                return lambda batch: operation(first(batch), second(batch))
            case ast.UnaryOp(ast.USub(), operand):
                return self._number(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.Call(ast.Name(name), [operand]) if name in _FUNCTIONS:
                argument = self._number(operand)
                return lambda batch: _FUNCTIONS[name](argument(batch))
            case ast.Call(ast.Name(name), [ast.List([_, *_] as items)] | ([_, _, *_] as items)) if (
                name in _REDUCTIONS
            ):
                return _reduced(_REDUCTIONS[name], [self._number(item) for item in items])
        return self._one_by_one(node, _as_number, math.nan)

    def _values(self, position: int, batch: _Batch) -> np.ndarray:
        if position not in batch.numbers:
            indices = batch.indices[position]
            numbers = self._space.domains[position].approximate(np.maximum(indices, 0))
            batch.numbers[position] = np.where(indices == ABSENT, np.nan, np.asarray(numbers, float))
        return batch.numbers[position]

    def _one_by_one(self, node: ast.expr, convert: Callable[[Any], float], unknown: float) -> _Column:
        space = self._space
        expression: Expression = parse(ast.unparse(node))
        positions = [position for position, name in enumerate(space.names) if name in expression.names]

        @functools.lru_cache(maxsize=4096)
        def evaluate(*indices: float) -> float:
            given = {
                space.names[position]: space.domains[position].value(
                    min(int(index), space.domains[position].count - 1)
                )
                for position, index in zip(positions, indices, strict=True)
                if index != ABSENT
            }
            try:
                return convert(expression(space.constants | given))
            except ExpressionError:
                return unknown

        if not positions:
            return lambda batch: np.full(batch.indices.shape[1], evaluate(), float)
        return lambda batch: np.array(list(map(evaluate, *batch.indices[positions].tolist())), float)


def _as_number(value: Any) -> float:
    return float(value) if isinstance(value, bool) or is_number(value) else math.nan


def _reduced(operation: Callable[..., np.ndarray], parts: list[_Column]) -> _Column:
    return lambda batch: functools.reduce(operation, (part(batch) for part in parts))


def _gap(kind: type, left: np.ndarray, right: np.ndarray, unknown: float, graded: bool) -> np.ndarray:
    excess = right - left if kind in (ast.Gt, ast.GtE) else left - right
    rounding = _ROUNDING * (np.abs(left) + np.abs(right))
    if kind is ast.NotEq:
        gap = _UNGRADED_MISS * (np.abs(excess) <= rounding)
    elif kind is ast.Eq:
        gap = np.maximum(np.abs(excess) - rounding, 0) if graded else _UNGRADED_MISS * (excess != 0)
    elif kind in (ast.Lt, ast.Gt):
        gap = np.maximum(excess + rounding + np.finfo(float).tiny, 0)
    else:
        gap = np.maximum(excess - rounding, 0)
    return np.where(np.isfinite(excess), gap, unknown)
