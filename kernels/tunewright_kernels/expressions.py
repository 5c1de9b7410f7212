"""Arithmetic and logic over named values, for constraints and launch sizes. It cannot run code.

Decimals are exact, as on paper. A name without a value is unknown, which `and` and `or` may outvote.
"""

import ast
import functools
import itertools
import keyword
import math
import re
import threading
from collections.abc import Callable, Container, Iterable, Mapping
from fractions import Fraction
from typing import Any

import simpleeval

from .decimals import as_floats, on_paper

MAX_LENGTH = 2_000
MAX_BITS = 4_096
MAX_DEPTH = 250


class ExpressionError(ValueError):
    """An expression cannot be read or evaluated."""


class MissingName(ExpressionError):
    """The result depends on a name that has no value."""


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and base.bit_length() * exponent > 2 * MAX_BITS:
        raise OverflowError(f"the power has more than {MAX_BITS} bits")
    if type(base) is Fraction or type(exponent) is Fraction:
        bits = (
            max(part.bit_length() for part in base.as_integer_ratio())
            if isinstance(base, int | Fraction)
            else 0
        )
        if bits * abs(exponent) > MAX_BITS:
            base = float(base)
    return on_paper(base**exponent)


def _divide(left: Any, right: Any) -> Any:
    if right == 0:
        raise ZeroDivisionError("division by zero")
    return Fraction(left, right) if isinstance(left, int) and isinstance(right, int) else left / right


def _multiply(left: Any, right: Any) -> Any:
    product_of = _numbers_only("*", left, right)
    if isinstance(product := math.prod(product_of), int) and product.bit_length() > MAX_BITS:
        raise OverflowError(f"the product has more than {MAX_BITS} bits")
    return product


def _remainder(left: Any, right: Any) -> Any:
    _numbers_only("%", left, right)
    if right == 0:
        raise ZeroDivisionError("modulo by zero")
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
    "log2": lambda value: on_paper(math.log2(value)),
    "max": max,
    "min": min,
    "round_up": lambda value, multiple: -(-value // multiple) * multiple,
    "sqrt": lambda value: on_paper(math.sqrt(value)),
    "sum": lambda values: sum(values),
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_OPERATORS = {
    **simpleeval.DEFAULT_OPERATORS,
    ast.Pow: _power,
    ast.Mult: _multiply,
    ast.Div: _divide,
    ast.Mod: _remainder,
    ast.LShift: lambda value, bits: _multiply(value, _power(2, bits)),
}
_SYNTAX = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.Name),
    *(ast.List, ast.Tuple, ast.Subscript, ast.Load, ast.boolop, ast.operator, ast.unaryop, ast.cmpop),
)


