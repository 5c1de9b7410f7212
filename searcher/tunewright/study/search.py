"""Runs a strategy over a space until the budget or the space is used up."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tunewright.core.options import DEFAULT_BUDGET, SearchOptions
from tunewright.core.score import Prior
from tunewright.core.space import Point, Space
from tunewright.core.trial import Params, Scope, Trial
from tunewright.core.workers import Task
from tunewright.strategies import STRATEGIES
from tunewright.study.early_stopping import Pruner
from tunewright.study.session import Session
from tunewright.study.stopping import NOTICEABLE_GAIN, SMALL_SPACE, FailFast, StoppingCriteria

__all__ = ["NOTICEABLE_GAIN", "Study"]

_BLIND_STRATEGIES = ("grid", "random")
# A strategy that learns hears the results of all its open proposals at least this often in a search.
_MIN_LESSONS = 10
_FEW_UNFINISHED = 8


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
        """`patience` stands in for that of the options, and counts only the trials from here on."""
        self._session, self._scope, self._space, self._options = session, scope, space, options
        self._seen: set[Point] = set()
        self._strategy = STRATEGIES[options.strategy](space, self._seen, options, priors)
        self._starts = iter([*starts[:1], *self._strategy.borrowed(), *starts[1:]])
        self._best_time: float | None = None
        self._stopping = StoppingCriteria(session, scope, options, patience)
        self._pruner: Pruner | None = None
        if stopping := options.early_stopping:
            self._pruner = Pruner(session.objective, stopping, lambda: session.workers.scheduler(stopping))
        self._fail_fast = FailFast(space, self._seen, options.seed)
        self._may_give_up = False
        self._earlier = session.trials(scope)
        self._started = len(self._earlier)
        self._running = 0
        for trial in self._earlier:
            if (point := space.find(trial.params)) is not None:
                self._seen.add(point)
                if self._pruner:
                    self._pruner.replay(trial)
                self._learn(point, trial)
        if options.patience is None:
            self._stopping.trials_without_gain = 0

    def run(self, title: str, size: int | None = None, *, may_give_up: bool = False) -> None:
        """`size` is the number of valid configurations, where that is known.

        With `may_give_up` it raises if the first trials all fail alike; a run does so only once.
        """
        ledger = self._session.ledger
        small = size is not None and size <= SMALL_SPACE
        self._may_give_up = may_give_up and not small and "gave_up" not in ledger.facts()
        total = self._options.planned_trials(size)
        self._session.observer.begin(title, total, self._session.objective, self._earlier)
        self._earlier = []
        try:
            self._session.workers.run(self._next_task, self._scope.device_kind)
        finally:
            self._session.observer.end()
            self._stopping.clock.save()
        if self._fail_fast.certain:
            ledger.set_facts(gave_up=True)
            (first,) = ledger.with_logs(self._session.trials(self._scope)[:1])
            resume = f"tunewright resume {shlex.quote(str(ledger.path.parent))}"
            raise self._fail_fast.error(first.log, resume)
        if reason := self._stopping.reason():
            self._session.observer.notice(f"{title} ended: {reason}.")

    def _next_task(self) -> Task | None:
        limit = self._options.trial_limit
        if limit is not None and self._started >= limit:
            return None
        if self._stopping.reason(self._running):
            return None
        proposal = self._next_start() or self._ask()
        if proposal is None:
            return None
        point, params = proposal
        self._seen.add(point)
        self._started += 1
        self._running += 1
        stops_after = partial(self._pruner.stops, self._session.next_number, params) if self._pruner else None
        task = self._session.task(
            self._scope, params, self._best_time, partial(self._on_recorded, point), stops_after
        )
        if not self._scope.problem:
            return task
        return replace(task, max_unfinished=self._max_unfinished(), withdrawn=self._stopping.is_final)

    def _max_unfinished(self) -> int | None:
        if self._options.strategy in _BLIND_STRATEGIES:
            return None
        trials = self._options.trial_limit or max(DEFAULT_BUDGET, self._started)
        return max(_FEW_UNFINISHED, trials // _MIN_LESSONS)

    def _next_start(self) -> tuple[Point, Params] | None:
        for params in self._starts:
            point = self._space.find(params)
            if point is not None and point not in self._seen:
                return point, self._space.snap(params)
        return None

    def _ask(self) -> tuple[Point, Params] | None:
        number = self._session.next_number
        point = self._fail_fast.probe(number) if self._may_give_up else None
        if point is None and not self._fail_fast.certain:
            point = self._strategy.propose(number)
        return None if point is None else (point, self._space.decode(point))

    def _on_recorded(self, point: Point, trial: Trial) -> None:
        self._running -= 1
        self._stopping.clock.note(trial)
        self._learn(point, trial)

    def _learn(self, point: Point, trial: Trial) -> None:
        score = self._session.objective.score(trial)
        self._strategy.tell(point, score)
        self._stopping.learn(trial, score)
        self._fail_fast.learn(trial)
        if self._pruner:
            self._pruner.ended(trial)
        if trial.ok and trial.problem and not trial.missed and self._session.objective.is_speed:
            time_ms = trial.metrics["time_ms"]
            self._best_time = min(self._best_time or time_ms, time_ms)
