"""The strategies that learn nothing."""

from collections.abc import Iterator
from functools import cached_property
from random import Random

from tunewright.core.space import Point
from tunewright.strategies.base import Strategy


class Grid(Strategy):
    exhaustive, learns = True, False

    @cached_property
    def _remaining(self) -> Iterator[Point]:
        return (point for point in self.space if point not in self.seen)

    def ask(self, rng: Random) -> Point | None:
        return next(self._remaining, None)


class RandomSearch(Strategy):
    learns = False

    def ask(self, rng: Random) -> Point | None:
        return self.sampler.draw(rng, self.seen)
