"""Breeds hundreds of candidates at once, for a model to choose among."""

from collections.abc import Iterable

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.region import random_rows
from tunewright.core.sampling import narrow_region
from tunewright.core.space import ABSENT, Point, Space
from tunewright.strategies.guided.features import Genes
from tunewright.strategies.guided.landscape import LONG_RANGE, Landscape

_REFINED_CHILDREN = 150
_STRANGERS = 100
_MAX_NEIGHBOURS = 150
_CROSSOVER = 0.3
# The mean rank of a child's first and second parent.
_PARENT_RANK, _MATE_RANK = 5, 10
# A long range mutates by steps, short ones as often as long ones.
_STEP_EXPONENTS = (-2.5, -0.3)
# The chance that it leaps to one of its ends instead.
_LEAP = 0.1
# Of a list that fills less than this share of its grid, hardly any child is a row. Rows are then drawn.
_SPARSE_SHARE, _DRAWN_ROWS = 1e-3, 2000


class Breeder:
    def __init__(self, space: Space, landscape: Landscape) -> None:
        self._space, self._landscape = space, landscape
        self._counts = np.array([float(domain.count) for domain in space.domains])
        self._stepped = np.array([domain.ordered and domain.count > LONG_RANGE for domain in space.domains])
        # Every change of one parameter, as its position and new index.
        self._changes = np.array(
            [
                (position, index)
                for position, domain in enumerate(space.domains)
                if domain.count <= LONG_RANGE
                for index in range(domain.count)
            ],
            int,
        ).reshape(-1, 2)
        rows = space.rows or ()
        self._sparse_rows = self.genes(rows if len(rows) / space.combinations < _SPARSE_SHARE else ())

    def genes(self, points: Iterable[Point]) -> Genes:
        return np.array(list(points), float).reshape(-1, len(self._counts))

    def point(self, genes: Genes) -> Point | None:
        """None if it breaks a constraint."""
        return self._space.settle(
            min(max(int(gene), 0), domain.count - 1)
            for gene, domain in zip(genes.tolist(), self._space.domains, strict=True)
        )

    def brood(self, parents: Genes, guests: Genes, rng: np.random.Generator) -> Genes:
        """Children of `parents`, which come best first; the best one's neighbours; `guests`; and strangers.

        Constraints are not checked here, as only the few that the model likes best need that.
        """
        guests = np.where(guests == ABSENT, self._pick(parents, _PARENT_RANK, len(guests), rng), guests)
        count = self._landscape.children
        brood = [self._children(parents, count, rng), self._neighbours(parents[0], rng), guests]
        brood.append(self._sparse_rows[rng.permutation(len(self._sparse_rows))[:_DRAWN_ROWS]])
        brood.append(np.full((_STRANGERS, len(self._counts)), ABSENT))
        return self._viable(brood, parents, count, rng)

    def refined(self, parents: Genes, rng: np.random.Generator) -> Genes:
        """Children alone."""
        return self._viable(
            [self._children(parents, _REFINED_CHILDREN, rng)], parents, _REFINED_CHILDREN, rng
        )

    def _viable(self, brood: list[Genes], parents: Genes, count: int, rng: np.random.Generator) -> Genes:
        if region := narrow_region(self._space):
            return region.inside(
                self.completed(np.vstack([*brood, region.offspring(parents, count, rng)]), rng)
            )
        return self.completed(np.vstack(brood), rng)

    def completed(self, genes: Genes, rng: np.random.Generator) -> Genes:
        """The distinct rows, with a random value where one is lacking and none where its `when` is false."""
        genes = np.where(genes == ABSENT, self._anywhere(len(genes), rng), genes)
        for position, condition in enumerate(self._space.conditions):
            if condition:
                cases = genes[:, condition.positions]
                first, inverse = _distinct(cases)
                holds = np.array([self._is_active(position, row) for row in genes[first].tolist()])
                genes[~holds[inverse], position] = ABSENT
        return genes[np.sort(_distinct(genes)[0])]

    def _is_active(self, position: int, genes: list[float]) -> bool:
        try:
            return self._space.is_active(position, list(map(int, genes)))
        except InputError:
            # A constraint may rule this case out. If none does, `point` raises it again.
            return False

    def _children(self, parents: Genes, count: int, rng: np.random.Generator) -> Genes:
        shape = (count, len(self._counts))
        crossed = (rng.random(shape) < 0.5) & (rng.random((count, 1)) < _CROSSOVER)
        mates = self._pick(parents, _MATE_RANK, count, rng)
        children = np.where(crossed, mates, self._pick(parents, _PARENT_RANK, count, rng))
        mutated = rng.random(shape) < rng.uniform(1, 3, (count, 1)) / np.sum(self._counts > 1)
        mutants = self._anywhere(count, rng)
        if self._stepped.any():
            lengths = 10 ** rng.uniform(*_STEP_EXPONENTS, (count, 1)) * self._counts
            steps = lengths * rng.normal(size=shape)
            stepped = np.clip(np.round(children + steps), 0, self._counts - 1)
            for at, domain in self._space.log_steps.items():
                places = domain.places(children[:, at]) + steps[:, at] / self._counts[at]
                stepped[:, at] = domain.indices_at(places)
            ends = (rng.random(shape) < 0.5) * (self._counts - 1)
            stepped = np.where(rng.random(shape) < _LEAP, ends, stepped)
            mutants = np.where(self._stepped & (children != ABSENT), stepped, mutants)
            # Moving along all ranges at once follows a valley that lies askew.
            mutated |= self._stepped & (rng.random((count, 1)) < 0.5)
        return np.where(mutated, mutants, children)

    def _neighbours(self, centre: Genes, rng: np.random.Generator) -> Genes:
        changes = rng.permutation(self._changes)[:_MAX_NEIGHBOURS]
        neighbours = np.tile(centre, (len(changes), 1))
        neighbours[np.arange(len(changes)), changes[:, 0]] = changes[:, 1]
        return neighbours

    def _anywhere(self, count: int, rng: np.random.Generator) -> Genes:
        return random_rows(self._space, count, rng)

    @staticmethod
    def _pick(parents: Genes, mean_rank: int, count: int, rng: np.random.Generator) -> Genes:
        return parents[(rng.geometric(1 / mean_rank, count) - 1) % len(parents)]


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first stands, and for every row which of those it is."""
    padded = np.column_stack([rows + 0.0, np.zeros(len(rows))])
    as_bytes = np.ascontiguousarray(padded).view(f"V{padded.shape[1] * padded.itemsize}").ravel()
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]
