"""Finds equalities over real ranges, which hold at almost no point."""

import ast

from tunewright.core.space import Rule, Space
from tunewright_kernels.expressions import links, name_of

REMEDY = (
    "give the ranges a `step`, allow a band as in `abs(a + b - 1) <= 0.001`, "
    "or leave one parameter out and work it out in your function"
)


def has_equality_of_reals(rule: Rule, space: Space) -> bool:
    chains = (node for node in ast.walk(rule.expression.tree) if isinstance(node, ast.Compare))
    return any(is_equality_of_reals(link, space) for chain in chains for link in links(chain))


def is_equality_of_reals(node: ast.expr, space: Space) -> bool:
    reals = {name for name, domain in zip(space.names, space.domains, strict=True) if domain.is_real_range}
    match node:
        case ast.Compare(left, [ast.Eq() | ast.In()], [right]):
            return _varies_smoothly(left, reals) or _varies_smoothly(right, reals)
    return False


def _varies_smoothly(node: ast.expr, reals: set[str]) -> bool:
    """`floor(x)` and `max(x, 0)` do not: each keeps one value over a whole stretch."""
    match node:
        case ast.Name():
            return name_of(node) in reals
        case ast.BinOp(left, operator, right) if not isinstance(operator, ast.FloorDiv):
            return _varies_smoothly(left, reals) or _varies_smoothly(right, reals)
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _varies_smoothly(operand, reals)
        case ast.Call(ast.Name("abs" | "sqrt" | "log2" | "sum"), parts) | ast.List(parts):
            return any(_varies_smoothly(part, reals) for part in parts)
    return False
