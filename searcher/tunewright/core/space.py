"""The parameters of a search and the rules between them. It is never listed unless asked to be."""

import ast
import graphlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.nesting import inner_values
from tunewright.core.parameters import Domain, LogSteps, parse_domain
from tunewright.core.trial import Params
from tunewright_kernels.expressions import Expression, ExpressionError, MissingName

# An index into each parameter's domain, or ABSENT where its `when` is false.
Point = tuple[int, ...]
ABSENT = -1
MAX_PARAMETERS = 200
MAX_CONSTRAINTS = 1_000
_REMEMBERED_VERDICTS = 50_000


class Rule:
    """A constraint or a `when`, evaluated on points."""

    def __init__(self, expression: Expression, key: str, space: "Space", *, if_absent: bool) -> None:
        self.text = expression.text
        self.positions = [position for position, name in enumerate(space.names) if name in expression.names]
        self.expression, self.key, self._space, self._if_absent = expression, key, space, if_absent
        self._verdicts: dict[Point, bool] = {}

    def holds(self, point: Sequence[int]) -> bool:
        indices = tuple([point[position] for position in self.positions])
        verdict = self._verdicts.get(indices)
        if verdict is None:
            verdict = self._evaluate(indices)
            if len(self._verdicts) < _REMEMBERED_VERDICTS:
                self._verdicts[indices] = verdict
        return verdict

    def _evaluate(self, indices: Point) -> bool:
        space = self._space
        values = space.constants | {
            space.names[position]: space.domains[position].value(index)
            for position, index in zip(self.positions, indices, strict=True)
            if index != ABSENT
        }
        try:
            return bool(self.expression(values))
        except MissingName:
            return self._if_absent
        except ExpressionError as error:
            raise InputError(f"{error}; guard against that case with `or`", self.key) from None


@dataclass(frozen=True)
class _Entry:
    domain: Domain
    when: Expression | None


