"""A genetic search in which a model of the results so far chooses among the offspring."""

import math
from collections.abc import Sequence, Set
from functools import cached_property
from itertools import takewhile
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from tunewright.core.options import SearchOptions
from tunewright.core.score import Prior, Score
from tunewright.core.space import ABSENT, Point, Space
from tunewright.strategies.base import Strategy
from tunewright.strategies.features import Features, Genes, powers_of_two
from tunewright.strategies.offspring import Breeder
from tunewright.strategies.ranking import Result, best_first

if TYPE_CHECKING:
    from tunewright.strategies.surrogate import Inputs, Relevance
    from tunewright.strategies.transfer import Adviser

_OPENING_TRIALS = 10
_OPENING_DRAWS = 12
# Each size that is a power of two makes an opening trial e to this power times as likely.
_ROUNDNESS_BIAS = 2.0
# The model's cost grows with the cube of what it remembers, so it keeps the best and a sample of the rest.
_MEMORY, _KEPT_BEST, _KEPT_OTHERS = 240, 90, 70
_MAX_RUNNING = 64
# Real numbers can always be refined, so every other trial aims this much below the best, and stays near it.
_REFINING_SLACK = 1.0
_RELEARNING_GROWTH, _MAX_RELEARNING_GAP = 1.2, 100
# Valid points from all over the space. Under tight constraints, blind candidates never get that far.
_SCOUTS_PER_RESULT, _MAX_SCOUTS, _SCOUTS_PER_BROOD = 4, 600, 100


class Guided(Strategy):
    borrowed_per_prior = 1

    def __init__(
        self, space: Space, seen: Set[Point], options: SearchOptions, priors: Sequence[Prior] = ()
    ) -> None:
        super().__init__(space, seen, options, priors)
        self._features, self._breeder = Features(space), Breeder(space)
        self._round_values = [powers_of_two(domain) for domain in space.domains]
        self._results: list[Result] = []
        self._running: dict[Point, None] = {}
        self._told = self._objectives = self._relearn_at = 0
        # Relevance is learnt from the results at set counts, so that a resumed search learns the same.
        self._lesson: list[Result] = []
        self._relevance: Relevance | None = None
        self._scouts: list[Point | None] = []
        self._scout_rng = Random(f"scouts:{options.seed}")

    def tell(self, point: Point, cost: float | Score | None) -> None:
        self._running.pop(point, None)
        score = None if cost is None else Score.of(cost)
        self._objectives = len(score.costs) if score else self._objectives
        self._results.append(Result(point, score))
        self._told += 1
        if len(self._results) > _MEMORY:
            ranked = best_first(self._results)
            others = np.linspace(_KEPT_BEST, _MEMORY, _KEPT_OTHERS).astype(int)
            self._results = ranked[:_KEPT_BEST] + [ranked[index] for index in others]
        if self._told >= self._relearn_at:
            self._relearn_at = min(
                math.ceil(self._told * _RELEARNING_GROWTH), self._told + _MAX_RELEARNING_GAP
            )
            self._lesson, self._relevance = list(self._results), None

    def ask(self, rng: Random) -> Point | None:
        generator = np.random.default_rng(rng.getrandbits(64))
        point = None
        if len(self.seen) >= _OPENING_TRIALS and len({result.score for result in self._results}) > 1:
            point = self._first_new(self._ranked_brood(generator))
        elif self.priors:
            point = self._advised(generator)
        point = point or self._opening(rng)
        if point is not None:
            self._running[point] = None
        return point

    def _opening(self, rng: Random) -> Point | None:
        """At random, with a liking for powers of two, which hardware shares."""
        draws = _OPENING_DRAWS if any(self._round_values) else 1
        points = list(takewhile(bool, (self.sampler.draw(rng, self.seen) for _ in range(draws))))
        if not points:
            return None
        roundness = [
            sum(
                flags[index]
                for flags, index in zip(self._round_values, point, strict=True)
                if flags and index != ABSENT
            )
            for point in points
            if point
        ]
        return rng.choices(points, [math.exp(_ROUNDNESS_BIAS * count) for count in roundness])[0]

    def _advised(self, rng: np.random.Generator) -> Point | None:
        """Two openings in three are a prior's favourite. The third shows how good the others are."""
        rounds, turn = divmod(len(self.seen), 3)
        if not self._advisers or turn == 2:
            return None
        favourites = self._advisers[(2 * rounds + turn) % len(self._advisers)].favourites
        # Several tries at each, as the values that the prior leaves open may break a constraint.
        return self._first_new(self._breeder.completed(np.repeat(favourites, 5, axis=0), rng))

    def _ranked_brood(self, rng: np.random.Generator) -> Genes:
        # scikit-learn takes a second to import, which a short search is spared.
        from tunewright.strategies import surrogate

        genes, features = self._breeder.genes, self._features
        with surrogate.one_thread():
            if self._relevance is None:
                self._relevance = surrogate.learn_relevance(
                    self._inputs(genes(result.point for result in self._lesson)),
                    surrogate.standardised_merits(
                        [each.score for each in self._lesson], np.ones(self._objectives)
                    ),
                    features.groups,
                    features.weights,
                )
            emphasis = rng.dirichlet(np.full(self._objectives, 0.7))
            merit = surrogate.standardised_merits([result.score for result in self._results], emphasis)
            known = genes(result.point for result in self._results)
            guests = np.vstack([self._some_scouts(rng), *(adviser.favourites for adviser in self._advisers)])
            brood = self._breeder.brood(known[np.argsort(-merit, kind="stable")], guests, rng)
            running = genes([point for point in self._running if point in self.seen][-_MAX_RUNNING:])
            slack = _REFINING_SLACK if self.space.continuous and len(self.seen) % 2 else 0
            promise = surrogate.expected_improvement(
                self._relevance, self._inputs(known), merit, self._inputs(running), self._inputs(brood), slack
            )
        return brood[np.argsort(-promise, kind="stable")]

    def _first_new(self, candidates: Genes) -> Point | None:
        points = map(self._breeder.point, candidates)
        return next((point for point in points if point and point not in self.seen), None)

    def _inputs(self, genes: Genes) -> "Inputs":
        from tunewright.strategies.surrogate import Inputs

        opinions = np.array([adviser.opinion(genes) for adviser in self._advisers])
        return Inputs(self._features.of(genes), opinions.reshape(len(self._advisers), len(genes)).T)

    def _some_scouts(self, rng: np.random.Generator) -> Genes:
        while len(self._scouts) < min(_SCOUTS_PER_RESULT * self._told, _MAX_SCOUTS):
            self._scouts.append(self.sampler.draw(self._scout_rng))
        chosen = rng.permutation(len(self._scouts))[:_SCOUTS_PER_BROOD]
        return self._breeder.genes(filter(None, (self._scouts[index] for index in chosen)))

    @cached_property
    def _advisers(self) -> "list[Adviser]":
        if not self.priors:
            return []
        from tunewright.strategies.transfer import advisers

        return advisers(self.space, self.priors)
