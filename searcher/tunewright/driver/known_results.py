"""Finds the results of priors that a search would only get again, were it to run those configurations."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tunewright.config.search import Search
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Params, Scope, Status, Trial
from tunewright.core.values import canonical
from tunewright.core.workers import Observer
from tunewright.driver.edits import differing, keeping_former_settings
from tunewright.driver.provenance import Changes
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger import Ledger, Started
from tunewright.ledger.metadata import CALLABLE, Origin, RunMetadata

# Other failures may be the machine's, or the time-out's.
_VERDICTS = (Status.OK, Status.INVALID, Status.BUILD_FAILED, Status.WRONG_RESULT)


class KnownResults:
    def __init__(self, definition: Search, ledger: Ledger, observer: Observer) -> None:
        self._definition, self._ledger, self._observer = definition, ledger, observer

    def about(self, scope: Scope) -> list[tuple[Origin, Trial]]:
        """Those in this search's space that the run lacks, best first, each as it first ended."""
        if not self._runs:
            return []
        own = self._ledger.metadata()
        device = next((each for each in own.devices if each["kind"] == scope.device_kind), None)
        space, _ = self._definition.space(device, scope.problem)
        had: list[Trial | Started] = [
            *self._ledger.trials(scope.device_kind, scope.problem, logs=False),
            *self._ledger.started(),
        ]
        seen = {space.find(own.former_values | each.params) for each in had if each.scope == scope}
        known = []
        for folder, theirs in self._runs.items():
            with Ledger.open(folder) as ledger:
                for number, params in self._candidates(ledger, theirs, scope, space):
                    if (point := space.find(params)) in seen or not (trial := ledger.trial(number)):
                        continue
                    if trial := self._judged(replace(trial, params=params)):
                        seen.add(point)
                        origin = Origin(run=str(folder), number=number, seed=theirs.seed_of(number))
                        known.append((origin, trial))
        ranked = self._definition.objective.rank(trial for _, trial in known)
        places = {id(trial): place for place, trial in enumerate(ranked)}
        return sorted(known, key=lambda pair: places.get(id(pair[1]), len(places)))

    def _candidates(
        self, ledger: Ledger, theirs: RunMetadata, scope: Scope, space: Space
    ) -> Iterator[tuple[int, Params]]:
        statuses = [*_VERDICTS, *([Status.PRUNED] if self._definition.options.early_stopping else [])]
        trials = ledger.trials(scope.device_kind, scope.problem, logs=False)
        former = {name: value for name, value in theirs.former_values.items() if name in space.names}
        for trial in sorted(trials, key=lambda trial: trial.number):
            stands = trial.number not in theirs.replaced and not theirs.edits_after(trial.number)
            if not (stands and trial.scope == scope and trial.status in statuses):
                continue
            # A later round may have found a finalist wrong, which its first result does not say.
            if trial.error and (first := ledger.trial(trial.number)) and first.ok:
                continue
            had = former | trial.params
            if space.find(had) is None:
                continue
            params = space.snap(had)
            if trial.params.keys() <= params.keys() and canonical(had | params) == canonical(had):
                yield trial.number, params

    def _judged(self, trial: Trial) -> Trial | None:
        """None if it lacks our metrics. Under our `require`, another of its epochs may be the best."""
        objective = self._definition.objective
        judged = objective.judge(Outcome(trial.status, trial.metrics, epochs=trial.epochs), trial.params)
        has_metrics = trial.error or all(goal.metric in trial.metrics for goal in objective.goals)
        return (
            replace(trial, metrics=judged.metrics) if has_metrics and judged.status is trial.status else None
        )

    @cached_property
    def _runs(self) -> dict[Path, RunMetadata]:
        """The priors that are runs of the same thing."""
        runs = {}
        for name in self._definition.options.prior:
            path = (self._definition.folder / name).resolve()
            folder = path.parent if path.name == LEDGER_NAME else path
            if not folder.is_dir():
                continue
            with Ledger.open(folder) as ledger:
                theirs = ledger.metadata()
            if difference := self._difference(theirs):
                self._observer.notice(
                    f"The prior {name} only steers the search, as it differs in {difference}."
                )
            else:
                runs[folder] = theirs
        return runs

    def _difference(self, theirs: RunMetadata) -> str | None:
        definition, own = self._definition, self._ledger.metadata()
        is_same_object = own.callable_digest and own.callable_digest == theirs.callable_digest
        if theirs.trainable != own.trainable or (own.trainable == CALLABLE and not is_same_object):
            return "`trainable`"
        # A prior that was widened still has the settings that became parameters.
        ours = {"settings": own.settings, "space": definition.document.get("space")}
        widened = (
            keeping_former_settings(ours, {"settings": theirs.settings}) if theirs.former_values else ours
        )
        if canonical(theirs.settings) != canonical(widened["settings"]):
            return "`settings`"
        if "runtime_env" in (keys := differing(theirs.document, definition.document)):
            return "`runtime_env`"
        if files := Changes(theirs, definition.folder).files(definition.hashes):
            return next(iter(files))
        if not theirs.has("imported") and not theirs.has("code_hashes"):
            return "its release, which did not record the modules that trials imported"
        # Which epoch's metrics a trial has depends on it.
        if "objective" in keys and any(
            "at" in (each.get("objective") or {}) for each in (theirs.document, definition.document)
        ):
            return "`objective`"
        if definition.timed and (
            theirs.method != own.method
            or theirs.document.get("resources") != definition.document.get("resources")
        ):
            return "`resources` or its way of timing"
        return None
