"""Runs a search's finalists again on fresh seeds, and ranks them by the mean of those runs.

A finalist was chosen for its first result, which is therefore too good on average, and is left out.
"""

import math
import statistics
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from random import Random
from typing import Any

from tunewright.core.objective import BEST_EPOCH, FAILED_REPEATS, REPEATS, Objective
from tunewright.core.parameters import is_number
from tunewright.core.trial import Epochs, Job, Metrics, Outcome, Scope, Status, Trial, describe
from tunewright.core.trial_files import remove_written_files, trial_folder
from tunewright.core.workers import Task
from tunewright.study.curve import Curve
from tunewright.study.session import Session

# While every finalist's mean misses `require`, the next best get their turn.
_ROUNDS_WITH_REQUIREMENTS = 3
_FACT_PREFIX = "repeats of trial "


def possible_finalists(objective: Objective, finalists: int) -> int:
    """How many of the best trials may come to be repeated, besides a front."""
    return finalists * (_ROUNDS_WITH_REQUIREMENTS if objective.require else 1)


def repeat_finalists(session: Session, scope: Scope, finalists: int, repeats: int) -> None:
    """Runs only the repeats that are not on record. Finalists from before a larger budget compete again."""
    objective, record = session.objective, _Repeats(session, scope)
    ranked = objective.rank(record.first_results)
    front = objective.front(ranked) if objective.further_goals else []
    former = [trial for trial in record.first_results if record.has(trial)]
    for count in range(finalists, possible_finalists(objective, finalists) + 1, finalists):
        entrants = list({trial.number: trial for trial in (*ranked[:count], *front, *former)}.values())
        record.complete(entrants, repeats)
        if objective.rank(averaged := list(map(record.averaged, entrants))):
            break
    standing = session.ledger.trials(scope.device_kind, logs=False)
    if _figures(averaged) != _figures([trial for trial in standing if trial.finalist]):
        session.ledger.add_finalists(averaged)


def without_failed_repeats(facts: Mapping[str, Any], statuses: Set[Status]) -> dict[str, Any]:
    """The facts that have repeats which ended so, without those. They then run again."""
    changed = {}
    for name in filter(lambda name: name.startswith(_FACT_PREFIX), facts):
        runs = facts[name]["runs"]
        kept = {repeat: run for repeat, run in runs.items() if run["status"] not in statuses}
        if kept != runs:
            changed[name] = facts[name] | {"runs": kept}
    return changed


def _figures(trials: Sequence[Trial]) -> dict[int, Metrics]:
    return {trial.number: trial.metrics for trial in trials}


def _fact(trial: Trial) -> str:
    return f"{_FACT_PREFIX}{trial.number}"


class _Repeats:
    """The ledger has a fact for each finalist: its `first` metrics, and its `runs` by their numbers."""

    def __init__(self, session: Session, scope: Scope) -> None:
        self._session, self._scope, self._facts = session, scope, session.ledger.facts()
        self.first_results = [
            replace(trial, metrics=self._of(trial)["first"], finalist=False, missed=())
            for trial in session.trials(scope)
            if trial.ok
        ]

    def has(self, trial: Trial) -> bool:
        return _fact(trial) in self._facts

    def _of(self, trial: Trial) -> dict[str, Any]:
        return self._facts.get(_fact(trial)) or {"first": trial.metrics, "runs": {}}

    def complete(self, trials: Sequence[Trial], repeats: int) -> None:
        lacking = [
            (trial, repeat)
            for repeat in range(1, repeats + 1)
            for trial in trials
            if str(repeat) not in self._of(trial)["runs"]
        ]
        if lacking:
            numbers = ", ".join(dict.fromkeys(str(trial.number) for trial, _ in lacking))
            self._session.observer.notice(f"Repeating the finalists on fresh seeds: {numbers}.")
            tasks = (self._task(trial, repeat) for trial, repeat in lacking)
            self._session.workers.run(lambda: next(tasks, None), self._scope.device_kind)

    def _task(self, trial: Trial, repeat: int) -> Task:
        session, name = self._session, f"trial {trial.number}, repeat {repeat}"
        # The epochs of an interrupted repeat are not on record, so it cannot go on from a checkpoint.
        remove_written_files(trial_folder(session.ledger.folder, trial.number, repeat))
        curve = Curve([], session.objective)

        def on_epochs(new: Epochs) -> bool:
            curve.extend(new)
            return False

        def on_done(outcomes: list[Outcome], _worker: str) -> None:
            outcome = session.objective.judge(curve.completed(outcomes[0]), trial.params)
            if outcome.status is Status.OK:
                goals = {goal.metric: outcome.metrics[goal.metric] for goal in session.objective.goals}
                session.observer.notice(f"{name}: {describe(goals)}")
            else:
                session.observer.notice(f"warning: {name} ended as {outcome.status}: {outcome.error or '-'}")
            # A lost worker says nothing of the configuration, and `resume` makes up for that repeat.
            if outcome.status is not Status.LOST:
                self._note(trial, repeat, outcome)

        seed = Random(f"{session.seed} repeat {repeat}").getrandbits(31)
        job = Job(trial.params, seed, number=trial.number, repeat=repeat)
        return Task(f"{name}: {describe(trial.params)}", [job], on_done, on_epochs=on_epochs)

    def _note(self, trial: Trial, repeat: int, outcome: Outcome) -> None:
        fact = self._facts[_fact(trial)] = self._of(trial)
        run = {"status": outcome.status.value, "metrics": outcome.metrics, "error": outcome.error}
        fact["runs"][str(repeat)] = run
        self._session.ledger.set_facts(**{_fact(trial): fact})

    def averaged(self, trial: Trial) -> Trial:
        """Without a successful repeat, it keeps its first metrics."""
        runs = self._of(trial)["runs"].values()
        results = [run["metrics"] for run in runs if run["status"] == Status.OK]
        metrics = _means(trial.metrics, results) if results else dict(trial.metrics)
        if BEST_EPOCH in trial.metrics:  # which belongs with the trial's own epochs and files
            metrics[BEST_EPOCH] = trial.metrics[BEST_EPOCH]
        for name in (goal.metric for goal in self._session.objective.goals):
            if len(values := [each[name] for each in results]) > 1:
                metrics[f"{name}_stderr"] = statistics.stdev(values) / math.sqrt(len(values))
            metrics[f"first_{name}"] = trial.metrics[name]
        metrics[REPEATS] = len(results)
        if failed := len(runs) - len(results):
            metrics[FAILED_REPEATS] = failed
        return replace(trial, metrics=metrics, finalist=True)


def _means(first: Mapping[str, Any], results: Sequence[Mapping[str, Any]]) -> Metrics:
    """What is no number in every result stays as it was at first."""
    means = dict(first)
    for name, own in first.items():
        values = [each.get(name) for each in results]
        if all(map(is_number, values)):
            means[name] = statistics.mean(values)  # type: ignore[type-var]
        elif all(isinstance(each, Mapping) for each in (own, *values)):
            means[name] = _means(own, [each[name] for each in results])
    return means
