"""Starts and resumes searches: checks the input, opens the ledger, brings up workers and runs."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tunewright.api.run import PROFILES_NAME, Run
from tunewright.api.run_status import FINISHED, resume_command
from tunewright.config.file import with_overrides
from tunewright.config.search import CALLABLE, Plan, Search
from tunewright.core.errors import InputError, TunewrightError, suggest
from tunewright.core.trainable import DeviceDescription, KernelTrainable
from tunewright.core.trial import Problem, Trial
from tunewright.core.workers import Observer, Observers
from tunewright.driver.procedure import conduct_campaigns, conduct_search
from tunewright.driver.provenance import Changes, file_facts, package_versions, project_folder, shape_tables
from tunewright.driver.warm_start import Priors
from tunewright.executors.choice import EXECUTORS, open_pool
from tunewright.executors.package import Package, hash_files
from tunewright.executors.ray.cluster import connected, joins_a_cluster
from tunewright.formats.yaml import dump_document, parse_document
from tunewright.ledger import Ledger
from tunewright.progress import Progress
from tunewright.study.session import Session


class _WorkerNotes(Observer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def workers(self, names: Sequence[str]) -> None:
        self._ledger.set_facts(workers=list(names))


@contextmanager
def recorded_sitting(ledger: Ledger) -> Iterator[Observer]:
    """A driver that is killed outright leaves `ending` null."""
    ledger.set_facts(sitting_began_at=time.time(), ending=None, workers=[], dashboard=None)
    try:
        yield _WorkerNotes(ledger)
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        # The ledger itself may be what failed.
        with suppress(TunewrightError):
            ledger.set_facts(ending="interrupted" if interrupted else str(error) or type(error).__name__)
            if interrupted:
                resume = resume_command(ledger.path.parent, ledger.facts())
                error.add_note(f"Finished trials are recorded. Go on with: {resume}")
        raise
    ledger.set_facts(ending=FINISHED)


Source = str | Path | Mapping[str, Any]
_CHECK_COUNT_SECONDS = 20
# The default when runs did not yet record their strategy.
_FORMER_STRATEGY = "genetic"


def search(
    source: Source,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    executor: str = "ray",
    address: str | None = None,
    progress: bool = True,
) -> Run:
    """Runs the search in a file or a dict. `out` defaults to a new folder under `runs/`."""
    return _Launch("run", Search.load(source, overrides), executor, address, progress).start(source, out)


def profile(
    source: Source,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    executor: str = "ray",
    address: str | None = None,
    progress: bool = True,
) -> Run:
    """Tunes a kernel over the search's `shapes` and trains the selector."""
    return _Launch("profile", Search.load(source, overrides), executor, address, progress).start(source, out)


def resume(
    folder: str | Path,
    *,
    overrides: Mapping[str, Any] | None = None,
    executor: str | None = None,
    address: str | None = None,
    progress: bool = True,
    trainable: Callable[..., Any] | None = None,
) -> Run:
    """Goes on with a run. If it was started with a callable, pass that again as `trainable`."""
    with Ledger.open(Path(folder), write=True) as ledger:
        observer = Progress() if progress else Observer()
        if ledger.damage:
            observer.notice(ledger.damage)
        facts = ledger.facts()
        stored = parse_document(facts["search"])
        if (stored["trainable"] == CALLABLE) != (trainable is not None):
            raise InputError(
                "needs `tunewright.resume(folder, trainable=...)` "
                "if, and only if, it was started with a callable",
                file=str(folder),
            )
        document = with_overrides(stored, overrides or {})
        if isinstance(options := document.get("search") or {}, dict) and "strategy" not in options:
            document["search"] = {"strategy": facts.get("strategy", _FORMER_STRATEGY), **options}
        project = project_folder(facts, Path(folder))
        changes = Changes(facts, project)
        executor = executor or ("ray" if address else facts["executor"])
        address = address or (facts.get("address") if executor == "ray" else None)
        try:
            definition = Search(document, project, str(folder), trainable)
            definition.name = facts["name"]
            if isinstance(definition.trainable, KernelTrainable):
                definition.trainable.timing_method = ledger.metadata().method
            launch = _Launch(facts["command"], definition, executor, address, progress)
        except InputError:
            changes.refuse_files()
            raise
        with definition.error_context():
            changes.refuse(definition, launch.hashes)
        if edits := changes.ignored_edits():
            observer.notice(edits)
        ledger.set_facts(
            **launch.whereabouts(Path(folder)), **({"file": str(changes.file)} if changes.file else {})
        )
        launch.run(ledger)
    return _finished(Path(folder))


