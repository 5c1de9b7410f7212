"""What a strategy implements."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from random import Random
from typing import TYPE_CHECKING

from tunewright.core.sampling import Sampler
from tunewright.core.score import Prior, Score
from tunewright.core.space import Point, Space
from tunewright.core.trial import Params

if TYPE_CHECKING:
    from tunewright.strategies.options import SearchOptions


class Strategy(ABC):
    """Proposes points. Results may come back in any order.

    What `ask` returns may depend only on `rng`, `seen` and what was told. Resuming is then a
    matter of telling a fresh strategy the recorded results.
    """

    # Whether it goes through the whole space in an order of its own. It then has no default budget.
    exhaustive = False
    # Whether its proposals depend on the results. If so, few trials are proposed ahead of them.
    learns = True
    # How many of each prior's best configurations run before the strategy is first asked.
    borrowed_per_prior = 3

    def __init__(
        self, space: Space, seen: Set[Point], options: "SearchOptions", priors: Sequence[Prior] = ()
    ) -> None:
        self.space = space
        # The finished and running points, which the caller keeps up.
        self.seen = seen
        self.options = options
        self.priors = priors
        self.sampler = Sampler(space)

    def borrowed(self) -> list[Params]:
        """The priors' best configurations, less the parameters that this space lacks."""
        leaders = []
        for prior in self.priors:
            scored = ((cost, row) for row, cost in enumerate(prior.costs) if cost is not None)
            leaders += [prior.params[row] for _, row in heapq.nsmallest(self.borrowed_per_prior, scored)]
        return [{name: params[name] for name in self.space.names if name in params} for params in leaders]

    def propose(self, number: int) -> Point | None:
        """`ask`, with a generator of this trial's own, so a resumed search goes on as an unbroken one."""
        return self.ask(Random(f"{self.options.seed}:{number}"))

    @abstractmethod
    def ask(self, rng: Random) -> Point | None:
        """A valid point outside `seen`, or None when there is none for now."""

    def tell(self, point: Point, cost: Score | None) -> None:  # noqa: B027
        """A trial's result, of which the lower is the better; None means that the trial failed."""
