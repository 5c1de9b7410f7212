"""The ask and tell loop around a strategy. Every search drives its strategy through this."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from random import Random
from typing import NamedTuple

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.score import Prior, Score
from tunewright.core.space import ABSENT, Point, Space
from tunewright.core.trial import Params
from tunewright.strategies import STRATEGIES
from tunewright.strategies.options import SearchOptions


class Proposal(NamedTuple):
    point: Point
    params: Params


class Proposer:
    """Tries the starts first, keeps to the budget, and lets no configuration through twice."""

    def __init__(
        self,
        space: Space,
        options: SearchOptions,
        starts: Sequence[Params] = (),
        priors: Sequence[Prior] = (),
    ) -> None:
        self._space, self._options, self._limit = space, options, options.trial_limit
        # Finished and running.
        self.seen: set[Point] = set()
        # Trials that have begun, also those of an earlier space.
        self.count = 0
        self._strategy = options.strategy_class(space, self.seen, options, priors)
        # The user's own come before what priors found good, and only the first of a trainable's.
        own = max(1, len(options.starts(space.names)))
        self._starts = iter([*starts[:own], *self._strategy.borrowed(), *starts[own:]])

    @property
    def is_spent(self) -> bool:
        return self._limit is not None and self.count >= self._limit

    def ask(
        self, number: int | None = None, choose: Callable[[int], Point | None] | None = None
    ) -> Proposal | None:
        """The next configuration, or None if there is none for now.

        `number` is the trial's, which seeds the choice. `choose` takes the strategy's turn.
        """
        if self.is_spent:
            return None
        if not (proposal := self._next_start()):
            if (point := (choose or self.suggest)(self.count if number is None else number)) is None:
                return None
            proposal = Proposal(point, self._space.decode(point))
        self.begin(proposal.point)
        return proposal

    def begin(self, point: Point | None) -> None:
        """Counts a trial that was proposed elsewhere, such as a recorded one. None lies outside the space."""
        self.count += 1
        if point is not None:
            self.seen.add(point)

    def exclude(self, point: Point | None) -> None:
        """Keeps a configuration whose result is known from being proposed, at no cost to the budget."""
        if point is not None:
            self.seen.add(point)

    def tell(self, point: Point, score: Score | None) -> None:
        """None is a failure."""
        self._strategy.tell(point, score)

    def suggest(self, number: int) -> Point | None:
        """The strategy's choice, which is not yet counted."""
        return self._checked(self._strategy.propose(number))

    def suggestions(self, number: int) -> Iterator[Point]:
        """`suggest`, and then further choices for a caller that has no use for it."""
        point, rng = self.suggest(number), Random(f"{self._options.seed}:{number}:again")
        while point is not None:
            yield point
            point = self._checked(self._strategy.ask(rng))

    def _next_start(self) -> Proposal | None:
        for params in self._starts:
            if (point := self._space.find(params)) is not None and point not in self.seen:
                return Proposal(point, self._space.snap(params))
        return None

    def _checked(self, point: Point | None) -> Point | None:
        # The built-ins are held to this by tests, so their trials are spared the time.
        if point is not None and self._options.strategy not in STRATEGIES and (fault := self._fault(point)):
            raise TunewrightError(
                f"the strategy `{self._options.strategy}` proposed {point!r}, which {fault}"
            )
        return point

    def _fault(self, point: Point) -> str | None:
        if not isinstance(point, tuple) or len(point) != len(self._space.names):
            return "is no tuple with an index for each parameter; `self.space.encode(params)` makes one"
        if point in self.seen:
            return "has been tried; pass over the points in `self.seen`"
        indices = zip(point, self._space.domains, strict=True)
        if not all(isinstance(index, Integral) and ABSENT <= index < each.count for index, each in indices):
            return "has an index outside its parameter's values"
        try:
            self._space.encode(self._space.decode(point))
        except InputError as error:
            return f"is not in the space: {error.message}"
        return None
