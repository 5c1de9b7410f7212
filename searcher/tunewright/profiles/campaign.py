"""Tunes a kernel over many shapes, searching only where the profiles found so far fall short."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence

from tunewright.core.score import Prior
from tunewright.core.trainable import TIME
from tunewright.core.trial import Params, Problem, Scope, Trial
from tunewright.core.values import canonical
from tunewright.ledger.metadata import ScopeProgress, Tuned
from tunewright.profiles.awkward_sizes import check_awkward_sizes
from tunewright.profiles.entries import Selector, selectors_of
from tunewright.profiles.samples import SampleRecord
from tunewright.profiles.sampling import Limits, Sampler
from tunewright.profiles.spaces import Spaces, neighbours
from tunewright.profiles.timings import TimingTable
from tunewright.strategies.options import SearchOptions
from tunewright.study.loop import NOTICEABLE_GAIN, TrialLoop
from tunewright.study.remeasure import remeasure
from tunewright.study.session import Session
from tunewright_kernels.vendors import is_vendor

_GUESSES = 5
_CHALLENGERS = 3
# Below this, the differences are the launch's and not the kernel's.
_TOO_SHORT_TO_TUNE_MS = 0.01
_HOPELESS_FRACTION = 0.1
_CONTENDING_SLOWDOWN = 1.6
_MIN_PATIENCE = 8


class Campaign:
    """One operation and type on one kind of device. Each finished step is noted in the ledger."""

    def __init__(
        self,
        session: Session,
        device_kind: str,
        problems: Sequence[Problem],
        spaces: Spaces,
        options: SearchOptions,
        priors_about: Callable[[Problem], Sequence[Prior]] = lambda _: (),
        sampled_shapes: int = 0,
    ) -> None:
        self._priors_about, self._limits = priors_about, Limits(sampled_shapes, options.time)
        self._session, self._spaces, self._options = session, spaces, options
        self._scopes = [Scope(device_kind, problem) for problem in problems]
        self._earlier = session.ledger.metadata()
        self._profiles: dict[str, Params] = {}
        self._trials: dict[Scope, list[Trial]] = {}

    def run(self) -> None:
        self._clock = time.monotonic()
        for number, scope in enumerate(self._scopes, 1):
            self._session.finish_interrupted(scope)
            tuned = self._earlier.progress(scope).tuned
            if tuned is None or tuned.budget != self._options.trial_limit:
                winner = self._tune(
                    scope, f"[{number}/{len(self._scopes)}] {scope.problem}", extended=bool(tuned)
                )
                tuned = Tuned(budget=self._options.trial_limit, profile=winner.params if winner else None)
                self._session.ledger.record_progress(scope, ScopeProgress(tuned=tuned))
                self._note_the_time()
            if tuned.profile is not None:
                self._profiles[canonical(tuned.profile)] = tuned.profile
            self._trials[scope] = self._session.trials(scope)
        self._fill_table()
        trials = [trial for scope in self._scopes for trial in self._session.trials(scope)]
        for selector in self._selectors(trials):
            Sampler(self._session, selector.with_samples(), trials, self._spaces, self._limits).run()
        for selector in self._selectors(trials):
            check_awkward_sizes(self._session, selector, self._can_run)

    def _selectors(self, trials: Sequence[Trial]) -> list[Selector]:
        return selectors_of([(self._session.ledger.metadata(), trials)])

    def _note_the_time(self) -> None:
        """The sampled shapes may take about as long as the searches did."""
        ledger, scope, now = self._session.ledger, self._scopes[0], time.monotonic()
        assert scope.device_kind and scope.problem
        record = SampleRecord.of(ledger.metadata(), scope.device_kind, scope.problem)
        record.tuning_seconds += now - self._clock
        record.save(ledger, scope.device_kind, scope.problem)
        self._clock = now

    def _can_run(self, problem: Problem, params: Params) -> bool:
        """Raises InputError for a problem that the kernel's description or the device rules out."""
        return self._spaces.allows(problem, params) and bool(self._spaces.space(problem))

    def _tune(self, scope: Scope, title: str, extended: bool) -> Trial | None:
        """The profile for this shape: a known one, unless another is noticeably faster."""
        assert scope.problem
        space, starts = self._spaces.space(scope.problem)
        starts = [start for start in starts if space.find(start) is not None]
        limit = self._options.trial_limit
        guesses = self._ranked_profiles(self._table(), scope.problem)[
            : min(_GUESSES, (limit or 2 * _GUESSES) // 2)
        ]
        self._measure(scope, [*guesses, *starts[:1]] if guesses else [], limit)
        incumbent = next(iter(self._own_ranking(scope)), None) if guesses else None
        if incumbent and not extended:
            around = neighbours(space, incumbent.params)
            verdict = "is a local optimum"
            if _time_ms(incumbent) < _TOO_SHORT_TO_TUNE_MS:
                around, verdict = [], "is too short to tune"
            self._measure(scope, around or [], limit)
            if around is not None and not self._is_beaten(scope, incumbent):
                if around and limit and len(self._session.trials(scope)) >= limit:
                    verdict = "is the best within the budget"
                self._session.observer.notice(f"{title}: trial {incumbent.number} {verdict}")
                return self._prefer_known(scope)
        patient = incumbent and limit and not extended and not self._options.strategy_class.exhaustive
        patience = max(_MIN_PATIENCE, limit // 8) if patient and limit else None
        priors = self._priors_about(scope.problem)
        TrialLoop(self._session, scope, space, self._options, starts, patience, priors).run(title)
        return self._prefer_known(scope)

    def _is_beaten(self, scope: Scope, incumbent: Trial) -> bool:
        """One timing each would find a faster neighbour in the noise, so they are timed side by side."""
        winner = self._challenge(scope, incumbent)
        return winner is None or winner.number != incumbent.number

    def _prefer_known(self, scope: Scope) -> Trial | None:
        ranking = self._own_ranking(scope)
        known = [trial for trial in ranking if canonical(trial.params) in self._profiles]
        return self._challenge(scope, (known or ranking)[0]) if ranking else None

    def _challenge(self, scope: Scope, holder: Trial) -> Trial | None:
        """The holder, unless a rival is noticeably faster when they are timed side by side."""
        by_time = sorted(self._own_ranking(scope), key=_time_ms)
        reach = _time_ms(holder) * (1 if canonical(holder.params) in self._profiles else _CONTENDING_SLOWDOWN)
        rivals = [trial for trial in by_time if trial.number != holder.number and _time_ms(trial) < reach]
        entrants = [holder, *rivals[:_CHALLENGERS]]
        if len(entrants) > 1 and not all(trial.finalist for trial in entrants):
            remeasure(self._session, scope, entrants)
        numbers = [trial.number for trial in entrants]
        ranking = [
            trial for trial in self._own_ranking(scope) if trial.number in numbers
        ] or self._own_ranking(scope)
        for trial in ranking:
            if trial.number == holder.number and _time_ms(ranking[0]) >= _time_ms(trial) * (
                1 - NOTICEABLE_GAIN
            ):
                return trial
        return next(iter(ranking), None)

    def _fill_table(self) -> None:
        """Times each profile on the shapes it has not met. Done last, it sets up each shape once."""
        profiles = sorted(self._profiles)
        scopes = [
            scope for scope in self._scopes if self._earlier.progress(scope).compared != self._state(scope)
        ]
        if not (profiles and scopes):
            return
        self._session.observer.notice(f"Timing {len(profiles)} profiles on {len(scopes)} shapes.")
        table = self._table()
        for scope in scopes:
            assert scope.problem
            entrants = [
                *self._ranked_profiles(table, scope.problem, _HOPELESS_FRACTION),
                *self._spaces.vendors(scope.problem),
            ]
            self._measure(scope, entrants, None)
            keys = set(map(canonical, entrants))
            working = [
                trial for trial in self._session.trials(scope) if trial.ok and canonical(trial.params) in keys
            ]
            own_best = min((_time_ms(trial) for trial in working if not is_vendor(trial.params)), default=0)
            # The libraries enter however slow they seemed, or the ratio to them would rest on one timing.
            close = [
                t for t in working if is_vendor(t.params) or _time_ms(t) <= _CONTENDING_SLOWDOWN * own_best
            ]
            if own_best:
                remeasure(self._session, scope, close)
            self._session.ledger.record_progress(scope, ScopeProgress(compared=self._state(scope)))
        self._note_the_time()

    def _state(self, scope: Scope) -> tuple[int, int]:
        """It changes with anything that would outdate a shape's comparison."""
        return len(self._profiles), len(self._session.trials(scope))

    def _table(self) -> TimingTable | None:
        trials = list(itertools.chain(*self._trials.values()))
        return (
            TimingTable.from_trials(trials, list(self._profiles.values()), seed=self._session.seed)
            if self._profiles
            else None
        )

    def _ranked_profiles(
        self, table: TimingTable | None, problem: Problem, at_least: float = 0
    ) -> list[Params]:
        """By the forest's prediction, leaving out those under this fraction of the best."""
        if table is None:
            return []
        scores = table.predict(problem.sizes)
        allowed = [
            pair for pair in zip(scores, table.profiles, strict=True) if self._spaces.allows(problem, pair[1])
        ]
        allowed.sort(key=lambda pair: -pair[0])
        return [params for score, params in allowed if score >= at_least * allowed[0][0]]

    def _measure(self, scope: Scope, candidates: Iterable[Params], limit: int | None) -> None:
        """Runs those that have not run on this shape, while it has had fewer than `limit` trials."""
        trials = self._session.trials(scope)
        done = {canonical(trial.params) for trial in trials}
        new = [params for key, params in {canonical(p): p for p in candidates}.items() if key not in done]
        best = min(
            (_time_ms(trial) for trial in trials if trial.ok and not is_vendor(trial.params)), default=None
        )
        room = new if limit is None else new[: max(0, limit - len(trials))]
        tasks = (self._session.task(scope, params, best, lambda _: None) for params in room)
        self._session.workers.run(lambda: next(tasks, None), scope.device_kind)

    def _own_ranking(self, scope: Scope) -> list[Trial]:
        ranking = self._session.objective.rank(self._session.trials(scope))
        return [trial for trial in ranking if not is_vendor(trial.params)]


def _time_ms(trial: Trial) -> float:
    return trial.metrics[TIME]
