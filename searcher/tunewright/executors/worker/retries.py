"""Decides whether a failure may be the doing of earlier trials in the same process."""

import re

from tunewright.core.trial import Status, TrialFailure

# As the system, Python, C++, TensorFlow, PyTorch, CUDA and OpenCL say it.
_SHORTAGE = re.compile(
    r"MemoryError|bad_alloc|ResourceExhausted|RESOURCE_EXHAUSTED|\bOOM\b|MemoryAllocation|ALLOC_FAILED"
    r"|ALLOCATION_FAILURE|(?i:out.of.(host.)?memory|(cannot|can't|unable to|failed to) allocate"
    r"|too many open files|can't start new thread|resource temporarily unavailable)"
)
# As it is said of a trial's process, and of a command.
_KILLED = re.compile(r"the [\w' ]+ was killed by (SIGKILL|SIGTERM|signal 9|signal 15) ")


def was_killed(failure: TrialFailure) -> bool:
    """Whether it was ended from outside, as by a pre-emption or for the machine's memory."""
    return failure.status is Status.CRASHED and bool(_KILLED.match(str(failure)))


def is_shortage(failure: TrialFailure) -> bool:
    """Whether memory, descriptors or threads ran out."""
    return bool(_SHORTAGE.search(f"{failure}\n{failure.log}"))


class Retries:
    """A new process costs seconds, so a failure that has proved to be the trial's own is then believed."""

    def __init__(self) -> None:
        self._seen_when_fresh: set[str] = set()
        self._cured: set[str] = set()

    def is_suspect(self, failure: TrialFailure, origin: str | None, *, of_kernel: bool) -> bool:
        """For a failure in a used process. Failing is ordinary for kernels, which leave nothing behind."""
        if is_shortage(failure):
            # A table that is replayed may only quote one.
            return of_kernel or origin is not None
        if of_kernel or origin is None:
            return False
        return origin in self._cured or origin not in self._seen_when_fresh

    def learn(self, fresh: str | None, used: str | None) -> None:
        """The origins of a trial's failures in a fresh process and, before that, in a used one."""
        if fresh:
            self._seen_when_fresh.add(fresh)
        if used and used != fresh:
            self._cured.add(used)
