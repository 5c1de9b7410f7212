"""A steady-state genetic search, on points written as strings of Gray-coded bits.

It has no generations to wait for: each request is bred from the results at hand, so a slow
trial never leaves another device idle.
"""

import functools
from collections.abc import Sequence, Set
from random import Random
from typing import TYPE_CHECKING

import numpy as np

from tunewright.core.sampling import narrow_region
from tunewright.core.score import Prior, Score
from tunewright.core.space import ABSENT, Point, Space
from tunewright.strategies.base import Strategy
from tunewright.strategies.ranking import Result, best_first

if TYPE_CHECKING:
    from tunewright.strategies.options import SearchOptions

# A larger domain is cut into 2^10 buckets, as flips of still lower bits would waste trials.
_MAX_GENE_BITS = 10


@functools.cache
def _gray_code(gene: int, width: int) -> tuple[int, ...]:
    gray = gene ^ (gene >> 1)
    return tuple((gray >> shift) & 1 for shift in reversed(range(width)))


class Genome:
    def __init__(self, space: Space) -> None:
        self._counts = [domain.count for domain in space.domains]
        self._widths = [min((count - 1).bit_length(), _MAX_GENE_BITS) for count in self._counts]
        self._log_steps = space.log_steps
        self.length = sum(self._widths)

    def encode(self, point: Point, rng: Random) -> list[int]:
        """An absent parameter gets a random gene, for the offspring in which it is present."""
        bits: list[int] = []
        for position, (index, width) in enumerate(zip(point, self._widths, strict=True)):
            gene = rng.getrandbits(width) if index == ABSENT else self._gene(position, index)
            bits += _gray_code(gene, width)
        return bits

    def _gene(self, position: int, index: int) -> int:
        width = self._widths[position]
        if domain := self._log_steps.get(position):
            return min(int(domain.places(float(index)) * 2**width), 2**width - 1)
        return (((index + 1) << width) - 1) // self._counts[position]

    def decode(self, bits: Sequence[int], parents: Sequence[Point], rng: Random) -> list[int]:
        """Every bit string gives indices in range. Within a bucket, a parent's exact value is kept."""
        indices = []
        start = 0
        for position, (count, width) in enumerate(zip(self._counts, self._widths, strict=True)):
            gene = 0
            for bit in bits[start : start + width]:
                gene = (gene << 1) | (bit ^ (gene & 1))
            start += width
            low, high = (gene * count) >> width, ((gene + 1) * count) >> width
            if domain := self._log_steps.get(position):
                own = (parent[position] for parent in parents if parent[position] != ABSENT)
                drawn = domain.index_at((gene + rng.random()) / 2**width)
                indices.append(next((index for index in own if self._gene(position, index) == gene), drawn))
            elif high - low <= 1:
                indices.append(low)
            else:
                inherited = [parent[position] for parent in parents if low <= parent[position] < high]
                indices.append(inherited[0] if inherited else rng.randrange(low, high))
        return indices


_BREEDING_ATTEMPTS = 100
# Breeding starts after this many trials, and fills the rest of the population.
FIRST_PARENTS = 8
_REGIONAL_SHARE = 0.75


def _two_point_crossover(bits: list[int], other: list[int], rng: Random) -> list[int]:
    first, second = rng.randint(1, len(bits)), rng.randint(1, len(bits) - 1)
    start, end = sorted([first, second + (second >= first)])
    return [*bits[:start], *other[start:end], *bits[end:]]


class Genetic(Strategy):
    def __init__(
        self, space: Space, seen: Set[Point], options: "SearchOptions", priors: Sequence[Prior] = ()
    ) -> None:
        super().__init__(space, seen, options, priors)
        self._genome = Genome(space)
        # Best first.
        self._members: list[Result] = []
        self._rng = Random()

    def tell(self, point: Point, cost: float | Score | None) -> None:
        if cost is None:
            return
        score, size = Score.of(cost), self.options.population
        last = self._members[-1].score if len(self._members) == size else None
        # Late in a search most results are worse than all members, and need no sorting.
        if last is None or len(score.costs) > 1 or score < last:
            self._members = best_first([*self._members, Result(point, score)])[:size]

    def ask(self, rng: Random) -> Point | None:
        if (
            self._members
            and self._genome.length > 1
            and len(self.seen) >= min(FIRST_PARENTS, self.options.population)
        ):
            self._rng.seed(rng.getrandbits(64))
            if child := self._bred_within_region():
                return child
            for attempt in range(_BREEDING_ATTEMPTS):
                # Once the parents' surroundings are used up, larger mutations reach past them.
                child = self._breed(boldness=1 + attempt // 20)
                if child is not None and child not in self.seen:
                    return child
        return self.sampler.draw(rng, self.seen)

    def _bred_within_region(self) -> Point | None:
        """Flipped bits seldom stay inside a narrow region, so most offspring follow its shape instead."""
        region = narrow_region(self.space)
        if region is None or self._rng.random() > _REGIONAL_SHARE:
            return None
        parents = [self._pick_parent(), *(member.point for member in self._members)]
        rng = np.random.default_rng(self._rng.getrandbits(64))
        return region.first_new(region.offspring(parents, _BREEDING_ATTEMPTS, rng), self.seen)

    def _breed(self, boldness: int) -> Point | None:
        rng, options = self._rng, self.options
        parents = [self._pick_parent()]
        bits = self._genome.encode(parents[0], rng)
        if rng.random() < options.crossover:
            parents.append(self._pick_parent())
            bits = _two_point_crossover(bits, self._genome.encode(parents[1], rng), rng)
        if rng.random() < options.mutation:
            chance = boldness * (options.flip_probability or 1 / len(bits))
            bits = [bit ^ (rng.random() < chance) for bit in bits]
        return self.space.settle(self._genome.decode(bits, parents, rng))

    def _pick_parent(self) -> Point:
        score = self._members[0].score
        # A front needs parents from all along it. One objective is served best by its few leaders.
        entrants = 2 if score and len(score.costs) > 1 else max(2, self.options.population * 2 // 3)
        luck = min([self._rng.random() for _ in range(entrants)])
        return self._members[int(luck * len(self._members))].point
