"""Times the best served models again. One that got under a latency limit by luck must not win."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tunewright.core.trial import Job, Outcome, Status, Trial
from tunewright.core.workers import Task
from tunewright.study.session import Scope, Session

_LATENCY, _FIRST_LATENCY = "latency_ms", "first_latency_ms"
_MAX_ROUNDS = 10


def time_front_again(session: Session, scope: Scope) -> None:
    """Goes on until all of the front has been timed twice. Those that have are the finalists."""
    for _ in range(_MAX_ROUNDS):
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
