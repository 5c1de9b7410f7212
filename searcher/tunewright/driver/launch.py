"""Brings a checked search to its workers: it opens the ledger and the pool, and records each session."""

import copy
import hashlib
import importlib
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from tunewright.config.search import Search, SearchPlan
from tunewright.core.code_digest import code_digest
from tunewright.core.errors import InputError, TunewrightError, suggest
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Problem, Trial
from tunewright.core.workers import Observer, Observers
from tunewright.driver.kept_files import marked, set_strays_aside
from tunewright.driver.known_results import KnownResults
from tunewright.driver.mending import Mending
from tunewright.driver.procedure import run_campaigns, run_search
from tunewright.driver.provenance import SearchSource, first_metadata
from tunewright.driver.warm_start import priors_of
from tunewright.executors.choice import EXECUTORS, open_pool
from tunewright.executors.package import Package
from tunewright.executors.ray.cluster import joins_a_cluster
from tunewright.executors.worker.claims import run_name
from tunewright.formats.yaml import dump_document
from tunewright.ledger import Ledger
from tunewright.ledger.metadata import CALLABLE, FINISHED, INTERRUPTED, RunMetadata, view_command
from tunewright.progress import Progress
from tunewright.study.session import Session
from tunewright.trackers import Tracker

# A search this short has little or no use for the surrogate of `guided`.
_FEW_TRIALS = 10


class Launch:
    """Whatever is wrong with the input is raised on construction, before a folder or a cluster exists."""

    def __init__(
        self,
        command: Literal["run", "profile"],
        definition: Search,
        executor: str,
        address: str | None,
        progress: bool,
        on_trial: Callable[[Trial], object] | None = None,
    ) -> None:
        if not (on_trial is None or callable(on_trial)):
            raise InputError(f"should be a function that takes a trial, not {on_trial!r}", "on_trial")
        self._callbacks: list[Callable[[Trial], object]] = [*definition.trackers()]
        self._callbacks += [on_trial] if on_trial else []
        self._mending: Mending | None = None
        if executor not in EXECUTORS:
            raise InputError(f"unknown executor `{executor}`; {suggest(executor, EXECUTORS)}")
        if executor == "local" and address:
            raise InputError("the local executor joins no cluster; drop the address or the executor")
        self._command, self._search, self._executor, self._address = command, definition, executor, address
        self._observer = Progress() if progress else Observer()
        problems = definition.problems() if command == "profile" else [definition.problem()]
        self._priors = priors_of(definition)
        self._plan: SearchPlan | None = None
        if definition.timed and executor == "ray" and joins_a_cluster(address):
            # What is valid depends on a device that this machine may not have.
            definition.space({}, _first_fitting(definition, problems, device={}))
        else:
            self._plan = plan_here(definition, problems)
        self._package = Package.of(
            definition.trainable, definition.folder, definition.hashes, definition.timeout
        )
        self._package = replace(self._package, environment=definition.environment)

    def start(self, source: SearchSource, out: str | Path | None) -> Path:
        """Runs it in a new folder, which it returns."""
        folder = Path(out) if out else new_run_folder(self._search.name)
        metadata = first_metadata(self._search, source, folder, self._command, self._executor)
        with Ledger.create(folder, metadata.facts()) as ledger:
            self._observer.notice(f"Recording to {folder}")
            ledger.record(RunMetadata(callable_digest=self._callable_digest()))
            self._run(ledger)
        return folder

    def resume(self, ledger: Ledger, mending: Mending) -> None:
        self._mending = mending
        mending.record_edits(self._observer)
        if ledger.metadata().callable_digest != self._callable_digest():
            ledger.record(RunMetadata(callable_digest=None))
        self._run(ledger)

    def _callable_digest(self) -> str | None:
        is_callable = self._search.document["trainable"] == CALLABLE
        return hashlib.sha256(self._package.trainable).hexdigest() if is_callable else None

    def _run(self, ledger: Ledger) -> None:
        self._observer.notice(f"Watch it with: {view_command(ledger.folder)}")
        observers = Observers(self._observer, _WorkerNotes(ledger))
        observers.members += map(_Callback, self._callbacks)
        with recorded_session(ledger), marked(ledger.folder) as mark:
            set_strays_aside(ledger.folder, {each.number for each in ledger.started()} | ledger.numbers())
            self._run_on_workers(ledger, observers, mark)
        for callback in self._callbacks:
            if isinstance(callback, Tracker):
                callback.log_run(ledger.folder)  # what it missed while it was down

    def _run_on_workers(self, ledger: Ledger, observers: Observers, mark: Path) -> None:
        definition = self._search
        # A worker on another machine imports copies of these.
        sent = (Path(*place).resolve() for place in self._package.modules)
        observers.imported({str(path): code_digest(path) for path in sent})
        pool = open_pool(
            self._executor,
            replace(self._package, run=run_name(ledger.folder), run_mark=mark, trial=definition.trial),
            observers,
            definition.resources,
            timed=definition.timed,
            name=definition.name,
            objective=definition.objective,
            address=self._address,
        )
        with pool as workers, definition.error_context():
            self._import_the_surrogate()
            if self._mending:
                self._mending.record_plans(observers)
            ledger.record(
                RunMetadata(
                    search=dump_document(definition.document),
                    address=self._address,
                    dashboard=workers.dashboard,
                )
            )
            observers.members.append(workers.meter(ledger.path.parent.name, ledger.status_counts()))
            known = KnownResults(definition, ledger, observers).about
            session = Session(
                ledger, workers, definition.objective, definition.options.seed, observers, known
            )
            if self._command == "profile":
                run_campaigns(session, definition, self._priors)
            else:
                try:
                    run_search(session, definition, self._plan, self._priors)
                finally:
                    self._write_result_files(ledger)

    def _import_the_surrogate(self) -> None:
        """While a kernel's workers start. Later its device would stand idle for that second."""
        options = self._search.options
        trials = options.planned_trials(self._plan.size if self._plan else None)
        if self._search.timed and options.strategy == "guided" and (trials is None or trials > _FEW_TRIALS):
            importlib.import_module("tunewright.strategies.guided.acquisition")

    def _write_result_files(self, ledger: Ledger) -> None:
        for name, text in self._search.trainable.result_files(_UnreadTrials(ledger)).items():
            path = ledger.path.with_name(name)
            try:
                path.write_text(text, encoding="utf-8")
            except OSError as error:
                raise TunewrightError(
                    f"{path} cannot be written ({error.strerror}); `resume` tries again"
                ) from None
            self._observer.notice(f"Wrote {path}")


