"""Arithmetic and logic over named values, for constraints and launch sizes. It cannot run code."""

import ast
import functools
import math
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import simpleeval

MAX_LENGTH = 2_000
MAX_BITS = 4_096
MAX_DEPTH = 250


class ExpressionError(ValueError):
    """An expression cannot be read or evaluated."""


class MissingName(ExpressionError):
    """Evaluation reached a name that has no value."""


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and base.bit_length() * exponent > 2 * MAX_BITS:
        raise OverflowError(f"the power has more than {MAX_BITS} bits")
    return base**exponent


def _multiply(left: Any, right: Any) -> Any:
    product_of = _numbers_only("*", left, right)
    if isinstance(product := math.prod(product_of), int) and product.bit_length() > MAX_BITS:
        raise OverflowError(f"the product has more than {MAX_BITS} bits")
    return product


def _remainder(left: Any, right: Any) -> Any:
    _numbers_only("%", left, right)
    return left % right


def _numbers_only(symbol: str, *operands: Any) -> tuple[Any, ...]:
    # On text and lists these operators repeat and format, which can fill the memory.
    if any(isinstance(operand, str | list | tuple) for operand in operands):
        raise TypeError(f"{symbol} needs numbers")
    return operands


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "ceil": math.ceil,
    "ceil_div": lambda dividend, divisor: -(-dividend // divisor),
    "floor": math.floor,
    "int": int,
    "len": len,
    "log2": math.log2,
    "max": max,
    "min": min,
    "round_up": lambda value, multiple: -(-value // multiple) * multiple,
    "sqrt": math.sqrt,
    "sum": lambda values: sum(values),
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_OPERATORS = {
    **simpleeval.DEFAULT_OPERATORS,
    ast.Pow: _power,
    ast.Mult: _multiply,
    ast.Mod: _remainder,
    ast.LShift: lambda value, bits: _multiply(value, _power(2, bits)),
}
_SYNTAX = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.Name),
    *(ast.List, ast.Tuple, ast.Subscript, ast.Load, ast.boolop, ast.operator, ast.unaryop, ast.cmpop),
)


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str | None)
    return isinstance(node, _SYNTAX)


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.evaluator = simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(FUNCTIONS))


_per_thread = _PerThread()


class Expression:
    """Python's expression syntax, without attributes, comprehensions or calls beyond FUNCTIONS."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"an expression may have {MAX_LENGTH} characters; split this one")
        self.text = " ".join(text.strip().splitlines())
        try:
            self.tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ExpressionError(
                f"cannot read `{self.text}` ({getattr(error, 'msg', 'too deeply nested')}); "
                "write it as in Python, with ==, and, or, not"
            ) from None
        if _depth(self.tree) > MAX_DEPTH:
            raise ExpressionError(f"an expression may nest {MAX_DEPTH} levels deep; split this one")
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            if not _is_allowed(node) or (node in called and getattr(node, "id", "") not in FUNCTIONS):
                raise ExpressionError(
                    f"`{ast.get_source_segment(self.text, node)}` is not allowed in `{self.text}`; "
                    f"use arithmetic, comparisons and the functions {', '.join(FUNCTIONS)}"
                )
        used = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
        self.names = frozenset(used - _CONSTANTS.keys())

    def __call__(self, values: Mapping[str, Any]) -> Any:
        def look_up(node: ast.Name) -> Any:
            if node.id in values:
                return values[node.id]
            if node.id in _CONSTANTS:
                return _CONSTANTS[node.id]
            raise MissingName(f"`{self.text}` uses `{node.id}`, which has no value")

        evaluator = _per_thread.evaluator
        evaluator.names = look_up
        try:
            return evaluator.eval(self.text, previously_parsed=self.tree)
        except (
            ArithmeticError,
            TypeError,
            LookupError,
            RecursionError,
            simpleeval.InvalidExpression,
        ) as error:
            raise self._failure(values, error) from None
        except MissingName:
            raise
        except ValueError as error:
            raise self._failure(values, error) from None

    def _failure(self, values: Mapping[str, Any], error: Exception) -> ExpressionError:
        given = ", ".join(f"{name}={values[name]!r}" for name in sorted(self.names) if name in values)
        return ExpressionError(f"`{self.text}` fails{' for ' if given else ''}{given}: {error}")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Expression, (self.text,)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


parse = functools.lru_cache(maxsize=1024)(Expression)


def satisfies(constraints: Iterable[str], values: Mapping[str, Any]) -> bool:
    """A constraint that reaches an absent name holds, and one that cannot be evaluated does not."""
    for text in constraints:
        try:
            if not parse(text)(values):
                return False
        except MissingName:
            continue
        except ExpressionError:
            return False
    return True
