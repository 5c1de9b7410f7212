"""Runs trials in the actors of a Ray Tune experiment.

Tune places one long-lived trial on each device and restarts it elsewhere when it is lost. The
driver sends configurations straight to those actors.
"""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, get_args

import ray
from ray import tune

from tunewright.core.errors import TunewrightError
from tunewright.core.objective import Objective
from tunewright.core.options import Resources
from tunewright.core.trial import Status
from tunewright.core.workers import Observer, Observers
from tunewright.executors.package import Package
from tunewright.executors.pool import HostMethod, Pool, Worker, chosen_wait
from tunewright.executors.ray import compat
from tunewright.executors.ray.actor import TrialActor
from tunewright.executors.ray.cluster import dashboard_url
from tunewright.executors.ray.dashboard import TaskNames, TrialFailed, one_line
from tunewright.executors.ray.job_page import JobPage
from tunewright.executors.ray.metrics import SearchMetrics
from tunewright.executors.resources import Share, placement_of, wanted_share, worker_share
from tunewright.executors.variables import environment

_MAX_WORKERS = 1024
_HEARTBEAT_SECONDS = 1.0
_CLOSE_SECONDS = 15
_MAX_LOSSES_WHILE_OPENING = 8
_TUNE_VARIABLES = {
    # The ledger is the record, so Tune keeps none of its own.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # Pending trials take nodes that join later, and are the demand that an autoscaler sees.
    "TUNE_MAX_PENDING_TRIALS_PG": "16",
    # The new reporter prints to standard output however low the verbosity.
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


class _RayWorker(Worker):
    def __init__(self, name: str, actor: Any, task_names: TaskNames) -> None:
        self.name = name
        self.actor = actor
        self._task_names = task_names
        self._unnamed = {
            method: getattr(actor, method).options(name=task_names.shared) for method in get_args(HostMethod)
        }

    def call(self, label: str, method: HostMethod, *arguments: Any) -> Future[Any]:
        if name := self._task_names.of(label):
            task = getattr(self.actor, method).options(name=name).remote(label, *arguments)
        else:
            task = self._unnamed[method].remote(None, *arguments)
        reply: Future[Any] = Future()
        task.future().add_done_callback(partial(_pass_on, reply))
        return reply

    def is_lost(self, error: BaseException) -> bool:
        return not isinstance(error, ray.exceptions.RayTaskError)

    def ping(self) -> Future[Any]:
        return self.actor.ping.remote().future()

    def discard(self) -> None:
        # Killing waits for the head, which may be what was lost.
        threading.Thread(target=self._kill, daemon=True).start()

    def _kill(self) -> None:
        with suppress(ray.exceptions.RayError, ValueError):
            ray.kill(self.actor)


def _pass_on(reply: Future[Any], task: Future[Any]) -> None:
    if (error := task.exception()) is None:
        reply.set_result(task.result())
    elif isinstance(error, ray.exceptions.RayTaskError) and isinstance(error.cause, TrialFailed):
        reply.set_result(error.cause.reply)
    else:
        reply.set_exception(error)


class _Heartbeats(tune.Callback):
    """Brings each new actor to the pool. It runs in Tune's thread."""

    def __init__(self, pool: "RayPool", search: str, closing: threading.Event) -> None:
        self._pool, self._search, self._closing = pool, search, closing
        self._actors: dict[str, str] = {}

    def on_trial_result(
        self, iteration: int, trials: list[Any], trial: Any, result: dict, **info: Any
    ) -> None:
        actor = result.pop("handle", None)
        self._pool.tell_of(dict(result["losses"]) | compat.losses)
        # A restarted container gives its actor the old address and process id, so names do not tell.
        if self._actors.get(trial.trial_id) != result["actor_id"]:
            self._actors[trial.trial_id] = result["actor_id"]
            self._pool.join(_RayWorker(result["worker"], actor, TaskNames(self._search, result["device"])))
        else:
            # Tune asks again at once, which would take a core from the trials.
            self._closing.wait(_HEARTBEAT_SECONDS / len(self._actors))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Tune saves its callbacks for a restore that is never used.
        return tune.Callback, ()


class _Closing(tune.Stopper):
    def __init__(self, closing: threading.Event | None = None) -> None:
        self._closing = closing

    def __call__(self, trial_id: str, result: dict) -> bool:
        return False

    def stop_all(self) -> bool:
        return bool(self._closing and self._closing.is_set())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Closing, ()


class _Silence(tune.ProgressReporter):
    """In a notebook, Tune's own adds empty outputs to the cell however low the verbosity."""

    def should_report(self, trials: list[Any], done: bool = False) -> bool:
        return False


class RayPool(Pool):
    """A worker in each of Tune's actors. It needs a connected Ray session."""

    def __init__(
        self,
        package: Package,
        observer: Observer,
        resources: Resources,
        *,
        timed: bool,
        name: str,
        objective: Objective | None = None,
        page: JobPage | None = None,
    ) -> None:
        super().__init__(package, observer)
        self._resources, self._timed, self._name = resources, timed, one_line(name)
        self._objective, self._page = objective or Objective("value"), page
        self._closing = threading.Event()
        self._cleanup = ExitStack()
        self._head_lost = False
        self._told: set[str] = set()
        self._losses_while_opening = 0

    def start(self) -> None:
        self.dashboard = dashboard_url()
        share = self._share()
        self._awaited = f"a worker to start, on {share}"
        wish = self._package.device_wish
        actors = self._resources.workers or _MAX_WORKERS
        if wish and wish.choice:
            self._awaited = f"a worker to start on `{wish.choice}`"
            if share.gpus:
                # Ray cannot be asked for a certain GPU, so every one is taken, and the pool picks.
                actors, self._max_workers = _MAX_WORKERS, self._resources.workers
            if actors == _MAX_WORKERS:
                self._machine_count = sum(share.times_it_fits(machine) > 0 for machine in _machines())
        if compat.head_answers() is not None:
            threading.Thread(target=self._watch_head, name="head", daemon=True).start()
        self._cleanup.enter_context(environment(_TUNE_VARIABLES))
        storage = self._cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="tunewright-", ignore_cleanup_errors=True)
        )
        # A lost actor is told of once, by the pool, and not again with Tune's traceback.
        for logger in map(logging.getLogger, ("ray.tune", "ray.air", "ray.train")):
            self._cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        tuner = tune.Tuner(
            TrialActor,
            param_space={
                "bundle": {"CPU": share.cpus, "GPU": share.gpus},
                "placement": placement_of(share, self._resources),
                "device_wish": wish,
                "search": self._name,
                "objective": self._objective,
            },
            tune_config=tune.TuneConfig(
                num_samples=actors,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="workers",
                storage_path=storage,
                stop=_Closing(self._closing),
                callbacks=[_Heartbeats(self, self._name, self._closing)],
                failure_config=tune.FailureConfig(max_failures=-1),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
                progress_reporter=_Silence(),
            ),
        )
        thread = threading.Thread(target=self._fit, args=[tuner], name="tune", daemon=True)
        thread.start()
        self._cleanup.callback(lambda: thread.join(0 if self._head_lost else _CLOSE_SECONDS))

    def meter(self, run: str, recorded: Mapping[Status, int]) -> Observer:
        labels = {"search": self._name, "run": run}
        metrics = SearchMetrics(labels, self._objective, recorded, lambda: len(self._busy))
        thread = threading.Thread(
            target=metrics.publish_until, args=[self._closing], name="metrics", daemon=True
        )
        thread.start()
        self._cleanup.callback(thread.join, _CLOSE_SECONDS)
        if not (self._page and self._package.run_mark):
            return metrics
        self._page.follow(self._package.run_mark.parent, recorded)
        return Observers(metrics, self._page)

    def tell_of(self, losses: Mapping[str, str]) -> None:
        """Says once what the search has to do without, however many processes report it."""
        for loss in sorted(losses.keys() - self._told):
            self._told.add(loss)
            self.post(partial(self._observer.notice, losses[loss]))

    def _watch_head(self) -> None:
        """Ends the search if the cluster's head is gone, before Ray ends the driver for it."""
        # After the whole of this time Ray ends the process, with no word on what to do.
        limit = float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60)) / 2  # noqa: SIM112
        address, heard_at = ray.get_runtime_context().gcs_address, time.monotonic()
        while not self._closing.wait(_HEARTBEAT_SECONDS):
            if compat.head_answers() is not False:
                heard_at = time.monotonic()
            elif (silence := time.monotonic() - heard_at) > limit:
                self._head_lost = True
                self._fail(
                    f"the cluster's head at {address} has not answered for {silence:.0f} s. "
                    "Finished trials are recorded; once a head is up, go on with `tunewright resume`, "
                    "with --address if it has moved"
                )
                return

    def _share(self) -> Share:
        machines = _machines()
        share = wanted_share(self._resources, machines, timed=self._timed)
        if not any(map(share.times_it_fits, machines)) and (chosen_wait() or _has_autoscaler()):
            self._observer.notice(
                f"No node has {share} yet. Waiting up to {self._wait_limit:g} s for one to be added."
            )
            return share
        return worker_share(self._resources, machines, timed=self._timed, where="the cluster's largest node")

    def _may_start_again(self, worker: Worker, error: BaseException) -> bool:
        if not isinstance(error, ray.exceptions.RayActorError):
            return False
        self._losses_while_opening += 1
        if self._losses_while_opening > _MAX_LOSSES_WHILE_OPENING and not self._any_opened:
            return False
        worker.discard()
        self._observer.notice(f"{worker.name} was lost as it started.")
        return True

    def _fit(self, tuner: tune.Tuner) -> None:
        cause = "it ended early"
        try:
            tuner.fit()
        except Exception as error:
            cause = str(error.__cause__ or error)
        self._fail(f"Ray Tune stopped: {cause}")

    def _fail(self, message: str) -> None:
        """Ends the search, from any thread."""

        def fail() -> None:
            raise TunewrightError(message)

        self.post(fail)

    def close(self) -> None:
        self._closing.set()
        for worker in (*self._busy, *self._opening):
            worker.discard()
        self._cleanup.close()


def _machines() -> list[Share]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Share(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes]


def _has_autoscaler() -> bool:
    """The cluster launcher and KubeRay name each node's type. `ray start` alone does not."""
    return any(node["Labels"].get("ray.io/node-group") for node in ray.nodes())
