"""Draws valid points from a space without listing it."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from random import Random

from tunewright.core.space import Point, Space

_BLIND_DRAWS = 1_000
_REPEATS_BEFORE_BACKTRACKING = 20
# Short descents escape a bad early choice; the long last one can prove that nothing is left.
_DESCENT_STEPS = (*[300] * 30, *[5_000] * 10, 400_000)


class Sampler:
    def __init__(self, space: Space) -> None:
        self._space = space
        self.rejections: Counter[str] = Counter()
        # Whether the last None came from running out of steps, with points perhaps left.
        self.gave_up = False

    def draw(self, rng: Random, seen: Container[Point] = ()) -> Point | None:
        """A valid point outside `seen`: uniform while those are common, by backtracking when rare."""
        if self._space.rows is not None:
            return _draw_row(self._space.rows, rng, seen)
        repeats = 0
        for _ in range(_BLIND_DRAWS):
            point = self._space.settle(rng.randrange(domain.count) for domain in self._space.domains)
            if point is not None:
                if point not in seen:
                    return point
                if (repeats := repeats + 1) == _REPEATS_BEFORE_BACKTRACKING:
                    break
        for steps in _DESCENT_STEPS:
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
        for index in _shuffled(self._space.indices_at(position, point), rng):
            longer = [*point, index]
            if rule := self._space.broken_at(position, longer):
                self.rejections[rule.text] += 1
                self._steps_left -= 1
            elif found := self._descend(longer, rng, seen):
                return found
            if self._steps_left <= 0:
                break
        return None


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
