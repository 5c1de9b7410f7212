"""Draws valid points from a space without listing it."""

import functools
import math
import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

from tunewright.core.equalities import REMEDY, has_equality_of_reals
from tunewright.core.errors import InputError
from tunewright.core.parameters import Choices
from tunewright.core.space import Point, Space

if TYPE_CHECKING:
    from tunewright.core.region import Region

_MAX_STEPS_PER_PARAMETER = 2_000_000
_TRIAL_DRAWS = 3_000
_TELLING_DRAWS = 50


def count(space: Space, seconds: float) -> int | None:
    """None if a parameter is continuous, or if counting would take longer than `seconds`.

    Partial points that agree on every parameter a later rule reads have the same completions,
    so they are counted together. That is what makes 10^12 combinations countable.
    """
    if space.rows is not None:
        return len(space.rows)
    if space.continuous:
        return None
    deadline = time.monotonic() + seconds
    last_read = _last_readers(space)
    prefixes: Counter[Point] = Counter({(): 1})
    for position, domain in enumerate(space.domains):
        is_read = last_read[position] >= position
        if is_read and len(prefixes) * domain.count > _MAX_STEPS_PER_PARAMETER:
            return None
        keep = [last_read[earlier] > position for earlier in range(position + 1)]
        longer: Counter[Point] = Counter()
        for prefix, ways in prefixes.items():
            indices = space.indices_at(position, prefix)
            if not is_read:
                ways *= indices[-1] - indices[0] + 1
                indices = indices[:1]
            for index in indices:
                if time.monotonic() > deadline:
                    return None
                point = (*prefix, index)
                if not space.broken_at(position, point):
                    longer[tuple([i if kept else 0 for i, kept in zip(point, keep, strict=True)])] += ways
        prefixes = longer
    return prefixes.total()


def _last_readers(space: Space) -> list[int]:
    """For each position, the last position at which a rule reads it, or -1."""
    readers = [(max(rule.positions, default=0), rule) for rule in space.constraints]
    readers += [(position, rule) for position, rule in enumerate(space.conditions) if rule]
    return [
        max((at for at, rule in readers if position in rule.positions), default=-1)
        for position in range(len(space.names))
    ]


def require_a_valid_point(space: Space) -> None:
    sampler = Sampler(space)
    if sampler.draw(Random(0)) is None:
        for rule in space.constraints:
            if rule.text in sampler.rejections and has_equality_of_reals(rule, space):
                raise InputError(
                    f"`{rule.text}` asks real numbers to be exactly equal, which no draw meets; {REMEDY}",
                    "constraints",
                )
        rules = " together with ".join(f"`{text}`" for text, _ in sampler.rejections.most_common(4))
        effect = "every configuration that was drawn" if sampler.gave_up else "every configuration"
        raise InputError(f"{rules} removes {effect}; loosen it or widen the space", "constraints")


def try_constraints(space: Space) -> int:
    """Finds one that fails on some values, as counting does, before a search runs into it.

    Returns a safe underestimate of the valid configurations, which is 0 where the draws tell too little.
    """
    rng = Random(0)
    valid = sum(
        space.settle(rng.randrange(domain.count) for domain in space.domains) is not None
        for _ in range(_TRIAL_DRAWS)
    )
    if valid < _TELLING_DRAWS or any(space.conditions) or space.rows is not None:
        return 0
    return space.combinations * valid // (2 * _TRIAL_DRAWS)


_BLIND_DRAWS = 1_000
_REPEATS_BEFORE_BACKTRACKING = 20
# A descent draws this often on a log scale, before it goes through the other numbers.
_SCALED_DRAWS = 100
# Short descents escape a bad early choice; the long last one can prove that nothing is left.
_SHORT_DESCENTS = (300,) * 30
_DESCENT_STEPS = (*_SHORT_DESCENTS, *[5_000] * 10, 400_000)


