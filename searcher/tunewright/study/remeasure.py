"""Times the best trials again, before one is called best.

The lowest of many noisy timings is biased low, and the machine may have drifted between them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tunewright.core.objective import Objective
from tunewright.core.trainable import LATENCY, TIME
from tunewright.core.trial import Job, Outcome, Params, Scope, Status, Trial
from tunewright.core.workers import Task
from tunewright.study.session import Session

_MAX_FRONT_ROUNDS = 10
_FINALISTS = 5
_MAX_ROUNDS = 3
_HOPELESS_FACTOR = 2.0
# A worse default would take the rounds from the contenders, and no drift could hide the gain over it.
_DEFAULTS_FACTOR = 4.0
# Only these say something about one kernel, and not about the comparison as a whole.
_VERDICTS = (Status.OK, Status.WRONG_RESULT, Status.INVALID, Status.BUILD_FAILED)


def remeasure(session: Session, scope: Scope, trials: Sequence[Trial], metric: str = TIME) -> bool:
    """Records a new timing of each, as a round of finalists. False if the round as a whole broke down.

    Kernels are timed in turns on one device. Models run again one by one, and keep their other metrics.
    """
    outcomes: dict[int, Outcome] = {}

    def note(group: Sequence[Trial], done: list[Outcome], _worker: str) -> None:
        outcomes.update(zip((trial.number for trial in group), done, strict=True))

    in_turns = scope.problem is not None
    tasks = (
        Task(
            f"finalists of {scope.problem}" if in_turns else f"trial {group[0].number}: timed again",
            [Job(trial.params, session.seed, scope.problem) for trial in group],
            partial(note, group),
            interleaved=in_turns,
        )
        for group in ([trials] if in_turns else [[trial] for trial in trials])
    )
    session.workers.run(lambda: next(tasks, None), scope.device_kind)
    if broken := [outcome for outcome in outcomes.values() if outcome.status not in _VERDICTS]:
        session.observer.notice(
            f"The finalists could not be timed again ({broken[0].error}); their times stand."
        )
        return False
    # Models that were not timed together still compare, so those of earlier rounds stay finalists.
    finalists = [] if in_turns else [each for each in session.trials(scope) if _was_remeasured(each, metric)]
    for trial in trials:
        outcome = outcomes[trial.number]
        new = {name: value for name, value in outcome.metrics.items() if in_turns or name == metric}
        metrics = {f"first_{metric}": trial.metrics[metric]} | trial.metrics | new
        finalists.append(replace(trial, status=outcome.status, error=outcome.error, metrics=metrics))
    session.ledger.add_finalists(finalists)
    return True


def time_front_again(session: Session, scope: Scope, metric: str = LATENCY) -> None:
    """Goes on until a whole front of served models has been timed twice, so that none wins by luck."""
    for _ in range(_MAX_FRONT_ROUNDS):
        front = session.objective.front(replace(trial, finalist=False) for trial in session.trials(scope))
        doubtful = {trial.number: trial for trial in front if not _was_remeasured(trial, metric)}
        if not doubtful or not remeasure(session, scope, list(doubtful.values()), metric):
            return
        for trial in session.trials(scope):
            if trial.number in doubtful and trial.missed:
                session.observer.notice(
                    f"Timed again, trial {trial.number} takes {trial.metrics[metric]:.3g} ms "
                    f"and misses `{trial.missed[0]}`."
                )


def _was_remeasured(trial: Trial, metric: str) -> bool:
    return f"first_{metric}" in trial.metrics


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
        if not remeasure(session, scope, entrants):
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
