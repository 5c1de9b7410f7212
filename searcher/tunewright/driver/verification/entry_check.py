"""Runs one entry's profiles on a worker: all for their results, and the chosen ones for their time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tunewright.config.search import Search
from tunewright.core.checks import CheckOnly
from tunewright.core.errors import InputError
from tunewright.core.pace import Pace
from tunewright.core.trainable import TIME, DeviceDescription
from tunewright.core.trial import Job, Metrics, Outcome, Problem, Status, TrialFailure
from tunewright.core.workers import Task, Workers
from tunewright.driver.verification.findings import MISSING, OK, SLOWER, Finding, Verification
from tunewright.driver.verification.slowdown import Change, Judgement, against_record, drag, side_by_side
from tunewright.profiles.baselines import is_built_in, kernel_digest, profiles_digest
from tunewright_kernels.backends import BACKENDS
from tunewright_kernels.profiles import Entry, KernelSource
from tunewright_kernels.profiles.baseline import Baseline
from tunewright_kernels.vendors import is_vendor
from tunewright_trainables.kernels.shipped import BesideShipped

# These would cost as much on every other shape, and say nothing new.
_FINAL = (Status.TIMED_OUT, Status.BUILD_FAILED)


class EntryCheck:
    def __init__(
        self,
        definition: Search,
        workers: Workers,
        device: DeviceDescription,
        entry: Entry,
        problems: Sequence[Problem],
        max_slowdown: float,
        result: Verification,
    ) -> None:
        self._workers, self._device, self._entry, self._problems = workers, device, entry, problems
        self._max_slowdown, self._result, self._seed = max_slowdown, result, definition.options.seed
        self._kernel = definition.trainable.variant(problems[0])
        self._baseline = entry.baseline or Baseline()
        self._title = f"{entry.operation} {entry.dtype}"
        self._given_up: set[int] = set()
        # For a Python kernel, the file has only a digest.
        self._shipped = entry.kernel if entry.kernel and entry.kernel.backend in BACKENDS else None
        # Only a worker can tell this of a generated source.
        self._source_differs = bool(self._shipped and _texts_differ(self._shipped, self._kernel.source))

    def run(self) -> None:
        for problem in [*self._problems, *self._timed_stand_in()]:
            self._check_shape(problem)
        for checked in self._baseline.checked:
            try:
                problem = self._kernel.problem(checked.sizes)
            except InputError:  # a size that is worked out from these has a new formula
                continue
            if checked.profile in self._entry.rank(problem.sizes):
                self._check_result(problem, checked.profile)
        if self._source_differs:
            self._result.note(
                f"{self._title}: the file carries another source than the search file names, "
                "and `Library` runs the file's. Tune and export again to ship the present one."
            )
        elif not self._shipped and self._baseline.code_digest not in (None, self._code_digest):
            self._result.note(f"{self._title}: its source or settings have changed since it was tuned.")

    def _timed_stand_in(self) -> list[Problem]:
        """The longest-running tuned shape, if the file has a time for none of the search file's."""
        timings, names = self._baseline.timings, self._entry.size_names
        shapes = {tuple(problem.sizes[name] for name in names) for problem in self._problems}
        if not timings or any(each.sizes in shapes for each in timings):
            return []
        longest = max(timings, key=lambda each: min(filter(None, each.time_ms), default=0))
        try:
            return [self._kernel.problem(dict(zip(names, longest.sizes, strict=True)))]
        except InputError:
            return []

    def _check_shape(self, problem: Problem) -> None:
        """As `Library` does, it passes over a profile that cannot be launched. The others are fall-backs."""
        ranked = iter(self._entry.rank(problem.sizes))
        if not any(self._check_choice(problem, index) for index in ranked):
            self._add(problem, None, MISSING, "none of the file's profiles can run this shape; tune it")
        for index in ranked:
            self._check_result(problem, index)

    def _check_choice(self, problem: Problem, index: int) -> bool:
        """False if it is passed over."""
        if index in self._given_up:
            return True
        # That something was right before makes a result of the wrong shape the kernel's fault.
        job = Job(self._entry.profiles[index], self._seed, problem, best_so_far=math.inf)
        try:
            time_ms = self._run(job)[TIME]
            self._result.findings.append(self._timed(problem, job, index, time_ms))
        except TrialFailure as failure:
            return self._add_failure(problem, index, failure)
        return True

    def _check_result(self, problem: Problem, index: int) -> None:
        if index not in self._given_up:
            try:
                self._run(CheckOnly(self._entry.profiles[index], self._seed, problem))
            except TrialFailure as failure:
                self._add_failure(problem, index, failure)
            else:
                self._add(problem, index, OK)

    def _timed(self, problem: Problem, job: Job, index: int, time_ms: float) -> Finding:
        finding = replace(self._finding(problem, index, OK), time_ms=time_ms)
        if pair := self._beside_shipped(job):
            judgement = side_by_side(pair, lambda: self._beside_shipped(job) or pair, self._max_slowdown)
            basis = "tuned source" if self._file_was_edited else "shipped source"
            return self._judged(finding, judgement, basis)
        if (recorded_ms := self._recorded_ms(problem, index)) is None:
            if self._change is not Change.NONE:
                self._result.note(
                    f"{self._title}: the file has no time for some shapes, so only their results were "
                    "checked. Tune them and export again."
                )
            return finding
        judgement = against_record(
            time_ms,
            lambda: self._time_and_load(job, recorded_ms),
            recorded_ms,
            self._max_slowdown,
            self._change,
        )
        return self._judged(finding, judgement, "recorded time")

    def _judged(self, finding: Finding, judgement: Judgement, basis: str) -> Finding:
        now, then = judgement.time_ms, judgement.baseline_ms
        finding = replace(finding, time_ms=now, baseline_ms=then, compared_with=basis)
        if judgement.is_slower:
            message = (
                f"it takes {now:.4g} ms, {now / then - 1:.0%} more than the {basis}'s {then:.4g} ms; "
                f"the limit is {100 * self._max_slowdown:g}%"
            )
            return replace(finding, status=SLOWER, message=message)
        if now <= then * (1 + self._max_slowdown):
            return finding
        if self._change is Change.SEEN:
            cause = f"this is within the machine's load and noise, a factor of {judgement.machine_factor:.2f}"
            return replace(finding, message=cause)
        return replace(finding, message="no change was found, so this is put down to the machine")

    def _beside_shipped(self, job: Job) -> tuple[float, float] | None:
        """The edited source's time and the other's, if the two differ and can be timed in turns."""
        if not self._shipped:
            return None
        try:
            metrics = self._run(BesideShipped(job.params, job.seed, job.problem, shipped=self._shipped))
        except TrialFailure as failure:
            self._source_differs = True
            message = f"the present source is right, but the one in the file is not: {failure}"
            raise TrialFailure(failure.status, message, failure.log) from None
        self._source_differs = bool(self._source_differs or metrics["differs"])
        if TIME not in metrics:
            return None
        present, shipped = metrics[TIME], metrics["shipped_ms"]
        return (shipped, present) if self._file_was_edited else (present, shipped)

    @cached_property
    def _file_was_edited(self) -> bool:
        """Then the search file still has the source that was tuned, and `Library` runs another."""
        return bool(
            self._shipped
            and self._baseline.code_digest == self._code_digest
            and _texts_differ(self._shipped, self._kernel.source)
        )

    def _recorded_ms(self, problem: Problem, index: int) -> float | None:
        shape = tuple(problem.sizes[name] for name in self._entry.size_names)
        times = next((each.time_ms for each in self._baseline.timings if each.sizes == shape), ())
        return times[index] if index < len(times) else None

    @property
    def _change(self) -> Change:
        entry, baseline = self._entry, self._baseline
        if (
            self._source_differs
            or baseline.profiles_digest not in (None, profiles_digest(entry.profiles))
            or entry.device.get("driver") not in (None, self._device.get("driver"))
        ):
            return Change.SEEN
        is_edited = baseline.code_digest not in (None, self._code_digest)
        if self._shipped:
            return Change.UNSEEN if is_edited else Change.NONE
        if is_edited:
            return Change.SEEN
        is_whole = baseline.code_digest and is_built_in(entry.operation, entry.kernel)
        return Change.NONE if is_whole else Change.UNSEEN

    @cached_property
    def _code_digest(self) -> str:
        return kernel_digest(self._kernel, self._problems[0])

    def _time_and_load(self, job: Job, recorded_ms: float) -> tuple[float, float]:
        metrics = self._run(job, interleaved=True)
        if self._device["type"] == "gpu":  # its own clock does not feel the host's load
            return metrics[TIME], 1.0
        pace = self._run(Pace({"like_ms": recorded_ms, "threaded": bool(metrics["threaded"])}))
        speed = pace["usual_ms"] / (self._baseline.pace_ms or pace["best_ms"])
        return metrics[TIME], drag(speed, metrics["busy"]) * drag(pace["load"], metrics["exposed"])

    def _run(self, job: Job, *, interleaved: bool = False) -> Metrics:
        """Raises TrialFailure."""
        outcomes: list[Outcome] = []
        task = Task(f"check of {self._title}", [job], lambda done, _: outcomes.extend(done), interleaved)
        tasks = iter([task])
        self._workers.run(lambda: next(tasks, None), self._device["kind"])
        (outcome,) = outcomes
        if outcome.status is not Status.OK:
            raise TrialFailure(outcome.status, outcome.error or "", outcome.log)
        return outcome.metrics

    def _add_failure(self, problem: Problem, index: int, failure: TrialFailure) -> bool:
        """False for a profile that is not known ever to have fitted, or a library that is not installed."""
        if failure.status is Status.INVALID and (
            is_vendor(self._entry.profiles[index]) or self._recorded_ms(problem, index) is None
        ):
            self._result.note(f"{self._title}: profile {index} was passed over: {failure}")
            return False
        if failure.status in _FINAL:
            self._given_up.add(index)
        self._add(problem, index, failure.status.value, str(failure), failure.log)
        return True

    def _add(
        self, problem: Problem, index: int | None, status: str, message: str = "", log: str = ""
    ) -> None:
        finding = self._finding(problem, index, status)
        self._result.findings.append(replace(finding, message=message, log=log))

    def _finding(self, problem: Problem, index: int | None, status: str) -> Finding:
        params = None if index is None else self._entry.profiles[index]
        named = problem.operation, problem.dtype, self._device["kind"], dict(problem.sizes)
        return Finding(*named, index, params, status)


def _texts_differ(shipped: KernelSource, present: Mapping[str, Any] | None) -> bool:
    return not present or shipped.source != present["source"]
