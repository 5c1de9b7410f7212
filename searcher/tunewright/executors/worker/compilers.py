"""The processes that compile a worker's coming kernels into the cache on disk."""

import queue
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Job, Status, TrialFailure
from tunewright.core.values import canonical
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.process import SET_UP_SECONDS, Child

# On a CPU the strategy hears nothing during a batch, and a larger one would leave it guessing blind.
_MAX_IN_A_BATCH = 4
_JOBS_PER_COMPILER = 2
# OpenCL compiles in a context, which takes some of the GPU's memory.
_DEVICE_BYTES_PER_CONTEXT = 2**31
_MIN_CONTEXTS = 4
# These are the kernel's own doing, and would only happen again.
_VERDICTS = (Status.BUILD_FAILED, Status.INVALID, Status.TIMED_OUT, Status.CRASHED)


class Compilers(Protocol):
    # How many jobs the worker would like to be told of at once.
    window: int
    # Whether they compile while a kernel is timed, and so want new jobs as each one ends.
    overlapping: bool = False

    def prepare(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> bool:
        """Returns once `jobs` may run, and says whether the trial's process may have been lost meanwhile.

        A TrialFailure is the outcome of `jobs`.
        """

    def close(self) -> None:
        """May be called from another thread."""


def compilers_for(
    device: DeviceDescription, cores: int, child: Child, new: Callable[[], Child], timeout: float | None
) -> Compilers | None:
    """The compilers that suit a device. `child` runs the trials, and `new` makes one that only compiles."""
    if device["type"] == "gpu":
        if device["backend"] != "cuda":
            cores = min(cores, max(_MIN_CONTEXTS, device["global_memory_bytes"] // _DEVICE_BYTES_PER_CONTEXT))
        return _WhileTiming(child, [new() for _ in range(cores)], timeout)
    helpers = [new() for _ in range(min(cores, _MAX_IN_A_BATCH) - 1)]
    return _BetweenTimings(child, helpers, timeout) if helpers else None


class _BetweenTimings(Compilers):
    """For a device whose cores are the compilers' too: all are idle before any kernel is timed."""

    def __init__(self, child: Child, helpers: Sequence[Child], timeout: float | None) -> None:
        self._child, self._helpers, self._timeout = child, helpers, timeout
        self.window = _JOBS_PER_COMPILER * (1 + len(helpers))

    def prepare(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> bool:
        if len(upcoming) < 2:
            return False
        pending = deque(_compilations(self._child, upcoming))
        compilers = [self._child, *self._helpers][: len(pending)]
        if len(compilers) < 2:
            return False
        with ThreadPoolExecutor(len(compilers)) as threads:
            list(threads.map(lambda compiler: self._work_off(compiler, pending), compilers))
        return True

    def _work_off(self, compiler: Child, pending: deque[Any]) -> None:
        for _ in range(len(pending)):
            # The trial itself meets any failure again, and reports it.
            with suppress(TrialFailure, OSError, IndexError):
                if pending:
                    compiler.start()
                    compiler.call(Server.compile, pending.popleft(), timeout=self._timeout)

    def close(self) -> None:
        for helper in self._helpers:
            helper.stop()


class _WhileTiming(Compilers):
    """For a GPU. Jobs run in their order, and each waits only for its own binaries."""

    overlapping = True

    def __init__(self, child: Child, compilers: Sequence[Child], timeout: float | None) -> None:
        self._child, self._compilers, self._timeout = child, compilers, timeout
        # One more is being timed, and the driver replaces it only afterwards.
        self.window = _JOBS_PER_COMPILER * len(compilers) + 1
        self._threads = ThreadPoolExecutor(len(compilers), "compiler")
        # The latest used comes first, so that no more processes start than are needed.
        self._idle: queue.LifoQueue[Child] = queue.LifoQueue()
        for compiler in compilers:
            self._idle.put(compiler)
        self._ordered: dict[str, list[Future[None]]] = {}

    def prepare(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> bool:
        coming = {_name(job): job for job in upcoming}
        for withdrawn in self._ordered.keys() - coming.keys():
            for future in self._ordered.pop(withdrawn):
                future.cancel()
        disturbed = False
        # With nothing to follow, the trial's own process compiles just as soon.
        for name, job in coming.items() if len(upcoming) > len(jobs) else ():
            if name not in self._ordered:
                self._ordered[name] = []
                try:
                    needed = _compilations(self._child, [job])
                except TrialFailure:  # its own trial meets that again
                    disturbed = True
                else:
                    self._ordered[name] = [self._threads.submit(self._compile, each) for each in needed]
        for job in jobs:
            for future in self._ordered.pop(_name(job), ()):
                future.result()
        return disturbed

    def _compile(self, compilation: Any) -> None:
        compiler = self._idle.get()
        try:
            try:
                compiler.start()
            except (TrialFailure, OSError):  # no fault of the kernel, which its trial then compiles
                return
            compiler.call(Server.compile, compilation, timeout=self._timeout)
        except TrialFailure as failure:
            if failure.status in _VERDICTS:
                raise
        finally:
            self._idle.put(compiler)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for compiler in self._compilers:
            compiler.stop()


def _compilations(child: Child, jobs: Sequence[Job]) -> list[Any]:
    return child.call(Server.compilations, jobs, timeout=SET_UP_SECONDS)


def _name(job: Job) -> str:
    return canonical([job.params, str(job.problem)])
