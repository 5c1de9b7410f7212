"""Translates constraints and launch sizes to C. What does not depend on the shape is worked out here."""

import ast
import functools
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from tunewright_kernels.decimals import on_paper
from tunewright_kernels.expressions import ExpressionError, MissingName, links, parse

_CHECKED = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.FloorDiv: "floor_div",
    ast.Mod: "remainder",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
}
_ARITHMETIC = {ast.Add: "tw_sum({}, 1, {})", ast.Sub: "tw_sum({}, -1, {})", ast.Mult: "tw_product({}, {})"}
_BITWISE = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


class Untranslatable(Exception):
    """An expression has no exact counterpart in C."""


@dataclass(frozen=True)
class Code:
    """A C expression. It reports a failure through a variable `int state`."""

    text: str
    # If so, `text` is a `tw_ratio`, which keeps decimals exact as Python's side does.
    is_real: bool = False

    def __str__(self) -> str:
        return f"{self.text}.value" if self.is_real else self.text

    @property
    def ratio(self) -> str:
        return self.text if self.is_real else f"tw_fraction({self.text}, 1)"

    def rounded_up(self) -> "Code":
        return _checked("ceil", self) if self.is_real else self


def translate(text: str | int, values: Mapping[str, Any]) -> Code:
    """`values` holds a Code for each name that is known only at run time."""
    with _naming(text):
        return _Translator(values).number(parse(str(text)).among(values).tree)


def constraint_check(text: str, values: Mapping[str, Any]) -> str:
    """A statement that returns 0 where the constraint is broken. Each of its terms has a state of its own."""
    terms: list[Code] = []

    def verdict(node: ast.expr) -> str:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return f"tw_not({verdict(operand)})"
            case ast.Compare(ops=[_, _, *_]):
                return verdict(ast.BoolOp(ast.And(), links(node)))
            case ast.BoolOp(operator, [first, *others]) if translator.varies(node):
                is_or = isinstance(operator, ast.Or)
                if not translator.varies(first) and translator.truth(first) is is_or:
                    return "TW_TRUE" if is_or else "TW_FALSE"
                rest = ast.BoolOp(operator, others) if others[1:] else others[0]
                return f"tw_vote({'TW_TRUE' if is_or else 'TW_FALSE'}, {verdict(first)}, {verdict(rest)})"
        truth = None if translator.varies(node) else translator.truth(node)
        terms.append(translator.number(node) if truth is None else _literal(truth))
        state = f"&states[{len(terms) - 1}]"
        return f"tw_verdict({state}, {str(terms[-1]).replace('&state', state)})"

    with _naming(text):
        translator = _Translator(values)
        test = verdict(parse(text).among(values).tree)
    return f"{{ int states[{len(terms) + 1}] = {{TW_FINE}}; (void)states; if (!tw_holds({test})) return 0; }}"


@contextmanager
def _naming(text: str | int) -> Iterator[None]:
    try:
        yield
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
    if isinstance(value := on_paper(value), Fraction) and abs(value) <= sys.float_info.max:
        if max(abs(value.numerator), value.denominator) < 2**63:
            return Code(
                f"tw_fraction({_literal(value.numerator)}, {_literal(value.denominator)})", is_real=True
            )
        return Code(f"tw_inexact({float(value).hex()})", is_real=True)
    raise Untranslatable(f"{value!r} is not a 64-bit number")


def _checked(function: str, *operands: Code) -> Code:
    return Code(f"tw_{function}({', '.join(['&state', *map(str, operands)])})")


def _either(test: Code, if_true: Code, if_false: Code) -> Code:
    if if_true.is_real or if_false.is_real:
        return Code(f"({test} != 0 ? {if_true.ratio} : {if_false.ratio})", is_real=True)
    return Code(f"({test} != 0 ? {if_true} : {if_false})")


def _extreme(function: str, left: Code, right: Code) -> Code:
    if left.is_real or right.is_real:
        return Code(f"tw_{function}_real({left.ratio}, {right.ratio})", is_real=True)
    return Code(f"tw_{function}({left}, {right})")


def _unsupported(node: ast.expr) -> Untranslatable:
    return Untranslatable(
        f"`{ast.unparse(node)}` depends on the sizes; rewrite it with whole-number arithmetic and comparisons"
    )


class _Translator:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def number(self, node: ast.expr) -> Code:
        return _literal(self._value(node))

    def varies(self, node: ast.expr) -> bool:
        return any(isinstance(self._values.get(name), Code) for name in parse(ast.unparse(node)).names)

    def truth(self, node: ast.expr) -> bool | None:
        """Of a condition that does not vary. None if it fails, or depends on an absent name."""
        return None if isinstance(value := self._value(node), Code) else bool(value)

    def _value(self, node: ast.expr) -> Any:
        """A Code, or the Python value if that is known already."""
        if not self.varies(node):
            try:
                return parse(ast.unparse(node)).exactly(self._values)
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
            return Code(f"tw_divide(&state, {left.ratio}, {right.ratio})", is_real=True)
        if left.is_real or right.is_real:
            if operator in _ARITHMETIC:
                return Code(_ARITHMETIC[operator].format(left.ratio, right.ratio), is_real=True)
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
