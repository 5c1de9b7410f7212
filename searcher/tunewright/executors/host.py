"""A worker's own side: it runs the jobs that the driver sends, and compiles kernels ahead of them."""

import socket
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tunewright.core.errors import TunewrightError
from tunewright.core.trainable import DeviceDescription, Placement
from tunewright.core.trial import Epoch, Job, Metrics, Outcome, TrialFailure
from tunewright.executors.child import LOG_TAIL_BYTES
from tunewright.executors.package import Package
from tunewright.executors.runner import SET_UP_SECONDS, Runner

# Each holds a context on the device, and a larger batch would leave the strategy guessing blind.
_MAX_COMPILERS = 4
_JOBS_PER_COMPILER = 2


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
        if not placement.gpus:
            # Unset, it would show the trial every GPU, those of other trials too.
            self._environment["CUDA_VISIBLE_DEVICES"] = ""
        self._machine = machine or socket.gethostname()
        # The first runs the trials. All of them compile.
        self._runners: list[Runner] = []

    def open(self, package: Package, contents: Mapping[str, bytes] | None = None) -> Opened:
        root = package.find_root() if contents is None else package.unpack(contents)
        if root is None:
            return Opened(needs_files=True)
        placement = replace(self._placement, root=root)
        self._timeout = package.timeout
        self._runner = Runner(package, placement, self._environment)
        self._runners = [self._runner]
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
        helpers = min(placement.cpus, _MAX_COMPILERS) - 1 if self._runner.device else 0
        self._runners += [
            Runner(package, replace(placement, cpus=1), self._environment) for _ in range(helpers)
        ]
        gpu = self._environment.get("CUDA_VISIBLE_DEVICES") if device["type"] == "gpu" else ""
        batch_size = _JOBS_PER_COMPILER * len(self._runners) if helpers else 1
        return Opened(device=device, hardware=f"{self._machine} {device['id']} {gpu}", batch_size=batch_size)

    def run(
        self, jobs: Sequence[Job], interleaved: bool, upcoming: Sequence[Job] = (), pausing: bool = False
    ) -> list[Outcome] | Epoch | TunewrightError:
        """`upcoming` has all the jobs of a batch, when these are its first.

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
            if self._compile_ahead(upcoming) and (error := self._set_up(jobs[0])):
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
        for runner in self._runners:
            runner.close()

    def _set_up(self, job: Job) -> TunewrightError | None:
        try:
            self._runner.start()
            if job.problem:
                self._runner.call("delegate", "set_up", job, timeout=SET_UP_SECONDS)
        except (TrialFailure, OSError) as error:
            what, log = job.problem or "the trainable", getattr(error, "log", "")
            return TunewrightError(f"{what} cannot be set up: {error}\n{log}".strip())
        return None

    def _compile_ahead(self, jobs: Sequence[Job]) -> bool:
        """Whether it compiled. It returns only when all are idle, so that none disturbs a measurement."""
        if len(jobs) < 2 or len(self._runners) < 2:
            return False
        pending = deque(self._runner.call("delegate", "compilations", jobs, timeout=SET_UP_SECONDS)[0])
        compilers = self._runners[: len(pending)]
        if len(compilers) < 2:
            return False
        with ThreadPoolExecutor(len(compilers)) as threads:
            list(threads.map(lambda compiler: self._work_off(compiler, pending), compilers))
        return True

    def _work_off(self, compiler: Runner, pending: deque[Any]) -> None:
        for _ in range(len(pending)):
            # The trial itself meets any failure again, and reports it.
            with suppress(TrialFailure, OSError, IndexError):
                if pending:
                    compiler.start()
                    compiler.call("delegate", "compile", pending.popleft(), timeout=self._timeout)
