"""Puts the model, the priors and the offspring together to name a next point."""

from collections.abc import Sequence, Set
from itertools import compress, zip_longest
from random import Random

import numpy as np

from tunewright.core.sampling import Sampler
from tunewright.core.score import Prior
from tunewright.core.space import ABSENT, Point, Space
from tunewright.strategies.guided import gaussian_process as surrogate
from tunewright.strategies.guided.candidates import Breeder
from tunewright.strategies.guided.features import Features, Genes
from tunewright.strategies.guided.training_set import Memory
from tunewright.strategies.guided.transfer import advisers
from tunewright.strategies.ranking import Result

_MAX_RUNNING = 64
# Valid points from all over the space. Under tight constraints, blind candidates never get that far.
_SCOUTS_PER_RESULT, _MAX_SCOUTS, _SCOUTS_PER_BROOD = 4, 600, 100
_CREDIBLE_CORRELATION = 0.2
# The best point's region reaches as far as this share of the results.
_REGION_SHARE = 0.3


class Guide:
    def __init__(
        self, space: Space, seen: Set[Point], memory: Memory, priors: Sequence[Prior], seed: int
    ) -> None:
        self._seen, self._memory = seen, memory
        self._features, self._breeder, self._sampler = Features(space), Breeder(space), Sampler(space)
        self._advisers = advisers(space, priors)
        self._learnt: tuple[list[Result], surrogate.Relevance] | None = None
        self._scouts: list[Point | None] = []
        self._scout_rng = Random(f"scouts:{seed}")

    def most_promising(
        self, running: Sequence[Point], rng: np.random.Generator, *, slack: float, elsewhere: bool
    ) -> Point | None:
        """`elsewhere` ignores the region of the best point. None if no offspring is new and valid."""
        with surrogate.one_thread():
            relevance, results = self._relevance(), self._memory.results
            emphasis = rng.dirichlet(np.full(self._memory.objectives, 0.7))
            known, merit = self._genes(results), self._merits(results, emphasis)
            if elsewhere:
                best = known[[merit.argmax()]]
                reach = np.quantile(apart := self._distances(known, best), _REGION_SHARE)
                results = list(compress(results, apart >= reach))
                known, merit = self._genes(results), self._merits(results, emphasis)
            guests = np.vstack([self._some_scouts(rng), *(adviser.favourites for adviser in self._advisers)])
            brood = self._breeder.brood(known[np.argsort(-merit, kind="stable")], guests, rng)
            if not len(brood):
                return None
            pending = self._inputs(self._breeder.genes(running[-_MAX_RUNNING:]))
            promise = surrogate.expected_improvement(
                relevance, self._inputs(known), merit, pending, self._inputs(brood), slack
            )
            if elsewhere:
                promise[self._distances(brood, best) < reach] = -1
        return self._first_new(brood[np.argsort(-promise, kind="stable")])

    def next_summit(self, rng: np.random.Generator) -> Point | None:
        """The best point of a prior's next good region, with the priors taking turns."""
        visited = self._breeder.genes(self._seen)
        turns = zip_longest(*(adviser.summits for adviser in self._advisers))
        for summit in (summit for turn in turns for summit in turn if summit is not None):
            if ((visited == summit) | (summit == ABSENT)).all(axis=1).any():
                continue
            # Several tries, as the values that the prior leaves open may break a constraint.
            if point := self._first_new(self._breeder.completed(np.tile(summit, (5, 1)), rng)):
                return point
        return None

    def trusts_priors(self) -> bool:
        """Whether the results so far go along with what any of them expected."""
        results = self._memory.results
        merit = self._merits(results, np.ones(self._memory.objectives))
        opinions = self._opinions(self._genes(results)).T
        return any(np.mean(each * merit) > _CREDIBLE_CORRELATION * each.std() + 1e-9 for each in opinions)

    def _relevance(self) -> surrogate.Relevance:
        lesson = self._memory.lesson
        if self._learnt is None or self._learnt[0] is not lesson:
            merit = self._merits(lesson, np.ones(self._memory.objectives))
            inputs, features = self._inputs(self._genes(lesson)), self._features
            self._learnt = lesson, surrogate.learn_relevance(inputs, merit, features.groups, features.weights)
        return self._learnt[1]

    def _first_new(self, candidates: Genes) -> Point | None:
        points = map(self._breeder.point, candidates)
        return next((point for point in points if point and point not in self._seen), None)

    def _some_scouts(self, rng: np.random.Generator) -> Genes:
        while len(self._scouts) < min(_SCOUTS_PER_RESULT * self._memory.told, _MAX_SCOUTS):
            self._scouts.append(self._sampler.draw(self._scout_rng))
        chosen = rng.permutation(len(self._scouts))[:_SCOUTS_PER_BROOD]
        return self._breeder.genes(filter(None, (self._scouts[index] for index in chosen)))

    def _distances(self, genes: Genes, centre: Genes) -> np.ndarray:
        return (self._features.of(genes) - self._features.of(centre)) ** 2 @ self._relevance().column_weights

    def _inputs(self, genes: Genes) -> surrogate.Inputs:
        return surrogate.Inputs(self._features.of(genes), self._opinions(genes))

    def _opinions(self, genes: Genes) -> np.ndarray:
        opinions = np.array([adviser.opinion(genes) for adviser in self._advisers])
        return opinions.reshape(len(self._advisers), len(genes)).T

    def _genes(self, results: Sequence[Result]) -> Genes:
        return self._breeder.genes(result.point for result in results)

    @staticmethod
    def _merits(results: Sequence[Result], emphasis: np.ndarray) -> np.ndarray:
        return surrogate.standardised_merits([result.score for result in results], emphasis)