class Space:
    # The valid points, where they come from a list and not from rules.
    rows: Sequence[Point] | None = None

    def __init__(
        self,
        parameters: Mapping[str, Any],
        constraints: Sequence[str] = (),
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        if not 0 < len(parameters) <= MAX_PARAMETERS:
            raise InputError(
                f"needs 1 to {MAX_PARAMETERS} parameters, such as `x: [1, 2]`, and has {len(parameters)}",
                "space",
            )
        if len(constraints) > MAX_CONSTRAINTS:
            raise InputError(f"may have {MAX_CONSTRAINTS:,} entries, not {len(constraints):,}", "constraints")
        given = {**inner_values(constants or {}, "."), **(constants or {})}
        self.constants = {name: value for name, value in given.items() if name not in parameters}
        known = [*parameters, *self.constants]
        entries = {name: _parse_entry(name, spec, known) for name, spec in parameters.items()}
        self.names = _conditions_first(entries)
        self.domains = [entries[name].domain for name in self.names]
        # The domains whose indices are not equally likely, by position.
        self.log_steps = {at: each for at, each in enumerate(self.domains) if isinstance(each, LogSteps)}
        self.conditions = [
            Rule(when, f"space.{name}.when", self, if_absent=False) if (when := entries[name].when) else None
            for name in self.names
        ]
        self.constraints = [
            Rule(parse_expression(text, "constraints", known), "constraints", self, if_absent=True)
            for text in constraints
        ]
        # Each constraint is checked as soon as its last parameter is chosen, which prunes whole branches.
        self._checked_at: list[list[Rule]] = [[] for _ in self.names]
        for rule in self.constraints:
            self._checked_at[max(rule.positions, default=0)].append(rule)

    @property
    def continuous(self) -> bool:
        return any(domain.continuous for domain in self.domains)

    @property
    def combinations(self) -> int:
        return math.prod(domain.count for domain in self.domains)

    def is_active(self, position: int, point: Sequence[int]) -> bool:
        condition = self.conditions[position]
        return condition is None or condition.holds(point)

    def indices_at(self, position: int, point: Sequence[int]) -> Sequence[int]:
        """What `position` may hold after the earlier positions of `point`, constraints aside."""
        return range(self.domains[position].count) if self.is_active(position, point) else (ABSENT,)

    def broken_at(self, position: int, point: Sequence[int]) -> Rule | None:
        """The first violated constraint among those that `position` completes."""
        failure = None
        for rule in self._checked_at[position]:
            try:
                if not rule.holds(point):
                    return rule
            except InputError as error:
                # Another constraint may rule the case out, as `n > 0` does for `m % n == 0`.
                failure = failure or error
        if failure:
            raise failure
        return None

    def settle(self, indices: Iterable[int]) -> Point | None:
        """The point with these indices, less its inactive parameters; None if it breaks a constraint."""
        point: list[int] = []
        for position, index in enumerate(indices):
            point.append(index if self.is_active(position, point) else ABSENT)
            if self._checked_at[position] and self.broken_at(position, point):
                return None
        return tuple(point)

    def decode(self, point: Point) -> Params:
        return {
            name: domain.value(index)
            for name, domain, index in zip(self.names, self.domains, point, strict=True)
            if index != ABSENT
        }

    def encode(self, params: Params) -> Point:
        """Raises an InputError that says why `params` is not in the space."""
        for name in params:
            if name not in self.names:
                raise InputError(f"`{name}` is not a parameter; {suggest(name, self.names)}")
        point: list[int] = []
        for position, (name, domain) in enumerate(zip(self.names, self.domains, strict=True)):
            if not self.is_active(position, point):
                point.append(ABSENT)
            elif name not in params:
                raise InputError(f"`{name}` is missing; give it a value")
            elif (index := domain.index(params[name])) is None:
                raise InputError(f"{name}={params[name]!r} is outside the space; use one of its values")
            else:
                point.append(index)
            if rule := self.broken_at(position, point):
                raise InputError(f"breaks the constraint `{rule.text}`; choose other values")
        return tuple(point)

    def find(self, params: Params) -> Point | None:
        try:
            return self.encode(params)
        except InputError:
            return None

    def snap(self, params: Params) -> Params:
        """Valid `params` as a trial gets them: no inactive ones, and real numbers exactly as given."""
        exact = {name for name, domain in zip(self.names, self.domains, strict=True) if domain.continuous}
        decoded = self.decode(self.encode(params))
        return {name: float(params[name]) if name in exact else value for name, value in decoded.items()}

    def __iter__(self) -> Iterator[Point]:
        """Every valid point, lazily, the last parameter varying fastest."""
        return self._extend([])

    def _extend(self, point: list[int]) -> Iterator[Point]:
        position = len(point)
        if position == len(self.names):
            yield tuple(point)
            return
        for index in self.indices_at(position, point):
            longer = [*point, index]
            if not self.broken_at(position, longer):
                yield from self._extend(longer)


def parse_expression(text: Any, key: str, known: Sequence[str] | None) -> Expression:
    """`known` lists the names it may use; None allows any."""
    if not isinstance(text, str):
        raise InputError(f"should be an expression such as `a * b <= 64`, not {text!r}", key)
    try:
        expression = Expression(text, known or ())
    except ExpressionError as error:
        cut = text.count("(") + text.count("[") > text.count(")") + text.count("]")
        hint = ", and in quotes if it holds a comma, where YAML splits it" if cut else ""
        raise InputError(f"{error}{hint}", key) from None
    if _is_split_by_a_comma(expression.tree):
        raise InputError(
            f"a comma splits `{text}` in two; write decimals with a point, and join conditions with `and`",
            key,
        )
    if known is not None and (unknown := sorted(expression.names.difference(known))):
        for name in known:
            if unknown[0] in name and name in text and not re.fullmatch(r"[\w./]+", name):
                raise InputError(f"put the name {name} in backquotes, as in `{name}`, in: {text}", key)
        name = expression.as_written(unknown[0]) if any("/" in each for each in known) else unknown[0]
        raise InputError(
            f"`{text}` uses the unknown name `{name}` (text needs quotes); {suggest(name, known)}",
            key,
        )
    return expression


def _is_split_by_a_comma(node: ast.expr) -> bool:
    """Python reads `x < 0,5` as a pair, which is always true."""
    match node:
        case ast.BoolOp(values=operands):
            return any(map(_is_split_by_a_comma, operands))
        case ast.UnaryOp(ast.Not(), operand):
            return isinstance(operand, ast.Tuple)
    return isinstance(node, ast.Tuple)


def _parse_entry(name: str, spec: Any, known: Sequence[str]) -> _Entry:
    try:
        domain = parse_domain(spec)
    except InputError as error:
        raise InputError(error.message, f"space.{name}") from None
    if isinstance(spec, Mapping) and "when" in spec:
        return _Entry(domain, parse_expression(spec["when"], f"space.{name}.when", known))
    return _Entry(domain, None)


def _conditions_first(entries: Mapping[str, _Entry]) -> list[str]:
    """The declared order, except that a parameter follows those its `when` reads."""
    needs = {
        name: [other for other in entries if entry.when and other in entry.when.names]
        for name, entry in entries.items()
    }
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise InputError(
            f"the conditions depend on each other ({' -> '.join(cycle)}); remove one `when`",
            f"space.{cycle[0]}.when",
        ) from None
    order: list[str] = []
    while len(order) < len(needs):
        order.append(next(name for name in needs if name not in order and set(needs[name]) <= set(order)))
    return order
