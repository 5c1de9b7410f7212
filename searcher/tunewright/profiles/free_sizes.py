"""Tells the sizes that can be chosen from those that a user's kernel works out from them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.trial import Problem
from tunewright.profiles.size_rules import Sizes
from tunewright_kernels.expressions import parse, satisfies


class FreeSizes:
    def __init__(self, tuned: Sequence[Problem], kernel: Mapping[str, Any] | None) -> None:
        """`kernel` is the source as a run records it."""
        self._like = tuned[0]
        self._formulas: Mapping[str, str] = {
            name: text
            for name, text in (kernel or {}).get("derived_sizes", {}).items()
            # `shapes` may override it.
            if all(satisfies([f"{name} == ({text})"], problem.sizes) for problem in tuned)
        }
        self.names = [name for name in self._like.sizes if name not in self._formulas]

    def of(self, sizes: Sizes) -> dict[str, int]:
        return {name: sizes[name] for name in self.names}

    def problem(self, free: Sizes) -> Problem:
        """Raises InputError or ExpressionError if the other sizes do not follow."""
        sizes = dict(free)
        for name, text in self._formulas.items():
            if (size := parse(text)(sizes)) < 1 or size != int(size):
                raise InputError("is no whole number from 1", name)
            sizes[name] = int(size)
        ordered = {name: sizes[name] for name in self._like.sizes}
        return Problem(self._like.operation, self._like.dtype, ordered)
