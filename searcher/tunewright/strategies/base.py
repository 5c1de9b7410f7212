"""What a strategy implements."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from random import Random

from tunewright.core.options import SearchOptions
from tunewright.core.sampling import Sampler
from tunewright.core.score import Prior, Score
from tunewright.core.space import Point, Space
from tunewright.core.trial import Params


class Strategy(ABC):
    """Proposes points. Results may come back in any order.

    What `ask` returns may depend only on `rng`, `seen` and what was told. Resuming is then a
    matter of telling a fresh strategy the recorded results.
    """

    # How many of each prior's best configurations run before the strategy is first asked.
    borrowed_per_prior = 3

    def __init__(
        self, space: Space, seen: Set[Point], options: SearchOptions, priors: Sequence[Prior] = ()
    ) -> None:
        self.space = space
        # The study's own set of finished and running points.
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

    def tell(self, point: Point, cost: float | Score | None) -> None:  # noqa: B027
        """Lower cost is better; None means that the trial failed."""
