"""What an earlier search expects of the points of this space, which may only partly be its own."""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tunewright.core.parameters import Domain, is_number
from tunewright.core.score import Prior
from tunewright.core.space import ABSENT, Space
from tunewright.strategies.guided.features import Genes
from tunewright.strategies.guided.landscape import LONG_RANGE
from tunewright.strategies.guided.merits import merits_by_rank

_TREES = 8
_FAVOURITES, _CONTENDERS = 40, 1000
# Rows lie in different regions if this share of their parameters differs.
_UNLIKE_SHARE = 0.4
# Of a larger table, the best half of this many rows is kept, and an even sample of the others.
_MAX_ROWS = 20_000


class Adviser:
    """A forest over the parameters that the prior shares with the space."""

    def __init__(self, space: Space, prior: Prior) -> None:
        # scikit-learn takes a second to import, which a search without priors is spared.
        from sklearn.ensemble import ExtraTreesRegressor

        costs = np.array([np.inf if cost is None else cost for cost in prior.costs])
        order, half = np.argsort(costs, kind="stable"), _MAX_ROWS // 2
        order = np.concatenate([order[:half], order[half :: max(1, (len(order) - half) // half)]])
        locators = [(name, _locator(domain)) for name, domain in zip(space.names, space.domains, strict=True)]
        rows = (prior.params[index] for index in order.tolist())
        places = np.array(
            [[locate(row[name]) if name in row else ABSENT for name, locate in locators] for row in rows],
            float,
        )
        # Rows that differ only in parameters which this space lacks count with the best of them.
        kept = np.sort(np.unique(places, axis=0, return_index=True)[1])
        places, merit = places[kept], merits_by_rank(costs)[order[kept]]
        self._scales = np.array([float(domain.count) for domain in space.domains])
        self._log_steps = space.log_steps
        self.informative = bool(np.ptp(merit) > 0)
        best = places[:_CONTENDERS][merit[:_CONTENDERS] >= np.median(merit)]
        best = np.where(best == ABSENT, ABSENT, np.clip(best.round(), 0, self._scales - 1))
        # Its best rows, best first, with ABSENT where it has nothing to say.
        self.favourites: Genes = best[:_FAVOURITES]
        # The best of each of its good regions. Devices agree more on which are good than on which is best.
        self.summits: Genes = best[_unlike(best, self._scales)]
        self._forest = ExtraTreesRegressor(_TREES, random_state=0).fit(self._scaled(places), merit)

    def _scaled(self, genes: Genes) -> np.ndarray:
        scaled = genes / self._scales
        for at, domain in self._log_steps.items():
            scaled[:, at] = np.where(genes[:, at] < 0, scaled[:, at], domain.places(genes[:, at]))
        return scaled

    def opinion(self, genes: Genes) -> np.ndarray:
        if not len(genes):
            return np.zeros(0)
        # Asking the trees directly spares the forest's set-up, which takes longer than they do.
        rows = np.ascontiguousarray(self._scaled(genes), np.float32)
        return np.mean([tree.predict(rows, check_input=False) for tree in self._forest.estimators_], axis=0)


def advisers(space: Space, priors: Sequence[Prior]) -> list[Adviser]:
    """Less those that share no parameter with the space, or prefer nothing."""
    return [each for prior in priors if len(prior.costs) and (each := Adviser(space, prior)).informative]


def _unlike(rows: Genes, counts: np.ndarray) -> list[int]:
    """The first row, the first one unlike it, the first one unlike both, and so on."""
    needed = max(1, _UNLIKE_SHARE * np.count_nonzero(np.ptp(rows, axis=0)))
    chosen: list[int] = []
    remaining = np.arange(len(rows))
    while len(remaining) and len(chosen) < _FAVOURITES:
        chosen.append(remaining[0])
        # In a long range, close values count as the same.
        differing = np.abs(rows[remaining] - rows[remaining[0]]) > np.where(
            counts > LONG_RANGE, counts / 10, 0
        )
        remaining = remaining[differing.sum(axis=1) >= needed]
    return chosen


def _locator(domain: Domain) -> Callable[[Any], float]:
    """A value's index. A number that the domain lacks lies between its neighbours, or just outside."""
    sign = 1 if not domain.ordered or domain.value(0) <= domain.value(domain.count - 1) else -1

    def locate(value: Any) -> float:
        index = domain.index(value)
        if index is not None:
            return index
        if not (domain.ordered and is_number(value)):
            return ABSENT
        searched = range(min(domain.count, 2**62))
        return bisect(searched, sign * value, key=lambda index: sign * domain.value(index)) - 0.5

    remembered = lru_cache(maxsize=None, typed=True)(locate)
    return lambda value: locate(value) if isinstance(value, list | dict) else remembered(value)
