"""Times the fastest kernels again, side by side, before one is called best.

The lowest of many noisy timings is biased low, and the machine may have drifted between them.
"""

from collections.abc import Sequence
from dataclasses import replace

from tunewright.core.trial import Job, Outcome, Params, Status, Trial
from tunewright.core.workers import Task
from tunewright.study.session import Scope, Session

_FINALISTS = 5
_MAX_ROUNDS = 3
_HOPELESS_SLOWDOWN = 2.0
# A slower default would take the rounds from the contenders, and no drift could hide the gain over it.
_DEFAULTS_SLOWDOWN = 4.0
# Only these say something about one kernel, and not about the comparison as a whole.
_VERDICTS = (Status.OK, Status.WRONG_RESULT, Status.INVALID, Status.BUILD_FAILED)


def hold_finals(session: Session, scope: Scope, default: Params | None = None) -> None:
    """Another round follows while a kernel outside the last one has a better figure than its winner.

    `default` enters too, so that the gain over it is no matter of drift.
    """
    for _ in range(_MAX_ROUNDS):
        ranked = session.objective.rank(session.trials(scope))
        if not ranked:
            return
        leader = ranked[0]
        by_figure = sorted(ranked, key=lambda trial: session.objective.cost(trial.metrics))
        if leader.finalist and by_figure[0].finalist:
            return
        limit = _HOPELESS_SLOWDOWN * leader.metrics["time_ms"]
        rivals = [trial for trial in by_figure if trial is not leader and trial.metrics["time_ms"] <= limit]
        entrants = [leader, *rivals[: _FINALISTS - 1]]
        reach = _DEFAULTS_SLOWDOWN * leader.metrics["time_ms"]
        defaults = [trial for trial in ranked if trial.params == default and trial not in entrants]
        entrants += [trial for trial in defaults if trial.metrics["time_ms"] <= reach]
        if not time_side_by_side(session, scope, entrants):
            return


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
