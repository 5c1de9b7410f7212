"""A worker's own side: it keeps a child process open on the trainable and replaces it when it dies."""

import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tunewright.core.trainable import DeviceDescription, Placement
from tunewright.core.trial import Job, Outcome, Status, TrialFailure
from tunewright.executors.child import LOG_TAIL_BYTES, Child
from tunewright.executors.package import Package

# Imports and data loading do not count towards a trial's time-out.
_OPEN_TIMEOUT_SECONDS = 900
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_CPU_MAX_CU_COUNT",
)


@dataclass(frozen=True)
class Opened:
    """A host's answer to `open`."""

    needs_files: bool = False
    error: str | None = None
    device: DeviceDescription | None = None
    # Equal for two workers that would time kernels on the same hardware.
    hardware: str = ""


class Host:
    def __init__(
        self, placement: Placement, environment: Mapping[str, str], machine: str | None = None
    ) -> None:
        self._placement = placement
        self._environment = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(placement.cpus)) | dict(environment)
        if not placement.gpus:
            # Unset, it would show the trial every GPU, those of other trials too.
            self._environment["CUDA_VISIBLE_DEVICES"] = ""
        self._machine = machine or socket.gethostname()
        self._child: Child | None = None
        self._closed = False

    def open(self, package: Package, contents: Mapping[str, bytes] | None = None) -> Opened:
        root = package.find_root() if contents is None else package.unpack(contents)
        if root is None:
            return Opened(needs_files=True)
        self._package = package
        self._placement = replace(self._placement, root=root)
        try:
            device = self._start_child()
        except TrialFailure as failure:
            return Opened(error=f"{failure}\n{failure.log}".strip())
        if device is None:
            return Opened()
        gpu = self._environment.get("CUDA_VISIBLE_DEVICES") if device["type"] == "gpu" else ""
        return Opened(device=device, hardware=f"{self._machine} {device['id']} {gpu}")

    def run(self, jobs: Sequence[Job], interleaved: bool) -> list[Outcome]:
        timeout = self._package.timeout
        started = time.perf_counter()
        try:
            if not (self._child and self._child.alive):
                self._start_child()
                started = time.perf_counter()
            if interleaved:
                outcomes, log = self._call("compare", jobs, timeout=timeout and timeout * 2 * len(jobs))
            else:
                outcomes, log = self._call("evaluate", jobs[0], timeout=timeout)
        except TrialFailure as failure:
            outcomes, log = [Outcome(failure.status, error=str(failure))] * len(jobs), failure.log
        seconds = (time.perf_counter() - started) / len(jobs)
        return [
            replace(outcome, log=(log + outcome.log)[-LOG_TAIL_BYTES:], seconds=seconds)
            for outcome in outcomes
        ]

    def close(self) -> None:
        """May be called from another thread, to end a running trial."""
        self._closed = True
        if self._child:
            self._child.kill()

    def _start_child(self) -> DeviceDescription | None:
        if self._child:
            self._child.close()
        self._child = Child(self._environment)
        package = self._package
        arguments = (package.trainable, self._placement, package.folder, package.import_paths)
        try:
            if self._closed:
                raise TrialFailure(Status.LOST, "the worker was stopped")
            return self._call("open", *arguments, timeout=_OPEN_TIMEOUT_SECONDS)[0]
        except TrialFailure:
            self._child.kill()
            raise

    def _call(self, method: str, *arguments: Any, timeout: float | None) -> tuple[Any, str]:
        """The reply, and what the child printed meanwhile."""
        assert self._child
        try:
            reply = self._child.call(method, *arguments, timeout=timeout)
            if isinstance(reply, Outcome):
                raise TrialFailure(reply.status, reply.error or "", reply.log)
        except TrialFailure as failure:
            failure.log = self._child.take_log() + failure.log
            raise
        return reply, self._child.take_log()