_FAILURES = (
    ArithmeticError,
    TypeError,
    LookupError,
    ValueError,
    RecursionError,
    simpleeval.InvalidExpression,
)
# Text, a name in backquotes, or words that dots and slashes join.
_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?P<quoted>[^`]+)`|(?<![\w.])(?P<path>[^\W\d]\w*(?:[./]\w+)+)"""
)
_MAX_SLASHES = 8


def name_of(node: ast.Name) -> str:
    """A tree keeps the backquotes, so that `ast.unparse` gives text that can be read again."""
    return node.id.strip("`")


def _read(text: str, known: Container[str]) -> ast.expr:
    """Python reads only plain names, so each other one has a stand-in while it does."""
    names: dict[str, str] = {}

    def stand_in(name: str) -> str:
        if name.isidentifier() and not keyword.iskeyword(name):
            return name
        names[key := f"_\u01c2{len(names)}"] = f"`{name}`"
        return key

    def replaced(token: re.Match[str]) -> str:
        if token["quoted"]:
            return f" {stand_in(token['quoted'])} "
        if not token["path"]:
            return token[0]
        words, operands = token["path"].split("/"), []
        while words:
            sizes = range(min(len(words), _MAX_SLASHES + 1), 1, -1)
            size = next((size for size in sizes if "/".join(words[:size]) in known), 1)
            operand, words = "/".join(words[:size]), words[size:]
            is_name = size > 1 or ("." in operand and not operand[0].isdigit())
            operands.append(stand_in(operand) if is_name else operand)
        return "/".join(operands)

    tree = ast.parse(_TOKEN.sub(replaced, text).strip(), mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    return tree


def _slashed_names(text: str) -> list[str]:
    """Each stretch such as `a/b`, which is either a name or a division."""
    paths = [token["path"].split("/") for token in _TOKEN.finditer(text) if token["path"]]
    stretches = (
        "/".join(words[start:end])
        for words in paths
        for start in range(len(words))
        for end in range(start + 2, min(len(words), start + _MAX_SLASHES + 1) + 1)
    )
    return list(dict.fromkeys(stretches))


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str | None)
    return isinstance(node, _SYNTAX)


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


def links(chain: ast.Compare) -> list[ast.expr]:
    """`a < b < c` as `a < b` and `b < c`."""
    pairs = zip(itertools.pairwise([chain.left, *chain.comparators]), chain.ops, strict=True)
    return [ast.Compare(left, [operator], [right]) for (left, right), operator in pairs]


class _Evaluator(simpleeval.EvalWithCompoundTypes):
    def __init__(self) -> None:
        super().__init__(_OPERATORS, dict(FUNCTIONS))
        self.values: Mapping[str, Any] = {}
        self.nodes |= {
            ast.Name: self._name,
            ast.Constant: lambda node: node.value if type(node.value) is int else on_paper(node.value),
            ast.Subscript: lambda node: on_paper(self._eval(node.value)[self._eval(node.slice)]),
            ast.BoolOp: lambda node: self._vote(node.values, isinstance(node.op, ast.Or)),
            ast.Compare: self._compare,
            ast.Tuple: lambda node: list(map(self._eval, node.elts)),
        }

    def _name(self, node: ast.Name) -> Any:
        if (name := name_of(node)) in self.values:
            return value if type(value := self.values[name]) is int else on_paper(value)
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        raise MissingName(f"`{self.expr}` uses `{name}`, which has no value")

    def _compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1:
            return self.operators[type(node.ops[0])](self._eval(node.left), self._eval(node.comparators[0]))
        try:
            return self._eval_compare(node)
        except MissingName:
            # Evaluating a link again could take exponential time if chains were nested.
            if sum(isinstance(part, ast.Compare) and len(part.ops) > 1 for part in ast.walk(node)) > 1:
                raise
            return self._vote(links(node), False)

    def _vote(self, operands: list[ast.expr], decisive: bool) -> Any:
        """An operand that decides does so wherever it stands, even after an unknown one."""
        unknown, value = None, None
        for operand in operands:
            try:
                if bool(value := self._eval(operand)) is decisive:
                    return value
            except MissingName as error:
                unknown = unknown or error
            except _FAILURES:
                # The unknown operand may have been its guard.
                if not unknown:
                    raise
        if unknown:
            raise unknown
        return value


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.evaluator = _Evaluator()


_per_thread = _PerThread()


class Expression:
    """Python's expression syntax, without attributes, comprehensions or calls beyond FUNCTIONS.

    `a.b` is one name, and so is anything in backquotes. `a/b` is one if it is `known`, or has a value.
    """

    def __init__(self, text: str, known: Container[str] = ()) -> None:
        if len(text) > MAX_LENGTH:
            raise ExpressionError(f"an expression may have {MAX_LENGTH} characters; split this one")
        self.text = " ".join(text.strip().splitlines())
        self._slashed = _slashed_names(self.text)
        self._joined = frozenset(name for name in self._slashed if name in known)
        try:
            self.tree = _read(self.text, self._joined)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ExpressionError(
                f"cannot read `{self.text}` ({getattr(error, 'msg', 'too deeply nested')}); "
                "write it as in Python, with ==, and, or, not, and put an unusual name in backquotes"
            ) from None
        if _depth(self.tree) > MAX_DEPTH:
            raise ExpressionError(f"an expression may nest {MAX_DEPTH} levels deep; split this one")
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            if not _is_allowed(node) or (node in called and getattr(node, "id", "") not in FUNCTIONS):
                part = ast.unparse(node).replace("`", "")
                raise ExpressionError(
                    f"`{part}` is not allowed in `{self.text}`; "
                    f"use arithmetic, comparisons and the functions {', '.join(FUNCTIONS)}"
                )
        used = {name_of(node) for node in nodes if isinstance(node, ast.Name) and node not in called}
        self.names = frozenset(used - _CONSTANTS.keys())

    def among(self, known: Container[str]) -> "Expression":
        """As it reads where these names exist."""
        joined = self._joined.union([name for name in self._slashed if name in known])
        return self if joined == self._joined else parse(self.text, joined)

    def as_written(self, unknown: str) -> str:
        """A misspelt `eval/los` reads as a division. This gives the whole of it for `eval` or `los`."""
        return max([unknown, *(path for path in self._slashed if unknown in path.split("/"))], key=len)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        result = self.exactly(values)
        try:
            return result if type(result) is bool else as_floats(result)
        except OverflowError as error:
            raise self._failure(values, error) from None

    def exactly(self, values: Mapping[str, Any]) -> Any:
        """With a Fraction in the place of each float."""
        expression = self.among(values) if self._slashed else self
        evaluator = _per_thread.evaluator
        evaluator.values = values
        try:
            return evaluator.eval(self.text, previously_parsed=expression.tree)
        except MissingName:
            raise
        except _FAILURES as error:
            raise expression._failure(values, error) from None

    def _failure(self, values: Mapping[str, Any], error: Exception) -> ExpressionError:
        given = ", ".join(f"{name}={values[name]!r}" for name in sorted(self.names) if name in values)
        cause = re.sub(r"Fraction\(.*, 0\)", "division by zero", str(error)).replace("'Fraction'", "'float'")
        return ExpressionError(f"`{self.text}` fails{' for ' if given else ''}{given}: {cause}")

    def __reduce__(self) -> tuple[type, tuple[str, frozenset[str]]]:
        return Expression, (self.text, self._joined)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


parse = functools.lru_cache(maxsize=1024)(Expression)


def satisfies(constraints: Iterable[str], values: Mapping[str, Any]) -> bool:
    """A constraint that depends on an absent name holds, and one that cannot be evaluated does not."""
    for text in constraints:
        try:
            if not parse(text)(values):
                return False
        except MissingName:
            continue
        except ExpressionError:
            return False
    return True
