"""Runs a strategy over a space until the budget or the space is used up."""

from collections.abc import Sequence
from random import Random

from tunewright.core.options import SearchOptions
from tunewright.core.score import Prior
from tunewright.core.space import Point, Space
from tunewright.core.trial import Params, Trial
from tunewright.core.workers import Task
from tunewright.strategies import STRATEGIES
from tunewright.study.session import Scope, Session

NOTICEABLE_GAIN = 0.02


class Study:
    """Picks up from whatever the ledger holds for its scope, so starting and resuming are the same."""

    def __init__(
        self,
        session: Session,
        scope: Scope,
        space: Space,
        options: SearchOptions,
        starts: Sequence[Params] = (),
        patience: int | None = None,
        priors: Sequence[Prior] = (),
    ) -> None:
        """With `patience`, a kernel's search ends after that many trials with no noticeable gain."""
        self._patience = patience
        self._session, self._scope, self._space, self._options = session, scope, space, options
        self._seen: set[Point] = set()
        self._strategy = STRATEGIES[options.strategy](space, self._seen, options, priors)
        self._starts = iter(starts)
        self._best_time: float | None = None
        self._earlier = session.trials(scope)
        self._started = len(self._earlier)
        for trial in self._earlier:
            if (point := space.find(trial.params)) is not None:
                self._seen.add(point)
                self._learn(point, trial)
        self._last_gain_at = self._started

    def run(self, title: str, size: int | None = None) -> None:
        """`size` is the number of valid configurations, where that is known."""
        total = min(filter(None, [size, self._options.trial_limit]), default=None)
        self._session.observer.begin(title, total, self._session.objective, self._earlier)
        self._earlier = []
        try:
            self._session.workers.run(self._next_task, self._scope.device_kind)
        finally:
            self._session.observer.end()

    def _next_task(self) -> Task | None:
        limit = self._options.trial_limit
        if limit is not None and self._started >= limit:
            return None
        if self._patience is not None and self._started - self._last_gain_at >= self._patience:
            return None
        proposal = self._next_start() or self._ask()
        if proposal is None:
            return None
        point, params = proposal
        self._seen.add(point)
        self._started += 1
        return self._session.task(
            self._scope, params, self._best_time, lambda trial: self._learn(point, trial)
        )

    def _next_start(self) -> tuple[Point, Params] | None:
        for params in self._starts:
            point = self._space.find(params)
            if point is not None and point not in self._seen:
                return point, self._space.snap(params)
        return None

    def _ask(self) -> tuple[Point, Params] | None:
        # A generator per trial number lets a resumed search go on exactly as an unbroken one.
        point = self._strategy.ask(Random(f"{self._options.seed}:{self._session.next_number}"))
        return None if point is None else (point, self._space.decode(point))

    def _learn(self, point: Point, trial: Trial) -> None:
        objective = self._session.objective
        self._strategy.tell(point, objective.cost(trial.metrics) if trial.ok else None)
        if trial.ok and trial.problem:
            time_ms = trial.metrics["time_ms"]
            if self._best_time is None or time_ms < self._best_time * (1 - NOTICEABLE_GAIN):
                self._last_gain_at = self._started
            self._best_time = min(self._best_time or time_ms, time_ms)