class _UnreadTrials(Sequence[Trial]):
    """Read on first use, since most trainables write no files."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @cached_property
    def _trials(self) -> list[Trial]:
        return self._ledger.trials(logs=False)

    def __getitem__(self, index: Any) -> Any:
        return self._trials[index]

    def __len__(self) -> int:
        return len(self._trials)


def plan_here(definition: Search, problems: Sequence[Problem | None], count_seconds: float = 1) -> SearchPlan:
    """Checks every problem against this machine's device, and plans the first that fits."""
    definition.check_all(problems[1:])
    return definition.plan(None, _first_fitting(definition, problems), count_seconds)


def _first_fitting(
    definition: Search, problems: Sequence[Problem | None], device: DeviceDescription | None = None
) -> Problem | None:
    """With none that fits it is the first, so that planning says why."""
    return next(
        (each for each in problems if each and not definition.why_unsupported(device, each)), problems[0]
    )


def new_run_folder(name: str) -> Path:
    stem = f"{Path(name).name}-{time.strftime('%Y%m%d-%H%M%S')}"
    candidates = (Path("runs", f"{stem}-{count}" if count else stem) for count in itertools.count())
    return next(folder for folder in candidates if not folder.exists())


class _Callback(Observer):
    def __init__(self, on_trial: Callable[[Trial], object]) -> None:
        self._on_trial = on_trial

    def trial(self, trial: Trial) -> None:
        self._on_trial(copy.deepcopy(trial))


class _WorkerNotes(Observer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def workers(self, names: Sequence[str]) -> None:
        self._ledger.record(RunMetadata(workers=list(names)))

    def imported(self, digests: Mapping[str, str]) -> None:
        metadata = self._ledger.metadata()
        new = {}
        for path, digest in digests.items():
            if metadata.imported.get(path, digest) != digest:
                raise TunewrightError(f"{path} changed during the run; undo that and resume")
            # What only a worker's machine has could not be checked on resuming.
            if path not in metadata.imported and path not in metadata.hashes and Path(path).is_file():
                new[path] = digest
        if new:
            self._ledger.record(RunMetadata(imported=metadata.imported | new))


@contextmanager
def recorded_session(ledger: Ledger, ending: Callable[[], str] = lambda: FINISHED) -> Iterator[None]:
    """Records what `status` tells of a driver: since when it runs, and how it ended."""
    metadata, now = ledger.metadata(), time.time()
    ledger.record(RunMetadata(sitting_began_at=now, ending=None, workers=[], dashboard=None))
    if metadata.sessions is not None:  # or the list would lack the sessions of an earlier release
        ledger.record(RunMetadata(sessions=[*metadata.sessions, now]))
    try:
        yield
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        # The ledger itself may be what failed.
        with suppress(TunewrightError):
            ledger.record(
                RunMetadata(ending=INTERRUPTED if interrupted else str(error) or type(error).__name__)
            )
            if interrupted:
                error.add_note(
                    f"Finished trials are recorded. Go on with: {metadata.resume_command(ledger.path.parent)}"
                )
        raise
    ledger.record(RunMetadata(ending=ending()))
