"""Puts the model, the priors and the offspring together to name the next points."""

from collections.abc import Iterator, Sequence, Set
from itertools import compress, islice, zip_longest
from random import Random

import numpy as np

from tunewright.core.sampling import Sampler
from tunewright.core.score import Prior
from tunewright.core.space import ABSENT, Point, Space
from tunewright.strategies.guided import gaussian_process as surrogate
from tunewright.strategies.guided.candidates import Breeder
from tunewright.strategies.guided.features import Features, Genes
from tunewright.strategies.guided.landscape import Landscape
from tunewright.strategies.guided.merits import Merits, merits_of
from tunewright.strategies.guided.training_set import Memory
from tunewright.strategies.guided.transfer import advisers
from tunewright.strategies.ranking import Result

_MAX_RUNNING = 256
# Valid points from all over the space. Under tight constraints, blind candidates never get that far.
_SCOUTS_PER_RESULT, _MAX_SCOUTS, _SCOUTS_PER_BROOD = 4, 600, 100
_REFINED_PARENTS = 15
# Several points at once are chosen among this many times as many.
_RIVALS_PER_CHOICE = 8
# The best point's region reaches as far as this share of the results.
_REGION_SHARE = 0.3


class Guide:
    def __init__(
        self,
        space: Space,
        landscape: Landscape,
        seen: Set[Point],
        memory: Memory,
        priors: Sequence[Prior],
        seed: int,
    ) -> None:
        self._landscape, self._seen, self._memory = landscape, seen, memory
        self._features, self._breeder = Features(space, landscape), Breeder(space, landscape)
        self._sampler, self._advisers = Sampler(space), advisers(space, priors)
        self._learnt: tuple[list[Result], surrogate.Relevance] | None = None
        self._scouts: list[Point | None] = []
        self._scout_rng = Random(f"scouts:{seed}")

    @property
    def is_advised(self) -> bool:
        """Whether any prior has something to say about this space."""
        return bool(self._advisers)

    def most_promising(
        self, count: int, running: Sequence[Point], rng: np.random.Generator, *, elsewhere: bool
    ) -> list[Point]:
        """Fewer if the offspring run out. `elsewhere` ignores the region of the best point."""
        with surrogate.one_thread():
            relevance, results = self._relevance(), self._memory.results
            emphasis = rng.dirichlet(np.full(self._memory.objectives, 0.7))
            known, merits = self._genes(results), self._merits(results, emphasis)
            if elsewhere:
                best = known[[merits.values.argmax()]]
                reach = np.quantile(apart := self._distances(known, best), _REGION_SHARE)
                results = list(compress(results, apart >= reach))
                known, merits = self._genes(results), self._merits(results, emphasis)
            pending = self._inputs(self._breeder.genes(running[-_MAX_RUNNING:]))
            posterior = surrogate.Posterior(relevance, self._landscape, self._inputs(known), merits, pending)

            def promise_of(genes: Genes) -> np.ndarray:
                promise = posterior.promise(self._inputs(genes))
                return (
                    np.where(self._distances(genes, best) < reach, -np.inf, promise) if elsewhere else promise
                )

            guests = np.vstack([self._some_scouts(rng), *(adviser.favourites for adviser in self._advisers)])
            brood = self._breeder.brood(known[np.argsort(-merits.values, kind="stable")], guests, rng)
            if not len(brood):
                return []
            promise = promise_of(brood)
            for _ in range(self._landscape.refinements):
                parents = list(islice(self._new_points(brood, promise), _REFINED_PARENTS))
                if parents and len(more := self._breeder.refined(self._breeder.genes(parents), rng)):
                    brood, promise = np.vstack([brood, more]), np.concatenate([promise, promise_of(more)])
            ranked = self._new_points(brood, promise)
            if count == 1:
                return list(islice(ranked, 1))
            rivals = list(islice(ranked, count * _RIVALS_PER_CHOICE))
            turns = posterior.in_turn(self._inputs(self._breeder.genes(rivals)))
            return [rivals[index] for index in islice(turns, count)]

    def next_summit(self, rng: np.random.Generator) -> Point | None:
        """The best point of a prior's next good region, with the priors taking turns."""
        visited = self._breeder.genes(self._seen)
        turns = zip_longest(*(adviser.summits for adviser in self._advisers))
        for summit in (summit for turn in turns for summit in turn if summit is not None):
            if ((visited == summit) | (summit == ABSENT)).all(axis=1).any():
                continue
            # Several tries, as the values that the prior leaves open may break a constraint.
            tries = self._breeder.completed(np.tile(summit, (5, 1)), rng)
            if point := next(self._new_points(tries, np.zeros(len(tries))), None):
                return point
        return None

    def _relevance(self) -> surrogate.Relevance:
        lesson = self._memory.lesson
        if self._learnt is None or self._learnt[0] is not lesson:
            merits = self._merits(lesson, np.ones(self._memory.objectives))
            inputs = self._inputs(self._genes(lesson))
            self._learnt = lesson, surrogate.learn_relevance(inputs, merits, self._features, self._landscape)
        return self._learnt[1]

    def _new_points(self, candidates: Genes, promise: np.ndarray) -> Iterator[Point]:
        """The valid ones that have not been seen, the most promising first."""
        given: set[Point] = set()
        for point in map(self._breeder.point, candidates[np.argsort(-promise, kind="stable")]):
            if point and point not in self._seen and point not in given:
                given.add(point)
                yield point

    def _some_scouts(self, rng: np.random.Generator) -> Genes:
        while len(self._scouts) < min(_SCOUTS_PER_RESULT * self._memory.told, _MAX_SCOUTS):
            self._scouts.append(self._sampler.draw(self._scout_rng))
        chosen = rng.permutation(len(self._scouts))[:_SCOUTS_PER_BROOD]
        return self._breeder.genes(filter(None, (self._scouts[index] for index in chosen)))

    def _distances(self, genes: Genes, centre: Genes) -> np.ndarray:
        return (self._features.of(genes) - self._features.of(centre)) ** 2 @ self._relevance().column_weights

    def _inputs(self, genes: Genes) -> surrogate.Inputs:
        columns = self._features.of(genes)
        opinions = np.array([adviser.opinion(genes) for adviser in self._advisers])
        return surrogate.Inputs(
            columns, self._features.effects(columns), opinions.reshape(len(self._advisers), len(genes)).T
        )

    def _genes(self, results: Sequence[Result]) -> Genes:
        return self._breeder.genes(result.point for result in results)

    def _merits(self, results: Sequence[Result], emphasis: np.ndarray) -> Merits:
        return merits_of([result.score for result in results], emphasis, by_size=self._landscape.smooth)
