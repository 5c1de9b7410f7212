"""Checks and times a template's configurations on the worker's device."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from tunewright.core.checks import CheckOnly
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.quick_timing import QuickTiming
from tunewright.core.rehearsal import MISTAKE_OF_ALL, MISTAKE_OF_ONE, SCALAR, SOUND, Rehearsal
from tunewright.core.trainable import DeviceDescription, KernelEvaluator
from tunewright.core.trial import Job, Metrics, Problem, Status, TrialFailure
from tunewright_kernels import errors
from tunewright_kernels.measurement.testbed import Compilation, Testbed
from tunewright_kernels.measurement.timing import Method
from tunewright_kernels.templates import Template
from tunewright_kernels.vendors import is_vendor
from tunewright_kernels.vendors.routine import installed_vendors
from tunewright_trainables.kernels.devices import describe, open_assigned

_STATUSES = {
    errors.InvalidConfiguration: Status.INVALID,
    errors.BuildError: Status.BUILD_FAILED,
    errors.BuildRequestError: Status.BUILD_FAILED,
    errors.WrongResult: Status.WRONG_RESULT,
    errors.Overrun: Status.WRONG_RESULT,
    errors.DeviceFault: Status.CRASHED,
}


class TemplateEvaluator(KernelEvaluator):
    def __init__(
        self,
        template_for: Callable[[Problem], Template],
        choice: str | None,
        *,
        assigned: DeviceDescription | None = None,
        method: Method | None = None,
        measure_power: bool = False,
        fastest_wins: bool = True,
        **wanted: Any,
    ) -> None:
        """Without `fastest_wins`, only the driver can say which time is the one to beat."""
        self._device, self._assigned = open_assigned(assigned, choice, **wanted), assigned
        self._method, self._measure_power, self._fastest_wins = method, measure_power, fastest_wins
        self._template_for = template_for
        self._current: tuple[Problem, Testbed] | None = None
        self._fastest_ms: float | None = None
        self._compiled: set[int] = set()

    @cached_property
    def device(self) -> DeviceDescription:  # type: ignore[override]
        """Not before it is asked for, as looking for vendors' libraries makes a context on a GPU."""
        return describe(self._device, self._assigned) | {"vendors": installed_vendors(self._device)}

    def set_up(self, job: Job) -> None:
        if isinstance(job, Rehearsal):
            with suppress(Exception):
                self._testbed(job).prepare(job.params)
        elif not isinstance(job, CheckOnly):
            testbed = self._testbed(job)
            # Here a slow reference is no part of the trial's time limit. The trial reports a failure.
            with suppress(Exception):
                testbed.prepare(job.params)

    def _testbed(self, job: Job) -> Testbed:
        problem = job.problem
        assert problem
        if self._current and self._current[0] == problem:
            return self._current[1]
        self._current = self._fastest_ms = None  # frees the last problem's buffers first
        try:
            testbed = Testbed(
                self._device,
                self._template_for(problem),
                problem.dtype,
                problem.sizes,
                job.seed,
                method=self._method,
                measure_power=self._measure_power,
            )
        except errors.KernelError as error:
            raise TunewrightError(str(error)) from error
        self._current = problem, testbed
        return testbed

    def compilations(self, jobs: Sequence[Job]) -> list[Compilation]:
        needed: dict[int, Compilation] = {}
        for job in jobs:
            if not (self._current and job.problem == self._current[0]):
                continue
            if isinstance(job, Rehearsal):
                with suppress(Exception):  # the description may be wrong, so nothing is launched either
                    items = self._current[1].compilations(job.params)
                    return [replace(item, may_launch=False) for item in items]
                continue
            with suppress(errors.KernelError):
                items = self._current[1].compilations(job.params)
                needed |= {item.key_on(self._device.info): item for item in items}
        new = [item for key, item in needed.items() if key not in self._compiled]
        self._compiled.update(needed)
        return new

    def compile(self, compilation: Compilation) -> None:
        try:
            # The process that runs the trials only loads what another has compiled.
            finished = (replace(compilation, may_launch=False) if self._current else compilation).run(
                self._device
            )
        except errors.KernelError as error:
            raise as_failure(error) from None
        if not finished:
            raise TrialFailure(Status.TIMED_OUT, "the kernel is still running", restart=True)

    def evaluate(self, job: Job) -> Metrics:
        if isinstance(job, Rehearsal):
            return self._rehearse(job)
        testbed = self._testbed(job)
        # The driver's figure is as old as the batch.
        to_beat_ms = min(filter(None, [job.best_so_far, self._fastest_ms]), default=None)
        try:
            if isinstance(job, CheckOnly):
                testbed.check(job.params)
                return {"runs": 0}
            metrics = testbed.measure(job.params, to_beat_ms=to_beat_ms)
        except errors.KernelError as error:
            raise as_failure(error) from None
        # Our best kernel needs a full timing even where a vendor beats it.
        if self._fastest_wins and not is_vendor(job.params):
            self._fastest_ms = min(metrics["time_ms"], to_beat_ms or metrics["time_ms"])
        return metrics

    def _rehearse(self, job: Rehearsal) -> Metrics:
        """Whatever fails for another cause than the description is left for the search to report."""
        found: Metrics = {"runs": 0}
        try:
            testbed = self._testbed(job)
            found |= {SCALAR + name: 1 for name in _scalar_names(testbed, job)}
            testbed.rehearse(job.params)
        except errors.DescriptionError as error:
            damaged = isinstance(error.__cause__, errors.Overrun)
            raise TrialFailure(MISTAKE_OF_ONE, str(error), restart=damaged) from None
        except (errors.Overrun, errors.DeviceFault) as error:
            raise as_failure(error) from None
        except errors.WrongResult:
            pass
        except Exception as error:
            if isinstance(error.__cause__, errors.DescriptionError):
                raise TrialFailure(MISTAKE_OF_ALL, str(error)) from None
            return found
        return found | {SOUND: 1}

    def compare(self, jobs: Sequence[Job]) -> list[Metrics | TrialFailure]:
        try:
            brief = isinstance(jobs[0], QuickTiming)
            results = self._testbed(jobs[0]).compare([job.params for job in jobs], brief=brief)
        except errors.KernelError as error:
            raise as_failure(error) from None
        return [as_failure(result) if isinstance(result, Exception) else result for result in results]


def _scalar_names(testbed: Testbed, job: Job) -> list[str]:
    """A reference that depends on the configuration first runs here."""
    try:
        return testbed.scalar_names(job.params)
    except (errors.KernelError, MemoryError):
        raise
    except InputError as error:
        raise errors.DescriptionError(str(error)) from None
    except Exception as error:
        raise errors.DescriptionError(f"settings.reference: raised {type(error).__name__}: {error}") from None


def as_failure(error: errors.KernelError) -> TrialFailure:
    status = _STATUSES.get(type(error), Status.FAILED)
    damaged = isinstance(error, errors.Overrun | errors.DeviceFault)
    return TrialFailure(status, str(error), getattr(error, "log", ""), restart=damaged)
