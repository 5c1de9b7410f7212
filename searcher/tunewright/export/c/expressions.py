"""Translates constraints and launch sizes to C. What does not depend on the shape is worked out here."""

import ast
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tunewright_kernels.expressions import ExpressionError, MissingName, parse

_CHECKED = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.FloorDiv: "floor_div",
    ast.Mod: "remainder",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_BITWISE = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


class Untranslatable(Exception):
    """An expression has no exact counterpart in C."""


@dataclass(frozen=True)
class Code:
    """A C expression. It reports a failure through a variable `int state`."""

    text: str
    is_real: bool = False

    def __str__(self) -> str:
        return self.text

    def rounded_up(self) -> "Code":
        return _checked("ceil", self) if self.is_real else self


def translate(text: str | int, values: Mapping[str, Any]) -> Code:
    """`values` holds a Code for each name that is known only at run time."""
    try:
        return _Translator(values).number(parse(str(text)).tree)
    except (Untranslatable, ExpressionError) as error:
        raise Untranslatable(f"`{text}` cannot be written in C: {error}") from None
    except RecursionError:
        raise Untranslatable(f"`{text}` cannot be written in C: it is too deeply nested") from None


def string_literal(text: str) -> str:
    """Octal escapes keep out quotes, line ends and trigraphs."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="backslashreplace")
    )
    return f'"{"".join(escaped)}"'


def _literal(value: Any) -> Code:
    if isinstance(value, Code):
        return value
    if isinstance(value, int) and abs(value) < 2**63:
        return Code(f"INT64_C({int(value)})" if value >= 0 else f"(-INT64_C({-value}))")
    if isinstance(value, float) and math.isfinite(value):
        return Code(f"({value.hex()})", is_real=True)
    raise Untranslatable(f"{value!r} is not a 64-bit number")


def _checked(function: str, *operands: Code, is_real: bool = False) -> Code:
    return Code(f"tw_{function}({', '.join(['&state', *map(str, operands)])})", is_real)


def _either(test: Code, if_true: Code, if_false: Code) -> Code:
    return Code(f"({test} != 0 ? {if_true} : {if_false})", if_true.is_real or if_false.is_real)


def _extreme(function: str, left: Code, right: Code) -> Code:
    is_real = left.is_real or right.is_real
    return Code(f"tw_{function}{'_real' * is_real}({left}, {right})", is_real)


def _unsupported(node: ast.expr) -> Untranslatable:
    return Untranslatable(
        f"`{ast.unparse(node)}` depends on the sizes; rewrite it with whole-number arithmetic and comparisons"
    )


class _Translator:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def number(self, node: ast.expr) -> Code:
        return _literal(self._value(node))

    def _value(self, node: ast.expr) -> Any:
        """A Code, or the Python value if that is known already."""
        expression = parse(ast.unparse(node))
        if not any(isinstance(self._values.get(name), Code) for name in expression.names):
            try:
                return expression(self._values)
            except MissingName:
                return _checked("absent")
            except ExpressionError:
                return _checked("fail")
        match node:
            case ast.Name(name):
                return self._values[name]
            case ast.BinOp():
                return self._binary(node)
            case ast.UnaryOp(ast.Not(), operand):
                return Code(f"(int64_t)({self.number(operand)} == 0)")
            case ast.UnaryOp(ast.USub(), operand):
                return self._binary(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(operand)
            case ast.BoolOp(operator, operands):
                return self._logic(isinstance(operator, ast.And), operands)
            case ast.Compare(first, operators, others):
                pairs = zip([first, *others], operators, others, strict=False)
                return Code(f"(int64_t)({' && '.join(self._comparison(*pair) for pair in pairs)})")
            case ast.IfExp(test, body, otherwise):
                if not isinstance(condition := self._value(test), Code):
                    return self._value(body if condition else otherwise)
                return _either(condition, self.number(body), self.number(otherwise))
            case ast.Call(ast.Name(function)):
                return self._call(function, node)
        raise _unsupported(node)

    def _binary(self, node: ast.BinOp) -> Code:
        left, operator, right = self.number(node.left), type(node.op), self.number(node.right)
        if operator is ast.Div:
            return _checked("divide", left, right, is_real=True)
        if left.is_real or right.is_real:
            if operator in _ARITHMETIC:
                return Code(f"({left} {_ARITHMETIC[operator]} {right})", is_real=True)
        elif operator in _CHECKED:
            return _checked(_CHECKED[operator], left, right)
        elif operator in _BITWISE:
            return Code(f"({left} {_BITWISE[operator]} {right})")
        elif operator is ast.Pow and isinstance(exponent := self._value(node.right), int) and exponent >= 0:
            return _checked("power", left, right)
        raise _unsupported(node)

    def _logic(self, is_and: bool, operands: list[ast.expr]) -> Any:
        """As in Python, the result is the operand that decides."""
        first = self._value(operands[0])
        if len(operands) == 1:
            return first
        if not isinstance(first, Code):
            return self._logic(is_and, operands[1:]) if bool(first) == is_and else first
        rest = _literal(self._logic(is_and, operands[1:]))
        return _either(first, rest, _literal(0)) if is_and else _either(first, first, rest)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> str:
        if type(operator) in _COMPARISONS:
            return f"({self.number(left)} {_COMPARISONS[type(operator)]} {self.number(right)})"
        if not isinstance(operator, ast.In | ast.NotIn):
            raise _unsupported(ast.Compare(left, [operator], [right]))
        found = " || ".join(f"{self.number(left)} == {item}" for item in self._items(right)) or "0"
        return f"{'!' * isinstance(operator, ast.NotIn)}({found})"

    def _items(self, node: ast.expr) -> list[Code]:
        if isinstance(node, ast.List | ast.Tuple):
            return [self.number(item) for item in node.elts]
        if isinstance(items := self._value(node), list | tuple):
            return [_literal(item) for item in items]
        raise _unsupported(node)

    def _call(self, function: str, node: ast.Call) -> Code:
        takes_list = function in ("min", "max") and len(node.args) == 1
        operands = self._items(node.args[0]) if takes_list else [self.number(each) for each in node.args]
        match function, operands:
            case "min" | "max", [_, *_]:
                return functools.reduce(functools.partial(_extreme, function), operands)
            case "ceil" | "floor" | "int", [operand]:
                return _checked(function, operand) if operand.is_real else operand
            case "abs", [operand]:
                return _extreme("max", operand, self.number(ast.UnaryOp(ast.USub(), node.args[0])))
            case "ceil_div" | "round_up", [Code(is_real=False), Code(is_real=False)]:
                return _checked(function, *operands)
        raise _unsupported(node)
