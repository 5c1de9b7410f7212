"""Runs one recorded trial again in this process, where a debugger can reach it."""

import bdb
import itertools
import logging
import os
import pdb
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunewright.api.run import Run
from tunewright.config.search import Search
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trainable import Evaluator, Placement
from tunewright.core.trial import Job, Metrics, Outcome, Status, Trial, TrialFailure
from tunewright.driver.provenance import Changes, project_folder
from tunewright.executors.gpus import nvidia_entries
from tunewright.executors.resources import Share, placement_of, wanted_share
from tunewright.executors.runtime_env import Prepared
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.messages import Reported
from tunewright.ledger.metadata import CALLABLE

if TYPE_CHECKING:
    from tunewright_trainables.dump import Dump

RERUNS_NAME = "reruns"


@dataclass(frozen=True)
class Rerun:
    """A trial's new result, beside the one on record."""

    recorded: Trial
    trial: Trial
    # What it had as `current_trial().dir`. It exists only if the trial asked for it.
    dir: Path
    # What the trial raised, with its traceback.
    exception: BaseException | None = None

    def record(self) -> dict[str, Any]:
        """The JSON form that the command prints."""
        return self.trial.record() | {"dir": str(self.dir), "recorded": self.recorded.record()}


def rerun(
    folder: str | Path,
    trial: int | str = "best",
    *,
    overrides: Mapping[str, Any] | None = None,
    trainable: Callable[..., Any] | None = None,
    post_mortem: bool = False,
    dump: str | Path | None = None,
) -> Rerun:
    """Runs a trial, by its number or "best", with its seed and with the code as it is now.

    Nothing is recorded, and neither a time-out nor early stopping applies. `post_mortem` opens the debugger
    where the trial raises. `overrides` and `trainable` are as in `resume`. For a kernel, the folder `dump`
    gets the source, the compiler's line, the launches, the inputs, the outputs and the reference.
    """
    run = Run(Path(folder).absolute())
    recorded, metadata = _named(run, trial), run.metadata
    if (metadata.trainable == CALLABLE) != (trainable is not None):
        raise InputError(
            "needs `tunewright.rerun(folder, number, trainable=...)` "
            "if, and only if, it was started with a callable",
            file=str(folder),
        )
    changes = Changes(metadata, project_folder(metadata, run.folder))
    definition = changes.search(Path(folder), overrides or {}, trainable)
    if edited := changes.edited(definition):
        logging.getLogger(__name__).warning("warning: %s changed since the run", ", ".join(edited))
    places = (run.folder / RERUNS_NAME / f"{recorded.number}-{count}" for count in itertools.count(1))
    place = next(each for each in places if not each.exists())
    job = Job(recorded.params, metadata.seed_of(recorded.number), recorded.problem, number=recorded.number)
    dumped = None if dump is None else _begin_dump(Path(dump).absolute(), definition, recorded, job)
    with chdir(definition.folder), _within(definition.environment.prepare(Path("/"), None)):
        outcome, exception = _evaluated(definition, job, place, recorded.device_kind, dumped)
        if exception and post_mortem:
            pdb.post_mortem(exception.__traceback__)
    outcome = definition.objective.judge(outcome, job.params)
    result = Trial(
        *(recorded.number, recorded.params, outcome.status, outcome.metrics, outcome.error, outcome.log),
        *(outcome.epochs, outcome.seconds, time.time(), "foreground", recorded.problem),
    )
    if dumped:
        dumped.conclude(result)
    return Rerun(recorded, definition.objective.marked(result), place, exception)


def _begin_dump(folder: Path, definition: Search, recorded: Trial, job: Job) -> "Dump":
    if not (definition.trainable.variants() and job.problem):
        raise InputError(
            "is for kernels, and this run tuned none; drop it, and see the trial's own folder", "--dump"
        )
    # Imported here, so that the commands that need no kernel do not load them.
    from tunewright_trainables.dump import Dump

    dump = Dump(folder)
    dump.note(number=job.number, params=job.params, seed=job.seed, problem=vars(job.problem))
    dump.note(recorded=recorded.record())
    return dump


def _dumping(
    definition: Search, evaluator: Evaluator, job: Job, dump: "Dump | None"
) -> AbstractContextManager[None]:
    if dump is None:
        return nullcontext()
    from tunewright_trainables.dump import dumping

    return dumping(evaluator, job, definition.trainable.files(), dump)


def _named(run: Run, name: int | str) -> Trial:
    if str(name).lower() == "best":
        return run.best
    for trial in run.trials_without_logs:
        if str(trial.number) == str(name):
            return trial
    raise InputError(
        f"has no finished trial `{name}`; give `best`, or a number that `tunewright trials` lists",
        file=str(run.folder),
    )


def _evaluated(
    definition: Search, job: Job, folder: Path, device_kind: str | None, dump: "Dump | None"
) -> tuple[Outcome, BaseException | None]:
    epochs: list[Metrics] = []
    server = Server(lambda message: epochs.append(message.metrics) if isinstance(message, Reported) else None)
    began = time.monotonic()
    try:
        server.evaluator = definition.trainable.open(_placement(definition))
        device = server.evaluator.describe_device()
        if device and device_kind not in (device["kind"], device.get("former_kind")):
            logging.getLogger(__name__).warning(
                "warning: it was timed on %s, and now runs on %s", device_kind, device["kind"]
            )
        if job.problem:
            server.evaluator.set_up(job)
        with _dumping(definition, server.evaluator, job, dump):
            began = time.monotonic()
            (outcome,) = server.evaluate(job, folder=folder)
    except bdb.BdbQuit:
        raise TunewrightError("the debugger ended the trial") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, InputError) and error.key == "--dump":
            raise
        failure = replace(Outcome.of_failure(error, time.monotonic() - began), epochs=epochs)
        if not isinstance(error, TrialFailure) or (error.status is Status.FAILED and error.__context__):
            traceback.print_exception(error)
        if failure.log:
            logging.getLogger(__name__).warning("%s", failure.log)
        return failure, error
    return replace(outcome, epochs=epochs, seconds=time.monotonic() - began), None


def _placement(definition: Search) -> Placement:
    """The devices stay in sight, so the trial takes the best of them unless the search names one."""
    resources = definition.resources
    has_gpu = bool(os.environ.get("CUDA_VISIBLE_DEVICES") or nvidia_entries())
    machine = Share(os.cpu_count() or 1, has_gpu)
    return placement_of(wanted_share(resources, [machine], timed=definition.timed), resources)


@contextmanager
def _within(environment: Prepared) -> Iterator[None]:
    """A module that this process has imported already stays as it is."""
    variables, paths = dict(os.environ), list(sys.path)
    os.environ.update(environment.variables)
    sys.path[:0] = map(str, environment.import_paths)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(variables)
        sys.path[:] = paths
