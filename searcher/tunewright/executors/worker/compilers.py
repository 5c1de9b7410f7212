"""The processes that compile a worker's coming kernels into the cache on disk."""

import queue
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from tunewright.core.rehearsal import Rehearsal
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Job, Status, TrialFailure
from tunewright.core.values import canonical
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.process import Child

# Each works on a proposal that was made without the others' results, and more would leave those blind.
_MAX_ON_A_CPU = 4
_JOBS_PER_COMPILER = 2
# OpenCL compiles in a context, which takes some of the GPU's memory.
_DEVICE_BYTES_PER_CONTEXT = 2**31
_MIN_CONTEXTS = 4
# These are the kernel's own doing, and would only happen again.
_VERDICTS = (Status.BUILD_FAILED, Status.INVALID, Status.TIMED_OUT, Status.CRASHED)


class InAnyOrder(list[Job]):
    """Upcoming jobs of which whichever is compiled first may run first."""


class Compilers(ABC):
    # Whether they compile while a kernel is timed.
    overlapping: bool

    def __init__(self, child: Child, compilers: Sequence[Child], timeout: float | None) -> None:
        self._child, self._compilers, self._timeout = child, compilers, timeout
        self.count = len(compilers)
        # How many jobs the worker would like to be told of at once. One that is timed meanwhile counts too.
        self.window = _JOBS_PER_COMPILER * self.count + self.overlapping
        self._threads = ThreadPoolExecutor(self.count, "compiler")
        # The latest used comes first, so that no more processes start than are needed.
        self._idle: queue.LifoQueue[Child] = queue.LifoQueue()
        for compiler in compilers:
            self._idle.put(compiler)
        # By the name of a job, the compilations that no earlier one needed.
        self._ordered: dict[str, dict[Future[None], Any]] = {}

    @abstractmethod
    def prepare(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> int:
        """Gives 0 once `jobs` may run, or the place among `upcoming` of one that should run before them.

        The trial's process may be lost meanwhile. A TrialFailure is the outcome of `jobs`.
        """

    def close(self) -> None:
        """May be called from another thread."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for compiler in self._compilers:
            compiler.stop()

    def _drop_all_but(self, upcoming: Sequence[Job]) -> None:
        for withdrawn in self._ordered.keys() - set(map(_name, upcoming)):
            for future in self._ordered.pop(withdrawn):
                future.cancel()

    def _order(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if (name := _name(job)) not in self._ordered:
                self._ordered[name] = {}
                with suppress(TrialFailure):  # its own trial meets that again
                    needed = self._child.call(Server.compilations, [job], timeout=self._timeout)
                    self._ordered[name] = {self._threads.submit(self._compile, each): each for each in needed}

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


def compilers_for(
    device: DeviceDescription, cores: int, child: Child, new: Callable[[], Child], timeout: float | None
) -> Compilers | None:
    """The compilers that suit a device. `child` runs the trials, and `new` makes one that only compiles."""
    if device["type"] == "gpu":
        if device["backend"] != "cuda":
            cores = min(cores, max(_MIN_CONTEXTS, device["global_memory_bytes"] // _DEVICE_BYTES_PER_CONTEXT))
        return _WhileTiming(child, [new() for _ in range(cores)], timeout)
    if cores == 1:
        return None
    return _BetweenTimings(child, [new() for _ in range(min(cores, _MAX_ON_A_CPU))], timeout)


class _WhileTiming(Compilers):
    """For a GPU. Jobs run in their order, and each waits only for its own binaries."""

    overlapping = True

    def prepare(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> int:
        self._drop_all_but(upcoming)
        # With nothing to follow, the trial's own process compiles just as soon.
        if len(upcoming) > len(jobs):
            self._order(upcoming)
        for job in jobs:
            for future in self._ordered.pop(_name(job), ()):
                future.result()
        return 0


class _BetweenTimings(Compilers):
    """For a device whose cores are the compilers' too: they are suspended while a job runs."""

    overlapping = False
    _is_in_use = False

    def prepare(self, jobs: Sequence[Job], upcoming: Sequence[Job]) -> int:
        for compiler in self._compilers:
            compiler.resume()
        self._drop_all_but(upcoming)
        is_first_rehearsal = isinstance(jobs[0], Rehearsal) and not self._is_in_use
        # A process's first compilation takes a second longer, so the trial's is spared that where it can be.
        self._is_in_use |= is_first_rehearsal or len(upcoming) > len(jobs)
        if self._is_in_use:
            self._order(upcoming)
        if is_first_rehearsal:
            # All get theirs over at once.
            for compilation in list(self._ordered.get(_name(jobs[0]), {}).values())[:1] * (self.count - 1):
                self._threads.submit(self._compile, compilation)
        if isinstance(upcoming, InAnyOrder) and (place := self._first_compiled(upcoming)):
            return place
        for job in jobs:
            for future, compilation in self._ordered.pop(_name(job), {}).items():
                # A compiler launches on made-up data, so only the trial can judge the kernel.
                with suppress(TrialFailure):
                    future.result()
                    # It is read from the cache now, as a suspended compiler may hold a lock there.
                    self._child.call(Server.compile, compilation, timeout=self._timeout)
        for compiler in self._compilers:
            compiler.suspend()
        return 0

    def _first_compiled(self, upcoming: Sequence[Job]) -> int:
        """A job with no compilation of its own keeps its place, since it may need an earlier job's."""
        orders = [self._ordered.get(_name(job), {}) for job in upcoming]
        while True:
            running = {future for order in orders for future in order if not future.done()}
            for place, order in enumerate(orders):
                if (order or not place) and running.isdisjoint(order):
                    return place
            wait(running, return_when=FIRST_COMPLETED)


def _name(job: Job) -> str:
    return canonical([job.params, str(job.problem)])