def check(source: Source, *, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Validates a search without starting anything, and describes it."""
    definition = Search.load(source, overrides)
    problems = definition.problems() if definition.has_shapes else [definition.problem()]
    plan = _plan_here(definition, problems, _CHECK_COUNT_SECONDS)
    _priors(definition)
    return {
        "name": definition.name,
        "trainable": definition.document["trainable"],
        "parameters": plan.space.names,
        "size": plan.size,
        "combinations": None if plan.space.continuous else plan.space.combinations,
        "strategy": definition.options.strategy,
        "budget": definition.options.trial_limit,
        "objective": definition.objective.spec(),
    }


def cluster(address: str | None = None) -> AbstractContextManager[None]:
    """Keeps one Ray cluster, and its dashboard, up for all the searches in a `with` block."""
    return connected(address, Progress())


class _Launch:
    """Whatever is wrong with the input is raised on construction, before a folder or a cluster exists."""

    def __init__(
        self, command: str, definition: Search, executor: str, address: str | None, progress: bool
    ) -> None:
        if executor not in EXECUTORS:
            raise InputError(f"unknown executor `{executor}`; {suggest(executor, EXECUTORS)}")
        if executor == "local" and address:
            raise InputError("the local executor joins no cluster; drop the address or the executor")
        self._command, self._search, self._executor, self._address = command, definition, executor, address
        self._observer = Progress() if progress else Observer()
        problems = definition.problems() if command == "profile" else [definition.problem()]
        self._priors = _priors(definition)
        self._plan: Plan | None = None
        if definition.timed and executor == "ray" and joins_a_cluster(address):
            # What is valid depends on a device that this machine may not have.
            definition.space({}, _first_fitting(definition, problems, device={}))
        else:
            self._plan = _plan_here(definition, problems)
        self.hashes = hash_files(definition.files)
        self._package = Package.of(definition.trainable, definition.folder, self.hashes, definition.timeout)

    def whereabouts(self, run_folder: Path) -> dict[str, Any]:
        """The facts that say which files the run uses, and where they are."""
        return {
            "folder": str(self._search.folder),
            "run_folder": str(run_folder.resolve()),
            "hashes": self.hashes,
            "shape_tables": shape_tables(self._search) if self._command == "profile" else {},
        }

    def start(self, source: Source, out: str | Path | None) -> Run:
        definition = self._search
        folder = Path(out) if out else new_run_folder(definition.name)
        facts = {
            "command": self._command,
            "name": definition.name,
            "search": dump_document(definition.document),
            "trainable": definition.document["trainable"],
            "settings": definition.trainable.settings,
            "objective": definition.objective.spec(),
            "seed": definition.options.seed,
            "executor": self._executor,
            "strategy": definition.options.strategy,
            "versions": package_versions(),
            "started_at": time.time(),
            "devices": [],
            "total": None,
            **self.whereabouts(folder),
            **({} if isinstance(source, Mapping) else file_facts(definition, Path(source))),
        }
        if isinstance(definition.trainable, KernelTrainable):
            facts["timing_method"] = dict(definition.trainable.timing_method)
        with Ledger.create(folder, facts) as ledger:
            self._observer.notice(f"Recording to {folder}")
            self.run(ledger)
        return _finished(folder)

    def run(self, ledger: Ledger) -> None:
        with recorded_sitting(ledger) as recorder:
            self._conduct(ledger, Observers(self._observer, recorder))

    def _conduct(self, ledger: Ledger, observers: Observers) -> None:
        definition = self._search
        pool = open_pool(
            self._executor,
            self._package,
            observers,
            definition.resources,
            timed=definition.timed,
            name=definition.name,
            objective=definition.objective,
            address=self._address,
        )
        with pool as workers, definition.error_context():
            ledger.set_facts(
                search=dump_document(definition.document), address=self._address, dashboard=workers.dashboard
            )
            observers.members.append(workers.meter(ledger.path.parent.name, ledger.status_counts()))
            session = Session(ledger, workers, definition.objective, definition.options.seed, observers)
            if self._command == "profile":
                conduct_campaigns(session, definition, self._priors)
            else:
                try:
                    conduct_search(session, definition, self._plan, self._priors)
                finally:
                    self._write_result_files(ledger)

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


def _plan_here(definition: Search, problems: Sequence[Problem | None], count_seconds: float = 1) -> Plan:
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


def _finished(folder: Path) -> Run:
    run = Run(folder)
    if run.is_campaign and any(trial.ok for trial in run.trials):
        run.export("profiles", folder / PROFILES_NAME)
    return run


def _priors(definition: Search) -> Priors:
    try:
        return Priors([definition.folder / name for name in definition.options.prior], definition.objective)
    except InputError as error:
        raise InputError(str(error), "search.prior", definition.origin) from None
