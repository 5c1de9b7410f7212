"""What a strategy implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from random import Random

from tunewright.core.options import SearchOptions
from tunewright.core.sampling import Sampler
from tunewright.core.score import Prior, Score
from tunewright.core.space import Point, Space


class Strategy(ABC):
    """Proposes points. Results may come back in any order.

    What `ask` returns may depend only on `rng`, `seen` and what was told. Resuming is then a
    matter of telling a fresh strategy the recorded results.
    """

    def __init__(
        self, space: Space, seen: Set[Point], options: SearchOptions, priors: Sequence[Prior] = ()
    ) -> None:
        self.space = space
        # The study's own set of finished and running points.
        self.seen = seen
        self.options = options
        self.sampler = Sampler(space)

    @abstractmethod
    def ask(self, rng: Random) -> Point | None:
        """A valid point outside `seen`, or None when there is none for now."""

    def tell(self, point: Point, cost: float | Score | None) -> None:  # noqa: B027
        """Lower cost is better; None means that the trial failed."""
