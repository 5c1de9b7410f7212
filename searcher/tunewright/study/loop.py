"""Turns a strategy's proposals into recorded trials, until the search is over."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from tunewright.core.score import Prior
from tunewright.core.space import Point, Space
from tunewright.core.trainable import TIME
from tunewright.core.trial import Params, Scope, Trial
from tunewright.core.workers import Task
from tunewright.ledger import Started
from tunewright.ledger.metadata import RunMetadata
from tunewright.strategies.options import DEFAULT_BUDGET, SearchOptions
from tunewright.strategies.proposer import Proposer
from tunewright.study.early_stopping import Pruner, refining_trials
from tunewright.study.session import Session
from tunewright.study.stopping import NOTICEABLE_GAIN, SMALL_SPACE, FailFast, StoppingCriteria

__all__ = ["NOTICEABLE_GAIN", "TrialLoop"]

# A strategy that learns hears the results of all its open proposals at least this often in a search.
_MIN_UPDATES = 10
_FEW_UNFINISHED = 8


class TrialLoop:
    """The search of one scope. It picks up from the ledger, so starting and resuming are the same."""

    def __init__(
        self,
        session: Session,
        scope: Scope,
        space: Space,
        options: SearchOptions,
        starts: Sequence[Params] = (),
        patience: int | None = None,
        priors: Sequence[Prior] = (),
        planned_epochs: Callable[[Params], int | None] = lambda _: None,
    ) -> None:
        """`patience` stands in for that of the options, and counts only the trials from here on."""
        self._session, self._scope, self._options = session, scope, options
        self._proposer = Proposer(space, options, starts, priors)
        self._best_time: float | None = None
        self._stopping = StoppingCriteria(session, scope, options, patience)
        self._pruner: Pruner | None = None
        if early := options.early_stopping:
            if early.rule == "auto":
                early = early.model_copy(update={"rule": session.ledger.metadata().stopping_rule})
            self._pruner = Pruner(session.objective, early, planned_epochs, refining_trials(options, space))
        self._fail_fast = FailFast(space, self._proposer.seen, options.seed)
        self._may_give_up = False
        session.take_over(scope)
        self._earlier = session.trials(scope)
        self._running = 0
        self._may_lack_epochs = self._pruner is not None
        metadata = session.ledger.metadata()
        self._taken_over = {trial.number for trial in self._earlier} & metadata.taken_over.keys()
        fresh_starts = [change for change in metadata.changes if change.kind in ("edit", "space")]
        for trial in self._earlier:
            point, is_free = (
                space.find(metadata.former_values | trial.params),
                trial.number in self._taken_over,
            )
            (self._proposer.exclude if is_free else self._proposer.begin)(point)
            if point is not None:
                trial = session.before_repeats(trial)
                if self._pruner:
                    self._pruner.replay(trial)
                self._learn(point, trial)
            if is_free or not all(change.holds_for(trial.number) for change in fresh_starts):
                self._stopping.trials_without_gain = 0
        if options.patience is None:
            self._stopping.trials_without_gain = 0
        self._interrupted: deque[tuple[Point, Started]] = deque()
        for started in session.interrupted(scope):
            is_due = started.number in metadata.retries or not self._proposer.is_spent
            if is_due and (point := space.find(metadata.former_values | started.params)) is not None:
                self._proposer.begin(point)
                self._interrupted.append((point, started))

    @property
    def has_ended(self) -> bool:
        """Whether the budget or a stopping criterion allows no further trial."""
        if self._interrupted:
            return False
        return self._proposer.is_spent or self._stopping.reason(self._running) is not None

    @property
    def next_number(self) -> int:
        """That of the trial that `next_task` would give."""
        return self._interrupted[0][1].number if self._interrupted else self._session.next_number

    def run(self, title: str, size: int | None = None, *, may_give_up: bool = False) -> None:
        """Runs it on the session's workers.

        With `may_give_up` it raises if the first trials all fail alike; a run does so only once.
        """
        ledger = self._session.ledger
        small = size is not None and size <= SMALL_SPACE
        self._may_give_up = may_give_up and not small and not ledger.metadata().gave_up
        with self.shown(title, size):
            self._session.workers.run(self.next_task, self._scope.device_kind)
        if self._fail_fast.certain:
            ledger.record(RunMetadata(gave_up=True))
            (first,) = ledger.with_logs(self._session.trials(self._scope)[:1])
            raise self._fail_fast.error(first.log, ledger.metadata().resume_command(ledger.path.parent))
        if reason := self._stopping.reason():
            self._session.observer.notice(f"{title} ended: {reason}.")

    @contextmanager
    def shown(self, title: str, size: int | None) -> Iterator[None]:
        """Encloses the calls of `next_task`. `size` is the number of valid configurations, if known."""
        session = self._session
        total = self._options.planned_trials(size)
        if total and self._taken_over:
            total += len(self._taken_over)
            total = min(total, size or total)
            if not session.ledger.metadata().is_campaign:
                session.ledger.record(RunMetadata(total=total))
        session.observer.begin(title, total, session.objective, self._earlier)
        self._earlier = []
        try:
            with self._stopping.clock.without_suspensions() if self._options.time else nullcontext():
                yield
        finally:
            session.observer.end()
            self._stopping.clock.save()

    def next_task(self) -> Task | None:
        """The next trial, which is recorded and learnt from when the task is done."""
        if self._interrupted:
            point, started = self._interrupted.popleft()
        elif not self.has_ended and (proposal := self._proposer.ask(self.next_number, self._choose)):
            point, started = proposal.point, self._session.start(self._scope, proposal.params)
        else:
            return None
        self._running += 1
        stops_after = partial(self._pruner.stops, started.number, started.params) if self._pruner else None
        task = self._session.task_of(started, self._best_time, partial(self._on_recorded, point), stops_after)
        if not self._scope.problem:
            return task
        withdrawn = partial(self._withdraws, started.number)
        return replace(task, max_unfinished=self._max_unfinished(), withdrawn=withdrawn)

    def _withdraws(self, number: int) -> bool:
        if is_final := self._stopping.is_final():
            self._session.ledger.withdraw(number)
        return is_final

    def _max_unfinished(self) -> int | None:
        if not self._options.strategy_class.learns:
            return None
        trials = self._options.trial_limit or max(DEFAULT_BUDGET, self._proposer.count)
        return max(_FEW_UNFINISHED, trials // _MIN_UPDATES)

    def _choose(self, number: int) -> Point | None:
        probe = self._fail_fast.probe(number) if self._may_give_up else None
        return probe if probe is not None or self._fail_fast.certain else self._proposer.suggest(number)

    def _on_recorded(self, point: Point, trial: Trial) -> None:
        self._running -= 1
        self._stopping.clock.note(trial)
        self._learn(point, trial)
        if self._may_lack_epochs and trial.ok:
            self._may_lack_epochs = False
            self._warn_if_unstoppable(trial)

    def _warn_if_unstoppable(self, trial: Trial) -> None:
        if len(trial.epochs) < 2:
            self._session.observer.notice(
                f"warning: early stopping is on, but trial {trial.number} reported "
                f"{'only one epoch' if trial.epochs else 'no epochs'}, so there is nothing to stop; "
                "`yield` the metrics after each epoch, or remove `search.early_stopping`."
            )

    def _learn(self, point: Point, trial: Trial) -> None:
        score = (self._pruner or self._session.objective).score(trial)
        self._proposer.tell(point, score)
        self._stopping.learn(trial, score)
        self._fail_fast.learn(trial)
        if self._pruner:
            self._pruner.ended(trial)
        if trial.ok and trial.problem and not trial.missed and self._session.objective.is_speed:
            self._best_time = min(self._best_time or trial.metrics[TIME], trial.metrics[TIME])


Study = TrialLoop  # its name in the first release
