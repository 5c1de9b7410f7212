"""Bayesian optimisation: a Gaussian process of the results so far chooses among bred candidates."""

import math
from collections.abc import Sequence, Set
from functools import cached_property
from itertools import takewhile
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from tunewright.core.score import Prior, Score
from tunewright.core.space import ABSENT, Point, Space
from tunewright.strategies.base import Strategy
from tunewright.strategies.guided.features import powers_of_two
from tunewright.strategies.guided.training_set import Memory

if TYPE_CHECKING:
    from tunewright.strategies.guided.acquisition import Guide
    from tunewright.strategies.options import SearchOptions

_OPENING_TRIALS = 10
_OPENING_DRAWS = 12
# Each size that is a power of two makes an opening trial e to this power times as likely.
_ROUNDNESS_BIAS = 2.0
# Priors that have proved credible choose every other trial up to this one.
_ADVISED_TRIALS = 30
# A prior draws the search into its own best region. After this many trials without gain, every
# other one looks elsewhere. Without a prior, the model's own doubt explores better than that.
_STALLED_TRIALS = 8
# Real numbers can always be refined, so every other trial aims this much below the best, and stays near it.
_REFINING_SLACK = 1.0


class Guided(Strategy):
    borrowed_per_prior = 1

    def __init__(
        self, space: Space, seen: Set[Point], options: "SearchOptions", priors: Sequence[Prior] = ()
    ) -> None:
        super().__init__(space, seen, options, priors)
        self._memory = Memory()
        self._running: dict[Point, None] = {}
        self._round_values = [powers_of_two(domain) for domain in space.domains]

    def tell(self, point: Point, cost: float | Score | None) -> None:
        self._running.pop(point, None)
        self._memory.add(point, None if cost is None else Score.of(cost))

    def ask(self, rng: Random) -> Point | None:
        point = self._informed_choice(np.random.default_rng(rng.getrandbits(64))) or self._opening(rng)
        if point is not None:
            self._running[point] = None
        return point

    def _informed_choice(self, rng: np.random.Generator) -> Point | None:
        count = len(self.seen)
        if count < _OPENING_TRIALS or not self._memory.has_differences():
            # Every other one is left to chance, which shows whether the priors know better.
            advised = self.priors and count < _ADVISED_TRIALS and count % 2 == 1
            return self._guide.next_summit(rng) if advised else None
        guide, odd = self._guide, count % 2 == 1
        trusted = bool(self.priors) and guide.trusts_priors()
        if trusted and not odd and count < _ADVISED_TRIALS and (summit := guide.next_summit(rng)):
            return summit
        return guide.most_promising(
            [point for point in self._running if point in self.seen],
            rng,
            slack=_REFINING_SLACK if self.space.continuous and not odd else 0,
            elsewhere=trusted and odd and self._memory.without_gain >= _STALLED_TRIALS,
        )

    def _opening(self, rng: Random) -> Point | None:
        """At random, with a liking for powers of two, which hardware shares."""
        draws = _OPENING_DRAWS if any(self._round_values) else 1
        points = list(
            filter(None, takewhile(bool, (self.sampler.draw(rng, self.seen) for _ in range(draws))))
        )
        if not points:
            return None
        roundness = [self._roundness(point) for point in points]
        return rng.choices(points, [math.exp(_ROUNDNESS_BIAS * count) for count in roundness])[0]

    def _roundness(self, point: Point) -> int:
        pairs = zip(self._round_values, point, strict=True)
        return sum(flags[index] for flags, index in pairs if flags and index != ABSENT)

    @cached_property
    def _guide(self) -> "Guide":
        # scikit-learn takes a second to import, which a short search is spared.
        from tunewright.strategies.guided.acquisition import Guide

        return Guide(self.space, self.seen, self._memory, self.priors, self.options.seed)
