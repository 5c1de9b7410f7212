"""Mends a run that goes on: it checks and records edits, a wider space, new options and retries."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from tunewright.config.search import Search
from tunewright.core.errors import InputError, suggest
from tunewright.core.trial import Params, Scope, Status, Trial, describe
from tunewright.core.workers import Observer
from tunewright.driver.edits import described, differing, keeping_former_settings, with_keys
from tunewright.driver.provenance import FIXED_KEYS, SPACE_KEYS, Changes, paths_metadata, project_folder
from tunewright.driver.widening import require_wider
from tunewright.formats.yaml import dump_document
from tunewright.ledger import Ledger, Started
from tunewright.ledger.metadata import Change, RunMetadata, ScopeProgress, Tuned
from tunewright.strategies.options import SearchOptions
from tunewright.study.repeats import without_failed_repeats

_FAILURES = frozenset(Status) - {Status.OK, Status.PRUNED, Status.STOPPED}
_SHOWN_FILES = 10
# How many shapes of each operation and type have their old and new space compared.
_COMPARED_SHAPES = 2


def statuses_to_retry(names: str | Iterable[str]) -> set[Status]:
    """Each name may be a list with commas."""
    known = [status.value for status in Status if status is not Status.OK]
    given = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    statuses: set[Status] = set()
    for name in ",".join(map(str, given)).lower().replace("-", "_").replace(",", " ").split():
        if name == Status.OK:
            raise InputError("a trial that succeeded is not replaced; `rerun` runs one again", "--retry")
        if name not in known:
            raise InputError(f"unknown status `{name}`; {suggest(name, known)}", "--retry")
        statuses |= _FAILURES if name == Status.FAILED else {Status(name)}
    return statuses


def with_added_trials(overrides: Mapping[str, Any], count: int | None, ledger: Ledger) -> Mapping[str, Any]:
    """The overrides, with a budget that is larger by `count`."""
    if count is None:
        return overrides
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise InputError(f"should be a whole number above 0, not {count!r}", "--add-trials")
    if "search.budget" in map(str.lower, overrides):
        raise InputError("and `search.budget` both set the budget; keep one", "--add-trials")
    metadata = ledger.metadata()
    options = SearchOptions.model_validate(
        {"strategy": metadata.strategy or "genetic"} | (metadata.document.get("search") or {})
    )
    options.load_strategy(project_folder(metadata, ledger.folder))
    if not options.trial_limit:
        raise InputError(
            "this run has no budget to add to; widen its space, or raise `search.time`", "--add-trials"
        )
    return {**overrides, "search.budget": options.trial_limit + count}


class Mending:
    """What cannot be mended is refused on construction, before anything is recorded."""

    def __init__(
        self,
        ledger: Ledger,
        definition: Search,
        changes: Changes,
        retry: str | Iterable[str] = (),
        function: Callable[..., Any] | None = None,
    ) -> None:
        self._ledger, self._definition, self._changes = ledger, definition, changes
        self._metadata, self._statuses = ledger.metadata(), statuses_to_retry(retry)
        self._stored = changes.stored
        self._document = keeping_former_settings(definition.document, self._stored)
        self._differing = differing(self._stored, self._document)
        is_needed = self._statuses or self._differing.intersection(FIXED_KEYS)
        self._trials = ledger.trials(logs=False) if is_needed else []
        self._former_values: Params = {}
        with definition.error_context():
            self._require_the_same_problem()
            if self._differing.intersection(SPACE_KEYS):
                self._require_a_wider_space(function)

    def _require_the_same_problem(self) -> None:
        then = next((trial.problem for trial in self._trials if trial.problem), None)
        if then and not self._metadata.is_campaign and (now := self._definition.problem()) != then:
            raise InputError(
                f"the run was timed on {then}, and times on {now} could not be ranked with those; "
                "undo that, or start a new run with this one under `search.prior`",
                "settings",
            )

    def _require_a_wider_space(self, function: Callable[..., Any] | None) -> None:
        new = self._definition
        old = Search(with_keys(self._document, self._stored, SPACE_KEYS), new.folder, new.origin, function)
        device: dict[str, Any] | None = {} if new.timed else None
        kinds: dict[Any, list[Any]] = {}
        for problem in new.problems() if self._metadata.is_campaign else [new.problem()]:
            if not (problem and new.why_unsupported(device, problem)):
                kinds.setdefault(problem and (problem.operation, problem.dtype), []).append(problem)
        handed_out: list[Trial | Started] = [*self._trials, *self._ledger.started()]
        settings = {**(self._metadata.settings or {}), **(self._stored.get("settings") or {})}
        for problem in (problem for group in kinds.values() for problem in group[:_COMPARED_SHAPES]):
            earlier = self._metadata.former_values
            before, after = old.space(device, problem)[0], new.space(device, problem)[0]
            recorded = [
                before.snap(params)
                for each in handed_out
                if before.find(params := earlier | each.params) is not None
            ]
            self._former_values |= require_wider(before, after, recorded, settings | earlier)

    def record_edits(self, observer: Observer) -> None:
        """What the results depend on. It comes before the workers start, as their imports are checked."""
        definition, changes, metadata = self._definition, self._changes, self._metadata
        if ignored := changes.ignored_edits():
            observer.notice(ignored)
        files = changes.edited_files(definition)
        edits = [
            *described(self._stored, self._document, set(FIXED_KEYS).difference(SPACE_KEYS)),
            *(f"edited {name}" for name in files[:_SHOWN_FILES]),
            *([f"and {len(files) - _SHOWN_FILES} more files"] if files[_SHOWN_FILES:] else []),
        ]
        widened = list(described(self._stored, self._document, SPACE_KEYS))
        if self._former_values:
            widened.append(f"earlier trials had {describe(self._former_values)}")
        new = self._changes_of({"edit": edits, "space": widened}, observer)
        facts = paths_metadata(definition, self._ledger.folder, metadata.command).facts()
        facts["imported"] = changes.imported_now()
        if changes.file:
            facts["file"] = str(changes.file)
        if new:
            self._reopen_shapes(
                {trial.scope for trial in self._ledger.trials(logs=False)}, search=bool(widened)
            )
            facts |= {
                "changes": [*metadata.changes, *new],
                "search": dump_document(with_keys(self._stored, self._document, FIXED_KEYS)),
                "trainable": definition.document["trainable"],
                "settings": definition.trainable.settings,
                "former_values": self._former_values | metadata.former_values,
            }
        self._ledger.record(RunMetadata(**facts))
        self._warn_if_spent(observer, bool(widened))

    def _warn_if_spent(self, observer: Observer, is_wider: bool) -> None:
        metadata, limit = self._metadata, self._definition.options.trial_limit
        spent = len(self._trials) - len(metadata.retries) - len(metadata.taken_over)
        if is_wider and limit and spent >= limit and not metadata.is_campaign:
            observer.notice(f"The budget of {limit} is used up; search the wider space with --add-trials N.")

    def record_plans(self, observer: Observer) -> None:
        """The new options and the retries. It waits for the workers, so options that fail are not kept."""
        metadata, options = self._ledger.metadata(), self._definition.options
        # The stored search may lack the strategy that the run has had all along.
        search = {"strategy": metadata.strategy or options.strategy, **(self._stored.get("search") or {})}
        new_search = {"strategy": options.strategy, **(self._document.get("search") or {})}
        keys = self._differing.difference(FIXED_KEYS)
        changed = list(
            described(self._stored | {"search": search}, self._document | {"search": new_search}, keys)
        )
        failed = [
            trial
            for trial in self._trials
            if trial.status in self._statuses and trial.number not in metadata.replaced
        ]
        failed.sort(key=lambda trial: trial.number)
        repeats = without_failed_repeats(self._ledger.facts(), self._statuses)
        if self._statuses and not (failed or repeats):
            observer.notice("No trial ended so, and none is retried.")
        first = max([-1, *self._ledger.numbers(), *(each.number for each in self._ledger.started())]) + 1
        retries = [Started(number, trial.scope, trial.params) for number, trial in enumerate(failed, first)]
        statuses = ", ".join(sorted({trial.status.value for trial in failed}))
        retried = [f"retried {len(failed)} that ended as {statuses}"] if failed else []
        retried += [f"retried the failed {name}" for name in repeats]
        new = self._changes_of({"options": changed, "retry": retried}, observer)
        self._reopen_shapes({trial.scope for trial in failed}, search=False)
        facts = RunMetadata(
            search=dump_document(self._document),
            file_search=self._changes.file_search() if self._changes.file else None,
            changes=[*metadata.changes, *new],
            retries=metadata.retries | dict(enumerate((trial.number for trial in failed), first)),
            **repeats,
        )
        self._ledger.record_with(facts, started=retries)

    def _changes_of(
        self, found: Mapping[Literal["edit", "space", "options", "retry"], Sequence[str]], observer: Observer
    ) -> list[Change]:
        numbers = self._ledger.numbers()
        first = max(numbers, default=-1) + 1
        unfinished = [number for number in range(first) if number not in numbers]
        seed = self._definition.options.seed
        changes = [
            Change(
                kind=kind,
                what=list(what),
                at=time.time(),
                from_trial=first,
                unfinished=unfinished,
                seed=seed if kind == "options" else None,
            )
            for kind, what in found.items()
            if what
        ]
        for change in changes:
            observer.notice(f"Changed {change}")
        return changes

    def _reopen_shapes(self, scopes: Iterable[Scope], *, search: bool) -> None:
        """A campaign chooses these shapes' profiles again. With `search` it first uses up the budget."""
        for scope in scopes if self._metadata.is_campaign else ():
            # A shape that was tuned with another budget is searched further.
            tuned = Tuned(budget=0, profile=None) if search else None
            if (
                search
                or (before := self._ledger.metadata().progress(scope).tuned) is None
                or before.budget != 0
            ):
                self._ledger.record_progress(scope, ScopeProgress(tuned=tuned, compared=None))
