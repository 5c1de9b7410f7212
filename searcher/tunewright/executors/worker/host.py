"""A worker's own side: it runs the jobs that the driver sends, and has kernels compiled ahead of them."""

import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tunewright.core.errors import TunewrightError
from tunewright.core.trainable import DeviceDescription, Placement, hardware_of
from tunewright.core.trial import Epoch, Job, Metrics, Outcome, TrialFailure
from tunewright.executors.gpus import without_a_gpu
from tunewright.executors.package import Package
from tunewright.executors.worker.compilers import Compilers, compilers_for
from tunewright.executors.worker.process import LOG_TAIL_BYTES
from tunewright.executors.worker.runner import SET_UP_SECONDS, Runner


@dataclass(frozen=True)
class Opened:
    """A host's answer to `open`."""

    needs_files: bool = False
    error: str | None = None
    device: DeviceDescription | None = None
    # Equal for two workers that would time kernels on the same hardware.
    hardware: str = ""
    # How many jobs it would like to be told of at once.
    batch_size: int = 1
    # Whether it wants another as each one ends, and not only when all have.
    sliding: bool = False
    # Whether `settings.device` names other GPUs of its machine than the one it holds.
    passed_over: bool = False
    # Names its machine, if `error` is that nothing there matches `settings.device`.
    lacking_machine: str | None = None


@dataclass
class _Underway:
    """What the running jobs have come to so far."""

    job_count: int
    timeout: float | None
    seconds: float = 0.0
    log: str = ""
    epochs: list[Metrics] = field(default_factory=list)


class Host:
    def __init__(
        self, placement: Placement, environment: Mapping[str, str], machine: str | None = None
    ) -> None:
        self._placement = placement
        self._environment = dict(environment)
        self._machine = machine or socket.gethostname()
        self._compilers = Compilers()

    def open(self, package: Package, contents: Mapping[str, bytes] | None = None) -> Opened:
        root = package.find_root() if contents is None else package.unpack(contents)
        if root is None:
            return Opened(needs_files=True)
        placement = replace(self._placement, root=root)
        self._timeout = package.timeout
        if not placement.gpus:
            # Left as they are, the variables would show the trial every GPU, those of other trials too.
            may_find_one = package.device_wish is not None and placement.device_type is None
            self._environment |= without_a_gpu(may_find_one=may_find_one)
        self._runner = Runner(package, placement, self._environment)
        try:
            self._runner.start()
            device = self._runner.device
            if device is None:
                device, _ = self._runner.call("delegate", "describe_device", timeout=SET_UP_SECONDS)
        except TrialFailure as failure:
            return Opened(error=f"{failure}\n{failure.log}".strip())
        if device is None:
            return Opened()
        # Only a kernel's trials are compiled ahead.
        if self._runner.device:
            compiler = partial(
                Runner, package, replace(placement, cpus=1), self._environment, only_compiles=True
            )
            self._compilers = compilers_for(device, placement.cpus, self._runner, compiler, self._timeout)
        return Opened(
            device=device,
            hardware=f"{self._machine} {hardware_of(device)}",
            batch_size=self._compilers.window,
            sliding=self._compilers.overlapping,
        )

    def run(
        self, jobs: Sequence[Job], interleaved: bool, upcoming: Sequence[Job] = (), pausing: bool = False
    ) -> list[Outcome] | Epoch | TunewrightError:
        """`upcoming` has all the jobs of a batch, when these are its first; or all those of a sliding window.

        With `pausing`, a trial that yields gives its first epoch, and waits for `go_on`.
        """
        timeout = self._timeout
        if interleaved:
            timeout = timeout and timeout * 2 * len(jobs) + 10
        self._underway = _Underway(len(jobs), timeout)
        try:
            if error := self._set_up(jobs[0]):
                return error
            # A kernel that hangs or crashes as it is compiled takes the set-up with it.
            if self._compilers.prepare(jobs, upcoming) and (error := self._set_up(jobs[0])):
                return error
        except TrialFailure as failure:
            return [Outcome(failure.status, error=str(failure), log=failure.log[-LOG_TAIL_BYTES:])] * len(
                jobs
            )
        return self._advance("compare", jobs) if interleaved else self._advance("evaluate", jobs[0], pausing)

    def go_on(self, stop: bool) -> list[Outcome] | Epoch:
        """The waiting trial's next epoch, or its outcome."""
        return self._advance("go_on", stop)

    def _advance(self, method: str, *arguments: Any) -> list[Outcome] | Epoch:
        underway, started = self._underway, time.perf_counter()
        try:
            outcomes, log = self._runner.call(
                method, *arguments, timeout=underway.timeout, spent=underway.seconds
            )
        except TrialFailure as failure:
            outcomes, log = [Outcome(failure.status, error=str(failure))] * underway.job_count, failure.log
        underway.seconds += time.perf_counter() - started
        underway.log = (underway.log + log)[-LOG_TAIL_BYTES:]
        underway.epochs += self._runner.epochs
        if outcomes is None:
            return Epoch(len(underway.epochs), underway.epochs[-1])
        return [
            replace(
                outcome,
                log=(underway.log + outcome.log)[-LOG_TAIL_BYTES:],
                seconds=underway.seconds / underway.job_count,
                epochs=underway.epochs,
            )
            for outcome in outcomes
        ]

    def close(self) -> None:
        """May be called from another thread, to end a running trial."""
        self._compilers.close()
        if hasattr(self, "_runner"):
            self._runner.close()

    def _set_up(self, job: Job) -> TunewrightError | None:
        try:
            self._runner.start()
            if job.problem:
                self._runner.call("delegate", "set_up", job, timeout=SET_UP_SECONDS)
        except (TrialFailure, OSError) as error:
            what, log = job.problem or "the trainable", getattr(error, "log", "")
            return TunewrightError(f"{what} cannot be set up: {error}\n{log}".strip())
        return None
