"""A search that the caller drives: it asks for configurations, runs them in its own way, and tells."""

import copy
import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from tunewright.api.run import Run
from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.core.metrics import as_metrics
from tunewright.core.trial import Outcome, Params, Scope, Status, Trial, TrialFailure
from tunewright.core.workers import Observer, Task, Workers
from tunewright.driver.launch import new_run_folder, recorded_session
from tunewright.driver.mending import Mending
from tunewright.driver.provenance import Changes, SearchSource, first_metadata
from tunewright.driver.warm_start import priors_of
from tunewright.formats.yaml import dump_document
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger import Ledger
from tunewright.ledger.metadata import CLOSED, FINISHED, RunMetadata
from tunewright.study.loop import TrialLoop
from tunewright.study.session import Session


@dataclass(frozen=True)
class AskedTrial:
    """A configuration to run. It may be copied, or sent to another process and back."""

    number: int
    params: Params = field(hash=False)
    _asker: uuid.UUID = field(repr=False)


class Study:
    """Use it in a `with` block, or call `close`. Threads may share it."""

    def __init__(
        self,
        source: SearchSource,
        out: str | Path | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        retry: str | Iterable[str] = (),
        accept_changes: bool = False,
    ) -> None:
        """The arguments are those of `search`, but the source needs no `trainable`.

        If `out` holds this search's run already, it goes on from there. The keys under `search`, such as the
        budget, may then differ, and the space may be wider. `retry` and `accept_changes` are as in `resume`.
        """
        definition = Search.load(source, overrides, ask_and_tell=True)
        with definition.error_context():
            if definition.timed:
                raise InputError("is timed on a device; use `tunewright.search` or `profile`", "trainable")
            if definition.options.early_stopping:
                raise InputError(
                    "needs epochs, which a Study is not told; remove it", "search.early_stopping"
                )
        options, plan, priors = definition.options, definition.plan(None, None), priors_of(definition).about()
        self.folder = (Path(out) if out else new_run_folder(definition.name)).absolute()
        self._id, self._lock = uuid.uuid4(), threading.RLock()
        # Each with the time at which it was asked for.
        self._open_tasks: dict[int, tuple[Task, float]] = {}
        self._exhausted = self._closed = False
        self._caller = _Caller()
        with ExitStack() as held:
            ledger = held.enter_context(_ledger_for(definition, source, self.folder, retry, accept_changes))
            total = options.planned_trials(plan.size)
            search = dump_document(definition.document)
            ledger.record(
                RunMetadata(search=search, strategy=options.strategy, default=plan.default, total=total)
            )
            held.enter_context(recorded_session(ledger, self._ending))
            self._session = Session(ledger, self._caller, definition.objective, options.seed, self._caller)
            self._loop = TrialLoop(self._session, Scope(), plan.space, options, plan.starts, priors=priors)
            held.enter_context(self._loop.shown(definition.name, plan.size))
            self._held = held.pop_all()

    def ask(self) -> AskedTrial | None:
        """The next trial, or None when the search is over. Earlier ones need not have been told.

        Under `search.patience`, those that are still out count against it, so more may follow their results.
        """
        with self._lock:
            self._require_open()
            number, task = self._loop.next_number, self._loop.next_task()
            self._exhausted = task is None
            if task is None:
                return None
            self._open_tasks[number] = task, time.monotonic()
            return AskedTrial(number, copy.deepcopy(task.jobs[0].params), self._id)

    def tell(
        self, trial: AskedTrial, result: Any = None, *, error: str | BaseException | None = None
    ) -> Trial:
        """Records what came of a trial, and returns it as recorded.

        `result` is a dict of metrics, or a number: the objective's value. For a failure, give an `error`,
        or an exception or None as the result.
        """
        with self._lock:
            self._require_open()
            if not isinstance(trial, AskedTrial):
                raise InputError(f"`tell` takes a trial that `ask` returned, not a {type(trial).__name__}")
            if trial._asker != self._id:
                raise InputError(
                    f"trial {trial.number} belongs to another study, or to an earlier opening of this one; "
                    "tell the study that asked for it"
                )
            if trial.number not in self._open_tasks:
                raise InputError(
                    f"trial {trial.number} has been told already, and a result cannot be changed"
                )
            task, asked_at = self._open_tasks[trial.number]
            outcome = self._outcome(result, error, time.monotonic() - asked_at)
            del self._open_tasks[trial.number]
            task.on_done([outcome], "caller")
            return self._caller.latest

    @property
    def run(self) -> Run:
        """The results so far, also after closing."""
        return Run(self.folder)

    @property
    def best(self) -> Trial:
        return self.run.best

    def close(self) -> None:
        """Trials that are still out are the first that `ask` gives when the study is opened again."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._lock:
            self._closed = True
            self._held.__exit__(kind, error, traceback)

    def _outcome(self, result: Any, error: str | BaseException | None, seconds: float) -> Outcome:
        if error is None and (result is None or isinstance(result, BaseException)):
            error = "it was told no result" if result is None else result
        if error is not None:
            failure = error if isinstance(error, BaseException) else TrialFailure(Status.FAILED, str(error))
            return Outcome.of_failure(failure, seconds)
        metrics = result if isinstance(result, Mapping) else {self._session.objective.metric: result}
        try:
            return Outcome(Status.OK, as_metrics(metrics), seconds=seconds)
        except TrialFailure as unstorable:
            return Outcome.of_failure(unstorable, seconds)

    def _ending(self) -> str:
        is_over = not self._open_tasks and (self._exhausted or self._loop.has_ended)
        return FINISHED if is_over else CLOSED

    def _require_open(self) -> None:
        if self._closed:
            raise InputError("the study is closed; open it again to go on", file=str(self.folder))


class _Caller(Observer, Workers):
    """Stands for the workers, and hears of each trial as it is recorded."""

    latest: Trial

    def trial(self, trial: Trial) -> None:
        self.latest = trial


def _ledger_for(
    definition: Search, source: SearchSource, folder: Path, retry: str | Iterable[str], accept: bool
) -> Ledger:
    if (folder / LEDGER_NAME).is_file():
        with ExitStack() as held:
            ledger = held.enter_context(Ledger.open(folder, write=True))
            if ledger.numbers():
                with definition.error_context():
                    changes = Changes(ledger.metadata(), definition.folder, accept=accept)
                    changes.refuse(definition)
                mending = Mending(ledger, definition, changes, retry)
                mending.record_edits(Observer())
                mending.record_plans(Observer())
                held.pop_all()
                return ledger
    return Ledger.create(folder, first_metadata(definition, source, folder, "run", "local").facts())
