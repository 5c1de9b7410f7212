"""Checks and times a template's configurations on the worker's device."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

from tunewright.core.errors import TunewrightError
from tunewright.core.trainable import KernelEvaluator, Placement
from tunewright.core.trial import Job, Metrics, Problem, Status, TrialFailure
from tunewright_kernels import errors
from tunewright_kernels.discovery import open_device
from tunewright_kernels.measure import Testbed
from tunewright_kernels.templates import Template

_STATUSES = {
    errors.InvalidConfiguration: Status.INVALID,
    errors.BuildError: Status.BUILD_FAILED,
    errors.WrongResult: Status.WRONG_RESULT,
}


class TemplateEvaluator(KernelEvaluator):
    def __init__(
        self, template_for: Callable[[str], Template], placement: Placement, choice: str | None
    ) -> None:
        try:
            self._device = open_device(choice, type=placement.device_type)
        except errors.KernelError as error:
            raise TunewrightError(str(error)) from None
        self.device = asdict(self._device.info)
        self._template_for = template_for
        self._current: tuple[Problem, Testbed] | None = None

    def evaluate(self, job: Job) -> Metrics:
        try:
            return self._testbed(job).measure(job.params, to_beat_ms=job.best_so_far)
        except errors.KernelError as error:
            raise _as_failure(error) from None

    def compare(self, jobs: Sequence[Job]) -> list[Metrics | TrialFailure]:
        results = self._testbed(jobs[0]).compare([job.params for job in jobs])
        return [_as_failure(result) if isinstance(result, Exception) else result for result in results]

    def _testbed(self, job: Job) -> Testbed:
        problem = job.problem
        assert problem
        if self._current is None or self._current[0] != problem:
            self._current = None  # frees the last problem's buffers first
            template = self._template_for(problem.operation)
            self._current = problem, Testbed(self._device, template, problem.dtype, problem.sizes, job.seed)
        return self._current[1]


def _as_failure(error: errors.KernelError) -> TrialFailure:
    return TrialFailure(_STATUSES.get(type(error), Status.FAILED), str(error), getattr(error, "log", ""))