@functools.lru_cache(maxsize=16)
def narrow_region(space: Space) -> "Region | None":
    """The valid points, where they take up too little of some ranges for blind draws to find them."""
    read = [space.domains[position] for rule in space.constraints for position in rule.positions]
    has_decimals = any(isinstance(value, float) for domain in read for value in domain.examples())
    if space.rows is not None or not (has_decimals or any(not isinstance(each, Choices) for each in read)):
        return None
    # Whole numbers' rules are mostly about divisibility, which backtracking suits better.
    if not (has_decimals or space.continuous) and Sampler(space)._is_easy():
        return None
    from tunewright.core.region import Region  # and NumPy with it, which most searches can do without

    region = Region(space)
    return region if region.is_narrow else None


class Sampler:
    def __init__(self, space: Space) -> None:
        self._space = space
        self.rejections: Counter[str] = Counter()
        # Whether the last None came from running out of steps, with points perhaps left.
        self.gave_up = False

    def draw(self, rng: Random, seen: Container[Point] = ()) -> Point | None:
        """A valid point outside `seen`: by blind draws while those hit, else by walking or backtracking."""
        if self._space.rows is not None:
            return _draw_row(self._space.rows, rng, seen)
        region = narrow_region(self._space)
        if region and (point := region.draw(rng, seen)):
            return point
        repeats = 0
        for _ in range(_BLIND_DRAWS):
            point = self._space.settle(domain.draw(rng) for domain in self._space.domains)
            if point is not None:
                if point not in seen:
                    return point
                if (repeats := repeats + 1) == _REPEATS_BEFORE_BACKTRACKING:
                    break
        # No descent can exhaust a real range.
        is_hopeless = region and not region.is_found and self._space.continuous
        return self._backtrack(_SHORT_DESCENTS if is_hopeless else _DESCENT_STEPS, rng, seen)

    def _is_easy(self) -> bool:
        """Whether short descents keep finding a valid point, or show that there is none."""
        rng = Random(0)
        return all(self._backtrack(_SHORT_DESCENTS, rng, ()) or not self.gave_up for _ in range(3))

    def _backtrack(self, descents: Sequence[int], rng: Random, seen: Container[Point]) -> Point | None:
        for steps in descents:
            self._steps_left = steps
            point = self._descend([], rng, seen)
            self.gave_up = point is None and self._steps_left <= 0
            if not self.gave_up:
                return point
        return None

    def _descend(self, point: list[int], rng: Random, seen: Container[Point]) -> Point | None:
        position = len(point)
        if position == len(self._space.names):
            return None if tuple(point) in seen else tuple(point)
        for index in self._in_random_order(position, point, rng):
            longer = [*point, index]
            if rule := self._space.broken_at(position, longer):
                self.rejections[rule.text] += 1
                self._steps_left -= 1
            elif found := self._descend(longer, rng, seen):
                return found
            if self._steps_left <= 0:
                break
        return None

    def _in_random_order(self, position: int, point: list[int], rng: Random) -> Iterator[int]:
        drawn: set[int] = set()
        if (domain := self._space.log_steps.get(position)) and self._space.is_active(position, point):
            for _ in range(_SCALED_DRAWS):
                if (index := domain.draw(rng)) not in drawn:
                    drawn.add(index)
                    yield index
        indices = _shuffled(self._space.indices_at(position, point), rng)
        yield from (index for index in indices if index not in drawn) if drawn else indices


def _draw_row(rows: Sequence[Point], rng: Random, seen: Container[Point]) -> Point | None:
    for _ in range(_BLIND_DRAWS):
        if (point := rng.choice(rows)) not in seen:
            return point
    left = [point for point in rows if point not in seen]
    return rng.choice(left) if left else None


def _shuffled(indices: Sequence[int], rng: Random) -> Iterable[int]:
    """A random order that takes no memory: a random start, and a stride that visits each index once."""
    count = indices[-1] - indices[0] + 1
    start, stride = rng.randrange(count), rng.randint(1, count)
    while math.gcd(stride, count) != 1:
        stride += 1
    return (indices[(start + step * stride) % count] for step in range(count))
