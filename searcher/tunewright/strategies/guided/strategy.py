"""Bayesian optimisation: a Gaussian process of the results so far chooses among bred candidates."""

import math
from collections.abc import Sequence, Set
from functools import cached_property
from itertools import takewhile
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.score import Prior, Score
from tunewright.core.space import ABSENT, Point, Space
from tunewright.strategies.base import Strategy
from tunewright.strategies.guided.features import powers_of_two
from tunewright.strategies.guided.landscape import landscape_of
from tunewright.strategies.guided.training_set import Memory

if TYPE_CHECKING:
    from tunewright.strategies.guided.acquisition import Guide
    from tunewright.strategies.options import SearchOptions

_OPENING_DRAWS = 12
# Each size that is a power of two makes an opening trial e to this power times as likely.
_ROUNDNESS_BIAS = 2.0
# Priors choose the opening, but for one in so many trials, which shows whether they know better than chance.
_ADVISED_TRIALS, _CHANCE_EVERY = 8, 5
# They go on up to here while no result is in.
_MAX_ADVISED = 30
# For every so many running trials, one more is chosen from the same fit. A result that comes in meanwhile
# is then overlooked for a while, which is little beside all those that are still out.
_RUNNING_PER_CHOICE, _MAX_CHOICES = 5, 64


class Guided(Strategy):
    borrowed_per_prior = 1

    def __init__(
        self, space: Space, seen: Set[Point], options: "SearchOptions", priors: Sequence[Prior] = ()
    ) -> None:
        super().__init__(space, seen, options, priors)
        self._memory = Memory()
        self._running: dict[Point, None] = {}
        self._landscape = landscape_of(space)
        self._shortlist: list[Point] = []
        self._round_values = [powers_of_two(domain) for domain in space.domains]

    def tell(self, point: Point, cost: float | Score | None) -> None:
        self._running.pop(point, None)
        score = None if cost is None else Score.of(cost)
        self._memory.add(point, score and (score.forecast or score))

    def ask(self, rng: Random) -> Point | None:
        point = self._informed_choice(np.random.default_rng(rng.getrandbits(64))) or self._opening(rng)
        if point is not None:
            self._running[point] = None
        return point

    def _informed_choice(self, rng: np.random.Generator) -> Point | None:
        count = len(self.seen)
        is_advised = bool(self.priors) and self._guide.is_advised
        opening = _ADVISED_TRIALS if is_advised else self._landscape.opening_trials
        if count < opening or not self._memory.has_differences():
            priors_choose = is_advised and count < _MAX_ADVISED and count % _CHANCE_EVERY
            return self._guide.next_summit(rng) if priors_choose else None
        running = [point for point in self._running if point in self.seen]
        choices = min(max(len(running) // _RUNNING_PER_CHOICE, 1), _MAX_CHOICES)
        self._shortlist = [point for point in self._shortlist if point not in self.seen][: choices - 1]
        if not self._shortlist:
            # With several objectives, the best in one is not what the search is after.
            stalled = (
                self._memory.objectives == 1 and self._memory.without_gain >= self._landscape.stalled_trials
            )
            elsewhere = stalled and count // choices % 2 == 1
            self._shortlist = self._guide.most_promising(choices, running, rng, elsewhere=elsewhere)
        return self._shortlist.pop(0) if self._shortlist else None

    def _opening(self, rng: Random) -> Point | None:
        """At random, with a liking for powers of two, which hardware shares."""
        if self._landscape.smooth and not self.seen and (centre := self._centre(rng)):
            return centre
        draws = _OPENING_DRAWS if any(self._round_values) and not self._landscape.smooth else 1
        points = list(
            filter(None, takewhile(bool, (self.sampler.draw(rng, self.seen) for _ in range(draws))))
        )
        if not points:
            return None
        roundness = [self._roundness(point) for point in points]
        return rng.choices(points, [math.exp(_ROUNDNESS_BIAS * count) for count in roundness])[0]

    def _centre(self, rng: Random) -> Point | None:
        """People lay a range around what they expect to work."""
        indices = [each.count // 2 if each.ordered else each.draw(rng) for each in self.space.domains]
        for at, domain in self.space.log_steps.items():
            indices[at] = domain.index_at(0.5)
        try:
            return self.space.settle(indices)
        except InputError:
            # A constraint may divide by a difference that is 0 only here.
            return None

    def _roundness(self, point: Point) -> int:
        pairs = zip(self._round_values, point, strict=True)
        return sum(flags[index] for flags, index in pairs if flags and index != ABSENT)

    @cached_property
    def _guide(self) -> "Guide":
        # SciPy takes a second to import, which a short search is spared.
        from tunewright.strategies.guided.acquisition import Guide

        return Guide(self.space, self._landscape, self.seen, self._memory, self.priors, self.options.seed)
