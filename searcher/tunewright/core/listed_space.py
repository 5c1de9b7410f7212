"""A space whose valid points are the rows of a list, such as the configurations of a recorded table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.space import ABSENT, Point, Space
from tunewright.core.trial import Params

_SHOWN_VALUES = 12


class ListedSpace(Space):
    rows: Sequence[Point]

    def __init__(
        self,
        choices: Mapping[str, list[Any]],
        rows: Iterable[Point],
        constraints: Sequence[str] = (),
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        """Each row has an index into every list of `choices`, or ABSENT."""
        super().__init__(choices, constraints, constants)
        # Sorted, because a file's own order may give the results away.
        self.rows = sorted(filter(self._obeys_constraints, rows) if constraints else rows)
        if not self.rows:
            rules = " together with ".join(f"`{text}`" for text in constraints)
            raise InputError(f"{rules} removes every recorded configuration; loosen it", "constraints")
        self._listed = frozenset(self.rows)
        gaps = {tuple([index == ABSENT for index in row]) for row in self.rows if ABSENT in row}
        self._gaps = sorted(gaps, key=lambda gap: (sum(gap), gap))

    def _obeys_constraints(self, point: Point) -> bool:
        return not any(rules and self.broken_at(at, point) for at, rules in enumerate(self._checked_at))

    def narrowed(
        self, entries: Mapping[str, Any], constraints: Sequence[str], constants: Mapping[str, Any]
    ) -> "ListedSpace":
        """The rows that a search file's `space` and `constraints` allow."""
        if not entries and not constraints:
            return self
        choices = {name: list(own.examples()) for name, own in zip(self.names, self.domains, strict=True)}
        rows = self.rows
        for name, spec in entries.items():
            kept = self._allowed_indices(name, spec)
            choices[name] = [choices[name][index] for index in kept]
            at = self.names.index(name)
            moved = {ABSENT: ABSENT} | {old: new for new, old in enumerate(kept)}
            rows = [(*row[:at], moved[row[at]], *row[at + 1 :]) for row in rows if row[at] in moved]
        if not rows:
            raise InputError("no recorded configuration has these values together; allow more", "space")
        return ListedSpace(choices, rows, constraints, constants)

    def _allowed_indices(self, name: str, spec: Any) -> list[int]:
        key = f"space.{name}"
        if name not in self.names:
            raise InputError(f"is not a recorded parameter; {suggest(name, self.names)}", key)
        if isinstance(spec, Mapping) and "when" in spec:
            raise InputError("the recorded rows say when it applies; use `constraints`", f"{key}.when")
        wanted = Space({name: spec}).domains[0]
        values = self.domains[self.names.index(name)].examples()
        kept = [index for index, value in enumerate(values) if wanted.index(value) is not None]
        if not kept:
            shown = ", ".join(map(repr, values[:_SHOWN_VALUES])) + ", ..." * (len(values) > _SHOWN_VALUES)
            raise InputError(f"has none of the recorded values; use some of: {shown}", key)
        return kept

    def settle(self, indices: Iterable[int]) -> Point | None:
        point = tuple(indices)
        if point in self._listed:
            return point
        for gap in self._gaps:
            partial = tuple([ABSENT if absent else index for index, absent in zip(point, gap, strict=True)])
            if partial in self._listed:
                return partial
        return None

    def encode(self, params: Params) -> Point:
        indices = dict.fromkeys(self.names, ABSENT)
        for name, value in params.items():
            if name not in indices:
                raise InputError(f"`{name}` is not a parameter; {suggest(name, self.names)}")
            if (index := self.domains[self.names.index(name)].index(value)) is None:
                raise InputError(f"{name}={value!r} is outside the space; use one of its values")
            indices[name] = index
        if (point := self.settle(indices.values())) is not None:
            return point
        for name in self.names:
            if name not in params:
                raise InputError(f"`{name}` is missing; give it a value")
        raise InputError("is not among the recorded configurations that are allowed; choose one that is")

    def __iter__(self) -> Iterator[Point]:
        return iter(self.rows)
