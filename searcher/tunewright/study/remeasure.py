"""Times the leading kernels again, side by side, before one is called best.

The lowest of many noisy timings is biased low, and the machine may have drifted between them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tunewright.core.objective import Objective
from tunewright.core.trial import Job, Outcome, Params, Scope, Status, Trial
from tunewright.core.workers import Task
from tunewright.study.session import Session

_LATENCY, _FIRST_LATENCY = "latency_ms", "first_latency_ms"
_MAX_FRONT_ROUNDS = 10


def time_front_again(session: Session, scope: Scope) -> None:
    """Goes on until all of the front has been timed twice. Those that have are the finalists."""
    for _ in range(_MAX_FRONT_ROUNDS):
        trials = {trial.number: replace(trial, finalist=False) for trial in session.trials(scope)}
        front = session.objective.front(trials.values())
        if not (doubtful := [trial for trial in front if _FIRST_LATENCY not in trial.metrics]):
            return
        outcomes = _run_again(session, scope, doubtful)
        if broken := [
            each for each in outcomes.values() if each.status not in (Status.OK, Status.WRONG_RESULT)
        ]:
            session.observer.notice(
                f"The best could not be timed again ({broken[0].error}); their times stand."
            )
            return
        trials |= {number: _with_new_timing(trials[number], outcome) for number, outcome in outcomes.items()}
        session.ledger.add_finalists([trial for trial in trials.values() if _FIRST_LATENCY in trial.metrics])
        for trial in (session.objective.marked(trials[number]) for number in outcomes):
            if trial.missed:
                session.observer.notice(
                    f"Timed again, trial {trial.number} takes {trial.metrics[_LATENCY]:.3g} ms "
                    f"and misses `{trial.missed[0]}`."
                )


def _run_again(session: Session, scope: Scope, trials: Sequence[Trial]) -> dict[int, Outcome]:
    outcomes: dict[int, Outcome] = {}

    def note(number: int, done: list[Outcome], _worker: str) -> None:
        outcomes[number] = done[0]

    tasks = (
        Task(
            f"trial {trial.number}: timed again",
            [Job(trial.params, session.seed)],
            partial(note, trial.number),
        )
        for trial in trials
    )
    session.workers.run(lambda: next(tasks, None), scope.device_kind)
    return outcomes


def _with_new_timing(trial: Trial, outcome: Outcome) -> Trial:
    first = trial.metrics[_LATENCY]
    timings = {_LATENCY: outcome.metrics.get(_LATENCY, first), _FIRST_LATENCY: first}
    return replace(trial, status=outcome.status, error=outcome.error, metrics=trial.metrics | timings)


_FINALISTS = 5
_MAX_ROUNDS = 3
_HOPELESS_FACTOR = 2.0
# A worse default would take the rounds from the contenders, and no drift could hide the gain over it.
_DEFAULTS_FACTOR = 4.0
# Only these say something about one kernel, and not about the comparison as a whole.
_VERDICTS = (Status.OK, Status.WRONG_RESULT, Status.INVALID, Status.BUILD_FAILED)


def hold_finals(session: Session, scope: Scope, default: Params | None = None) -> None:
    """Another round follows while a kernel outside the last one has a better figure than its winner.

    `default` enters too, so that the gain over it is no matter of drift.
    """
    objective = session.objective
    for _ in range(_MAX_ROUNDS):
        ranked = objective.rank(session.trials(scope))
        if not ranked:
            return
        leader = ranked[0]
        by_figure = sorted(ranked, key=lambda trial: objective.costs(trial.metrics))
        trade_offs = _trade_offs(objective, ranked)
        if all(trial.finalist for trial in (leader, by_figure[0], *trade_offs)):
            return
        rivals = [
            trial for trial in _within(_HOPELESS_FACTOR, objective, leader, by_figure) if trial is not leader
        ]
        entrants = [leader, *rivals[: _FINALISTS - 1]]
        defaults = [
            trial for trial in _within(_DEFAULTS_FACTOR, objective, leader, ranked) if trial.params == default
        ]
        entrants = list({trial.number: trial for trial in (*entrants, *trade_offs, *defaults)}.values())
        if not time_side_by_side(session, scope, entrants):
            return


def _within(factor: float, objective: Objective, leader: Trial, trials: Sequence[Trial]) -> list[Trial]:
    """Those that are at most this many times worse than the leader in the first goal."""
    limit = objective.cost(leader.metrics) * factor**objective.sign
    return [trial for trial in trials if objective.cost(trial.metrics) <= limit]


def _trade_offs(objective: Objective, ranked: Sequence[Trial]) -> list[Trial]:
    """The front by the latest figures. Only finalists make the final one, so these must enter."""
    if objective.is_speed or not objective.further_goals:
        return []
    by_number = {trial.number: trial for trial in ranked}
    front = objective.front(replace(trial, finalist=False) for trial in ranked)
    return list({objective.costs(trial.metrics): by_number[trial.number] for trial in front}.values())


def time_side_by_side(session: Session, scope: Scope, trials: Sequence[Trial]) -> bool:
    """Records the new timings. False if the comparison as a whole broke down."""
    outcomes: list[Outcome] = []
    jobs = [Job(trial.params, session.seed, scope.problem) for trial in trials]
    tasks = iter([Task(f"finalists of {scope.problem}", jobs, lambda done, _: outcomes.extend(done), True)])
    session.workers.run(lambda: next(tasks, None), scope.device_kind)
    if broken := [outcome for outcome in outcomes if outcome.status not in _VERDICTS]:
        session.observer.notice(
            f"The finalists could not be timed again ({broken[0].error}); their times stand."
        )
        return False
    session.ledger.add_finalists(
        [
            replace(
                trial,
                status=outcome.status,
                error=outcome.error,
                metrics={"first_time_ms": trial.metrics["time_ms"]} | trial.metrics | outcome.metrics,
            )
            for trial, outcome in zip(trials, outcomes, strict=True)
        ]
    )
    return True
