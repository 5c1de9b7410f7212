"""Starts, resumes and checks searches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tunewright.api.run import PROFILES_NAME, Run
from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.core.trial import Trial
from tunewright.driver.launch import Launch, plan_here
from tunewright.driver.mending import Mending, with_added_trials
from tunewright.driver.provenance import SearchSource, stored_search
from tunewright.driver.warm_start import priors_of
from tunewright.executors.ray.cluster import connected
from tunewright.ledger import Ledger
from tunewright.ledger.metadata import CALLABLE
from tunewright.progress import Progress

_CHECK_COUNT_SECONDS = 20


def search(
    source: SearchSource,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    executor: str = "ray",
    address: str | None = None,
    progress: bool = True,
    on_trial: Callable[[Trial], object] | None = None,
) -> Run:
    """Runs a search to its end.

    `source` is a search file, or a dict of its keys. `out` is the run's folder, by default a new one under
    `runs/`. `overrides` replace keys, as in `{"search.budget": 20}`. `executor` is "ray" or "local", and
    `address` is that of a Ray cluster to join. `progress` shows it on standard error. `on_trial` is called
    in this process with each trial once it is recorded; what it raises ends the search.
    """
    launch = Launch("run", Search.load(source, overrides), executor, address, progress, on_trial)
    return _finished(launch.start(source, out))


def profile(
    source: SearchSource,
    out: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    executor: str = "ray",
    address: str | None = None,
    progress: bool = True,
    on_trial: Callable[[Trial], object] | None = None,
) -> Run:
    """Tunes a kernel over the search's `shapes` and trains the selector. The arguments are `search`'s."""
    launch = Launch("profile", Search.load(source, overrides), executor, address, progress, on_trial)
    return _finished(launch.start(source, out))


def resume(
    folder: str | Path,
    *,
    overrides: Mapping[str, Any] | None = None,
    executor: str | None = None,
    address: str | None = None,
    progress: bool = True,
    on_trial: Callable[[Trial], object] | None = None,
    trainable: Callable[..., Any] | None = None,
    retry: str | Iterable[str] = (),
    accept_changes: bool = False,
    add_trials: int | None = None,
) -> Run:
    """Goes on with the run in `folder`, by default on the executor and the cluster that it had.

    If it was started with a function or a class, pass that again as `trainable`. `retry` names the
    statuses whose configurations run again; "failed" stands for every kind of failure. `accept_changes` goes
    on after an edit of sources, data, settings or the search file. `add_trials` adds to the budget.
    `overrides` may widen the space. The rest is as in `search`.
    """
    with Ledger.open(Path(folder), write=True) as ledger:
        if ledger.damage and progress:
            Progress().notice(ledger.damage)
        metadata = ledger.metadata()
        if (metadata.trainable == CALLABLE) != (trainable is not None):
            raise InputError(
                "needs `tunewright.resume(folder, trainable=...)` "
                "if, and only if, it was started with a callable",
                file=str(folder),
            )
        overrides = with_added_trials(overrides or {}, add_trials, ledger)
        definition, changes = stored_search(
            Path(folder), metadata, overrides, trainable, accept=accept_changes
        )
        mending = Mending(ledger, definition, changes, retry, trainable)
        executor = executor or ("ray" if address else metadata.executor)
        address = address or (metadata.address if executor == "ray" else None)
        Launch(metadata.command, definition, executor, address, progress, on_trial).resume(ledger, mending)
    return _finished(Path(folder))


def check(source: SearchSource, *, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Validates a search without starting anything, and describes it. The arguments are `search`'s."""
    definition = Search.load(source, overrides)
    problems = definition.problems() if definition.has_shapes else [definition.problem()]
    plan = plan_here(definition, problems, _CHECK_COUNT_SECONDS)
    priors_of(definition)
    definition.trackers()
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


@contextmanager
def cluster(address: str | None = None) -> Iterator[None]:
    """Keeps one Ray cluster, and its dashboard, up for all the searches in a `with` block."""
    with connected(address, Progress()):
        yield


def _finished(folder: Path) -> Run:
    run = Run(folder)
    if run.is_campaign and any(trial.ok for trial in run.trials):
        run.export("profiles", folder / PROFILES_NAME)
    return run
