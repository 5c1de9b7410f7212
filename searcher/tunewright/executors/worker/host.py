"""A worker's own side: it runs the jobs that the driver sends, and has kernels compiled ahead of them."""

import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tunewright.core.errors import TunewrightError
from tunewright.core.trainable import DeviceDescription, Placement, hardware_of
from tunewright.core.trial import Epoch, Job, Metrics, Outcome, TrialFailure
from tunewright.executors.gpus import without_a_gpu
from tunewright.executors.package import Package
from tunewright.executors.worker.claims import Claim
from tunewright.executors.worker.compilers import Compilers, compilers_for
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.process import LOG_TAIL_BYTES, SET_UP_SECONDS, Arguments, Child
from tunewright.executors.worker.retries import Retries, is_shortage
from tunewright.formats.disks import full_compiler_cache
from tunewright_kernels.files import cache_path


@dataclass(frozen=True)
class WithImports:
    """A task's outcomes, where its process has imported modules of the user's since the last ones."""

    outcomes: list[Outcome]
    # Code digests by path.
    imported: dict[str, str]


# The outcomes of a task's jobs, a paused trial's latest epoch, or an error that ends the search.
Reply = list[Outcome] | WithImports | Epoch | TunewrightError


@dataclass(frozen=True)
class Opened:
    """A host's answer to `open`."""

    needs_files: bool = False
    error: str | None = None
    device: DeviceDescription | None = None
    # Equal for two workers that would time kernels on the same hardware.
    hardware: str = ""
    # The other runs that time kernels on it.
    rivals: Sequence[str] = ()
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

    jobs: Sequence[Job]
    interleaved: bool
    pausing: bool
    timeout: float | None
    # The origin of the failure for which they run again.
    earlier_origin: str | None = None
    # Whether they are the first in their process.
    is_fresh: bool = False
    seconds: float = 0.0
    log: str = ""
    epochs: list[Metrics] = field(default_factory=list)


