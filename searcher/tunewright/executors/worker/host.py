"""A worker's own side: it runs the jobs that the driver sends, and has kernels compiled ahead of them."""

import socket
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from tunewright.core.errors import TunewrightError
from tunewright.core.quick_timing import QuickTiming
from tunewright.core.trainable import DeviceDescription, Misdescribed, Placement, hardware_of
from tunewright.core.trial import Epochs, Job, Outcome, Status, TrialFailure
from tunewright.core.trial_files import Parcel, stop_request, trial_folder
from tunewright.executors.gpus import without_a_gpu
from tunewright.executors.package import Package
from tunewright.executors.worker.claims import Claim
from tunewright.executors.worker.compilers import Compilers, compilers_for
from tunewright.executors.worker.folder import CopiedFolder, TrialFolder
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.process import LOG_TAIL_BYTES, SET_UP_SECONDS, UNFINISHED, Child
from tunewright.executors.worker.retries import Retries, is_shortage, was_killed
from tunewright.formats.disks import full_compiler_cache
from tunewright_kernels.files import cache_path

# A trial on another disk is heard from after a share of its time so far, within these bounds.
_NEWS_SECONDS, _SHARE_BETWEEN_NEWS = (1.0, 5.0), 0.05


@dataclass(frozen=True)
class News:
    """What has happened since the last reply. Without outcomes, the driver answers with `go_on`."""

    outcomes: list[Outcome] | None = None
    epochs: Epochs | None = None
    files: Parcel | None = None
    # Code digests by path, of the user's modules that the process has imported.
    imported: dict[str, str] = field(default_factory=dict)
    # Above 0, nothing has run: the upcoming job at this place is compiled, and the driver sends that first.
    overtaken_by: int = 0


# Most replies are only outcomes. An error ends the search.
Reply = list[Outcome] | News | TunewrightError
# To prune is to tell a waiting trial to stop, and to stop is to kill it.
Verdict = Literal["continue", "prune", "stop"]


@dataclass(frozen=True)
class Opened:
    """A host's answer to `open`."""

    needs_files: bool = False
    # Whether it shares the run's folder with the driver.
    sees_the_run: bool = False
    error: str | None = None
    device: DeviceDescription | None = None
    # Equal for two workers that would time kernels on the same hardware.
    hardware: str = ""
    # The other runs that time kernels on it.
    rivals: Sequence[str] = ()
    # How many jobs it would like to be told of at once.
    batch_size: int = 1
    # How many of those it compiles at a time.
    compilers: int = 1
    # Whether it goes on to the next while the driver proposes another, which would disturb a CPU's timing.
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
    folder: TrialFolder | None
    from_checkpoint: bool
    # The origin of the failure for which they run again.
    earlier_origin: str | None = None
    was_killed: bool = False
    # Whether they are the first in their process.
    is_fresh: bool = False
    # How many epochs the driver has heard of.
    told: int = 0


