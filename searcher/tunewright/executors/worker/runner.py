"""A child process that is open on the trainable, and is replaced when it dies."""

from collections.abc import Mapping
from typing import Any

from tunewright.core.trainable import DeviceDescription, Placement
from tunewright.core.trial import Metrics, Status, TrialFailure
from tunewright.executors.package import Package
from tunewright.executors.worker.process import Child

# Imports, data loading and references do not count towards a trial's time-out.
SET_UP_SECONDS = 900
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_CPU_MAX_CU_COUNT",
)
# Idle OpenBLAS threads spin for 2**this cycles. The default, 0.1 s, would slow the kernel timed next.
_SHORT_SPIN = {"OPENBLAS_THREAD_TIMEOUT": "20"}


class Runner:
    def __init__(
        self,
        package: Package,
        placement: Placement,
        environment: Mapping[str, str],
        only_compiles: bool = False,
    ) -> None:
        self._package, self._placement, self._only_compiles = package, placement, only_compiles
        thread_counts = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(placement.cpus))
        self._environment = {**thread_counts, **_SHORT_SPIN, **environment}
        self._child: Child | None = None
        self._closed = False
        self.device: DeviceDescription | None = None

    def start(self) -> None:
        """Does nothing while the process lives. Raises TrialFailure."""
        if self._child and self._child.alive:
            return
        if self._child:
            self._child.close()
            if self._package.find_root() != self._placement.root:
                raise TrialFailure(
                    Status.FAILED, "its sources or data changed during the run; undo that and resume"
                )
        self._child = Child(self._environment)
        package = self._package
        arguments = (package.trainable, self._placement, package.folder, package.import_paths)
        try:
            if self._closed:
                raise TrialFailure(Status.LOST, "the worker was stopped")
            self.device, _ = self.call("open", *arguments, self._only_compiles, timeout=SET_UP_SECONDS)
        except TrialFailure:
            self._child.kill()
            raise

    def call(self, method: str, *arguments: Any, timeout: float | None, spent: float = 0) -> tuple[Any, str]:
        """The reply, and what the process printed meanwhile. Raises TrialFailure."""
        assert self._child
        try:
            return self._child.call(method, *arguments, timeout=timeout, spent=spent), self._child.take_log()
        except TrialFailure as failure:
            failure.log = self._child.take_log() + failure.log
            raise

    @property
    def epochs(self) -> list[Metrics]:
        """Those that the latest call yielded, however it ended."""
        return self._child.epochs if self._child else []

    def close(self) -> None:
        """May be called from another thread, to end a running call."""
        self._closed = True
        if self._child:
            self._child.kill()