class Host:
    """Holds one worker's processes. It lives in a Ray actor, or in a thread of the driver."""

    def __init__(
        self, placement: Placement, environment: Mapping[str, str], machine: str | None = None
    ) -> None:
        self._placement = placement
        self._environment = dict(environment)
        self._machine = machine or socket.gethostname()
        self._child = Child({})
        self._compilers: Compilers | None = None
        self._claim: Claim | None = None
        self._compiles_on_disk = False
        self._retries = Retries()

    def open(self, package: Package, contents: Mapping[str, bytes] | None = None) -> Opened:
        """Starts the trainable. `contents` are its files, for a host that has answered `needs_files`."""
        root = package.find_root() if contents is None else package.unpack(contents)
        if root is None:
            return Opened(needs_files=True)
        placement = replace(self._placement, root=root)
        self._timeout = package.timeout
        if not placement.gpus:
            # Left as they are, the variables would show the trial every GPU, those of other trials too.
            may_find_one = package.device_wish is not None and placement.device_type is None
            self._environment |= without_a_gpu(may_find_one=may_find_one)
        package = package.with_its_modules()
        self._child = Child(self._environment, opens=(package, placement))
        try:
            self._child.start()
            device, compiles_ahead = self._child.call(Server.describe, timeout=SET_UP_SECONDS)
        except TrialFailure as failure:
            return Opened(error=f"{failure}\n{failure.log}".strip())
        if device is None:
            return Opened()
        if compiles_ahead:
            compiler = partial(Child, self._environment, opens=(package, replace(placement, cpus=1)))
            self._compilers = compilers_for(device, placement.cpus, self._child, compiler, self._timeout)
        self._claim = Claim(hardware := hardware_of(device), package.run)
        self._compiles_on_disk = device["type"] == "cpu"
        opened = Opened(device=device, hardware=f"{self._machine} {hardware}", rivals=self._claim.rivals)
        if self._compilers:
            return replace(opened, batch_size=self._compilers.window, sliding=self._compilers.overlapping)
        return opened

    def run(
        self, jobs: Sequence[Job], interleaved: bool, upcoming: Sequence[Job] = (), pausing: bool = False
    ) -> Reply:
        """As `_run`, but a failure that a full disk may have caused ends the search and is not recorded."""
        reply = self._run(jobs, interleaved, upcoming, pausing)
        outcomes = reply.outcomes if isinstance(reply, WithImports) else reply
        if self._compiles_on_disk and isinstance(outcomes, list) and any(each.error for each in outcomes):
            return full_compiler_cache() or reply
        return reply

    def _run(
        self, jobs: Sequence[Job], interleaved: bool, upcoming: Sequence[Job] = (), pausing: bool = False
    ) -> Reply:
        """Runs one job, or with `interleaved` times several against each other.

        `upcoming` has all the jobs of a batch, when these are its first; or all those of a sliding window.
        With `pausing`, a trial that yields gives its first epoch, and waits for `go_on`.
        """
        timeout = self._timeout
        if interleaved:
            timeout = timeout and timeout * 2 * len(jobs) + 10
        self._underway = _Underway(jobs, interleaved, pausing, timeout)
        try:
            if error := self._set_up(jobs[0]):
                return error
            # A kernel that hangs or crashes as it is compiled takes the set-up with it.
            if (
                self._compilers
                and self._compilers.prepare(jobs, upcoming)
                and (error := self._set_up(jobs[0]))
            ):
                return error
        except TrialFailure as failure:
            outcome = Outcome(failure.status, error=str(failure), log=failure.log[-LOG_TAIL_BYTES:])
            return [outcome] * len(jobs)
        return self._begin()

    def go_on(self, stop: bool) -> Reply:
        """The waiting trial's next epoch, or its outcome. A trial that runs again starts at epoch 1."""
        return self._advance(Server.go_on, stop)

    def _begin(self) -> Reply:
        underway = self._underway
        underway.is_fresh = not self._child.trials
        self._child.trials += 1
        if underway.interleaved:
            return self._advance(Server.compare, underway.jobs)
        return self._advance(Server.evaluate, underway.jobs[0], underway.pausing)

    def _advance(
        self, method: Callable[[Server, *Arguments], list[Outcome] | None], *arguments: *Arguments
    ) -> Reply:
        underway, child = self._underway, self._child
        try:
            outcomes = child.call(method, *arguments, timeout=underway.timeout, spent=underway.seconds)
            log = child.log
        except TrialFailure as failure:
            if self._may_blame_others(failure):
                return self._begin_afresh()
            if child.origin and is_shortage(failure):
                child.close()  # what ran out may still be held, and would fail the next trial too
            outcomes, log = [Outcome(failure.status, error=str(failure))] * len(underway.jobs), failure.log
        underway.seconds += child.seconds
        underway.log = (underway.log + log)[-LOG_TAIL_BYTES:]
        underway.epochs += child.epochs
        if outcomes is None:
            return Epoch(len(underway.epochs), underway.epochs[-1])
        if underway.is_fresh:
            self._retries.learn(child.origin, underway.earlier_origin)
        outcomes = [
            replace(
                outcome,
                log=(underway.log + outcome.log)[-LOG_TAIL_BYTES:],
                seconds=underway.seconds / len(underway.jobs),
                epochs=underway.epochs,
            )
            for outcome in outcomes
        ]
        imported = self._take_imported()
        return WithImports(outcomes, imported) if imported else outcomes

    def _may_blame_others(self, failure: TrialFailure) -> bool:
        of_kernel = self._underway.jobs[0].problem is not None
        return (
            not self._underway.is_fresh
            and self._retries.is_suspect(failure, self._child.origin, of_kernel=of_kernel)
            and self._child.has_its_files()
        )

    def _begin_afresh(self) -> Reply:
        """Nothing of the first attempt is kept."""
        self._underway = replace(
            self._underway, earlier_origin=self._child.origin, seconds=0.0, log="", epochs=[]
        )
        self._child.close()
        return self._set_up(self._underway.jobs[0]) or self._begin()

    def _take_imported(self) -> dict[str, str]:
        """Without the copies of the driver's files, whose originals it guards."""
        modules, self._child.imported = self._child.imported, []
        return {
            str(each.path): each.digest
            for each in modules
            if not each.path.is_relative_to(cache_path("files"))
        }

    def close(self) -> None:
        """May be called from another thread, to end a running trial."""
        if self._compilers:
            self._compilers.close()
        self._child.stop()
        if self._claim:
            self._claim.close()

    def _set_up(self, job: Job) -> TunewrightError | None:
        try:
            self._child.start()
            if job.problem:
                self._child.call(Server.set_up, job, timeout=SET_UP_SECONDS)
        except (TrialFailure, OSError) as error:
            what, log = job.problem or "the trainable", getattr(error, "log", "")
            return TunewrightError(f"{what} cannot be set up: {error}\n{log}".strip())
        return None