def is_asked_to_stop(package: Package, job: Job) -> bool:
    """The driver looks when it gets news of a trial, and the host for as long as it sends none."""
    mark = package.run_mark
    return bool(mark and job.number is not None and stop_request(mark.parent, job.number).exists())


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
        self._compiles_on_disk = self._is_closed = False
        self._retries = Retries()
        self._scratch = cache_path("trials") / uuid.uuid4().hex
        self._underway = _Underway([], False, False, None, None, False)

    def open(self, package: Package, contents: Mapping[str, bytes] | None = None) -> Opened:
        """Starts the trainable. `contents` are its files, for a host that has answered `needs_files`."""
        root = package.find_root() if contents is None else package.unpack(contents)
        if root is None:
            return Opened(needs_files=True)
        placement = replace(self._placement, root=root)
        self._package = package
        self._sees_the_run = bool(package.run_mark and package.run_mark.exists())
        if not placement.gpus:
            # Left as they are, the variables would show the trial every GPU, those of other trials too.
            may_find_one = package.device_wish is not None and placement.device_type is None
            self._environment |= without_a_gpu(may_find_one=may_find_one)
        try:
            package = package.on_this_machine(placement)
            self._child = Child(self._environment, opens=(package, placement))
            self._child.start()
            device, compiles_ahead = self._child.call(Server.describe, timeout=SET_UP_SECONDS)
        except TrialFailure as failure:
            return Opened(error=f"{failure}\n{failure.log}".strip())
        except Misdescribed as mistake:
            return Opened(error=str(mistake))
        opened = Opened(sees_the_run=self._sees_the_run)
        if device is None:
            return opened
        if compiles_ahead:
            compiler = partial(Child, self._environment, opens=(package, replace(placement, cpus=1)))
            self._compilers = compilers_for(device, placement.cpus, self._child, compiler, package.timeout)
        self._claim = Claim(hardware := hardware_of(device), package.run)
        self._compiles_on_disk = device["type"] == "cpu"
        opened = replace(
            opened, device=device, hardware=f"{self._machine} {hardware}", rivals=self._claim.rivals
        )
        if ahead := self._compilers:
            return replace(opened, batch_size=ahead.window, compilers=ahead.count, sliding=ahead.overlapping)
        return opened

    def run(
        self,
        jobs: Sequence[Job],
        interleaved: bool,
        upcoming: Sequence[Job] = (),
        pausing: bool = False,
        files: Parcel | None = None,
    ) -> Reply:
        """Runs one job, or with `interleaved` times several against each other.

        `upcoming` has all the jobs that the worker has been given, starting with these.
        With `pausing`, a trial waits for `go_on` after each epoch. `files` are those that it wrote earlier.
        """
        timeout = self._package.timeout
        # A sampled shape is new to its kernels, so one of them may well hang.
        if interleaved and not isinstance(jobs[0], QuickTiming):
            timeout = timeout and timeout * 2 * len(jobs) + 10
        if self._package.trial.fresh_process and self._child.trials:
            self._child.close()
        try:
            if self._compilers:
                # Only a process that knows the problem can say what is to be compiled.
                if self._child.set_up_for != jobs[0].problem and (error := self._set_up(jobs[0])):
                    return error
                if place := self._compilers.prepare(jobs, upcoming):
                    return News(overtaken_by=place)
            if error := self._set_up(jobs[0]):
                return error
        except TrialFailure as failure:
            outcome = Outcome(failure.status, error=str(failure), log=failure.log[-LOG_TAIL_BYTES:])
            return self._blame_for_the_disk([outcome]) or [outcome] * len(jobs)
        folder = self._folder_of(jobs[0], files)
        self._underway = _Underway(
            jobs, interleaved, pausing, timeout, folder, from_checkpoint=bool(folder and folder.has_files)
        )
        return self._begin()

    def go_on(self, verdict: Verdict = "continue") -> Reply:
        """More news of the running trial. One that runs again starts at its first epoch."""
        if verdict == "stop":
            stopped = Outcome(Status.STOPPED, error="it was ended by `tunewright stop`")
            return self._end([stopped], self._child.abort())
        if self._child.is_waiting:
            self._child.answer(stop=verdict == "prune")
        return self._advance()

    def _folder_of(self, job: Job, files: Parcel | None) -> TrialFolder | None:
        mark, limit = self._package.run_mark, self._package.trial.max_size_mb
        if mark is None or job.number is None or job.problem:
            return None
        if self._sees_the_run:
            return TrialFolder(trial_folder(mark.parent, job.number, job.repeat), limit)
        return CopiedFolder(self._scratch / f"{job.number}-{uuid.uuid4().hex[:8]}", limit, files)

    def _begin(self) -> Reply:
        underway, child = self._underway, self._child
        underway.is_fresh = not child.trials
        child.trials += 1
        folder = underway.folder
        child.on_output = folder.log if folder else None
        if underway.interleaved:
            child.begin(Server.compare, underway.jobs)
        else:
            path = folder.path if folder else None
            child.begin(Server.evaluate, underway.jobs[0], underway.pausing, path, underway.from_checkpoint)
        return self._advance()

    def _advance(self) -> Reply:
        underway, child = self._underway, self._child
        try:
            while (outcomes := child.wait(underway.timeout, self._patience())) is UNFINISHED:
                # Each reply ends a task in Ray's dashboard, so there is none while the driver lacks nothing.
                if child.is_waiting or not self._sees_the_run:
                    break
                if is_asked_to_stop(self._package, underway.jobs[0]):
                    return self.go_on("stop")
        except Misdescribed as mistake:
            if not any(map(self._is_well_described, mistake.witnesses)):
                return mistake
            return self._end([Outcome(Status.WRONG_RESULT, error=mistake.message)] * len(underway.jobs), "")
        except TrialFailure as failure:
            if self._is_closed:  # it was this host that ended the trial, whose checkpoint must stay
                return TunewrightError("the worker was stopped")
            if self._may_go_on_from_checkpoint(failure):
                return self._begin_from_checkpoint()
            if self._may_blame_others(failure):
                return self._begin_afresh()
            if child.origin and is_shortage(failure):
                child.close()  # what ran out may still be held, and would fail the next trial too
            return self._end([Outcome(failure.status, error=str(failure))] * len(underway.jobs), failure.log)
        if outcomes is not UNFINISHED:
            return self._end(outcomes, child.log)
        new = Epochs(underway.told, child.epochs[underway.told :], underway.from_checkpoint)
        underway.told = len(child.epochs)
        files = underway.folder.changes(at_rest=child.is_waiting) if underway.folder else None
        return News(epochs=new if new.metrics else None, files=files, imported=self._take_imported())

    def _patience(self) -> float:
        shortest, longest = _NEWS_SECONDS
        if self._sees_the_run:
            return shortest
        # Waking the driver could disturb a timing.
        share = self._child.seconds * _SHARE_BETWEEN_NEWS
        return longest if self._claim else min(max(share, shortest), longest)

    def _is_well_described(self, job: Job) -> bool:
        """Runs it off the record. A crash or a failure to launch proves nothing."""
        if self._set_up(job):
            return False
        try:
            self._child.call(Server.evaluate, job, timeout=self._package.timeout)
        except Misdescribed:
            return False
        except TrialFailure as failure:
            return failure.status is Status.WRONG_RESULT
        return True

    def _end(self, outcomes: Sequence[Outcome], log: str) -> Reply:
        underway, child, files = self._underway, self._child, None
        child.on_output = None
        if underway.is_fresh:
            self._retries.learn(child.origin, underway.earlier_origin)
        if underway.folder:
            files = underway.folder.changes(at_rest=True)
            underway.folder.close()
        whole = [
            replace(
                outcome,
                log=(log + outcome.log)[-LOG_TAIL_BYTES:],
                seconds=child.seconds / len(underway.jobs),
                epochs=child.epochs,
                from_checkpoint=underway.from_checkpoint,
            )
            for outcome in outcomes
        ]
        imported = self._take_imported()
        news = News(whole, files=files, imported=imported) if files or imported else whole
        return self._blame_for_the_disk(whole) or news

    def _blame_for_the_disk(self, outcomes: Sequence[Outcome]) -> TunewrightError | None:
        """A failure that a full disk may have caused ends the search, and is not recorded."""
        has_failed = any(each.error for each in outcomes)
        return full_compiler_cache() if self._compiles_on_disk and has_failed else None

    def _may_go_on_from_checkpoint(self, failure: TrialFailure) -> bool:
        """As after a lost worker. The driver must have all the epochs so far, since it alone keeps them."""
        underway = self._underway
        return (
            was_killed(failure)
            and not underway.was_killed
            and underway.told == len(self._child.epochs)
            and bool(underway.folder and underway.folder.has_files)
            and self._child.has_its_files()
        )

    def _begin_from_checkpoint(self) -> Reply:
        self._underway = underway = replace(self._underway, was_killed=True, from_checkpoint=True, told=0)
        self._child.on_output = None
        self._child.close()
        assert underway.folder
        underway.folder.log(b"(The trial was killed, and runs again with its files.)\n")
        return self._set_up(underway.jobs[0]) or self._begin()

    def _may_blame_others(self, failure: TrialFailure) -> bool:
        of_kernel = self._underway.jobs[0].problem is not None
        return (
            not self._underway.is_fresh
            and self._retries.is_suspect(failure, self._child.origin, of_kernel=of_kernel)
            and self._child.has_its_files()
        )

    def _begin_afresh(self) -> Reply:
        """Of the first attempt only the log file is kept, and the files if it began with some."""
        self._underway = underway = replace(self._underway, earlier_origin=self._child.origin, told=0)
        self._child.on_output = None
        self._child.close()
        if underway.folder:
            underway.folder.log(b"(The trial failed in a process that others had used, and runs again.)\n")
            if not underway.from_checkpoint:
                underway.folder.empty()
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
        self._is_closed = True
        if self._compilers:
            self._compilers.close()
        self._child.stop()
        if self._underway.folder:
            self._underway.folder.close()
        if self._claim:
            self._claim.close()

    def _set_up(self, job: Job) -> TunewrightError | None:
        try:
            self._child.start()
            if job.problem:
                self._child.call(Server.set_up, job, timeout=SET_UP_SECONDS)
                self._child.set_up_for = job.problem
        except Misdescribed as mistake:
            return mistake
        except (TrialFailure, OSError) as error:
            what, log = job.problem or "the trainable", getattr(error, "log", "")
            return TunewrightError(f"{what} cannot be set up: {error}\n{log}".strip())
        return None
