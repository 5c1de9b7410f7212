"""Conditions on a trial's results, and how far a trial is from meeting them."""

import ast
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.parameters import is_number
from tunewright_kernels.expressions import Expression, ExpressionError, parse

# For `x < 2` at x = 2, which is a miss by no distance.
_NARROWEST_MISS = 1e-12
_UNGRADED_MISS = 1.0
_GRADED = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq)


def read_requirements(spec: Any) -> tuple[str, ...]:
    texts = [spec] if isinstance(spec, str) else spec or []
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"should look like [latency_ms <= 2], not {spec!r}", "require")
    for text in texts:
        try:
            expression = parse(text)
        except ExpressionError as error:
            raise InputError(str(error), "require") from None
        if not expression.names:
            raise InputError(f"`{text}` names no metric; write it as in latency_ms <= 2", "require")
        if isinstance(expression.tree, ast.BinOp | ast.List | ast.Tuple):
            raise InputError(f"`{text}` compares nothing; write it as in latency_ms <= 2", "require")
    return tuple(dict.fromkeys(texts))


def distance(text: str, values: Mapping[str, Any]) -> float:
    """0 if the condition holds. A missed comparison counts by its gap, as a fraction of its bound."""
    try:
        if parse(text)(values):
            return 0.0
        tree, parts = parse(text).tree, _parts(text)
        if isinstance(tree, ast.BoolOp):
            gaps = [distance(part.text, values) for part in parts]
            return sum(gaps) if isinstance(tree.op, ast.And) else min(gaps)
        if isinstance(tree, ast.Compare) and len(tree.ops) > 1:
            return sum(distance(link.text, values) for link in parts)
        if isinstance(tree, ast.Compare) and isinstance(tree.ops[0], _GRADED):
            left, right = (part(values) for part in parts)
            if is_number(left) and is_number(right):
                bound = right if not parts[1].names else left if not parts[0].names else 1
                return max(abs(left - right) / (abs(bound) or 1), _NARROWEST_MISS)
    except (ExpressionError, OverflowError):
        return math.inf
    return _UNGRADED_MISS


@functools.lru_cache(maxsize=1024)
def _parts(text: str) -> list[Expression]:
    """The operands of `and` and `or`, the links of a chain of comparisons, or the sides of one."""
    tree = parse(text).tree
    nodes = tree.values if isinstance(tree, ast.BoolOp) else []
    if isinstance(tree, ast.Compare):
        nodes = [tree.left, *tree.comparators]
        if len(tree.ops) > 1:
            links = zip(itertools.pairwise(nodes), tree.ops, strict=True)
            nodes = [ast.Compare(left, [operator], [right]) for (left, right), operator in links]
    return [parse(ast.unparse(node)) for node in nodes]
