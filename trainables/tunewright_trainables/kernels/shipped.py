"""Runs the source that a profiles file carries beside the present one, on the same operands."""

import copy
import resource
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import psutil

from tunewright.core.trainable import DeviceDescription, Evaluator, Placement, Trainable
from tunewright.core.trial import Job, Metrics, TrialFailure
from tunewright_kernels.errors import KernelError
from tunewright_kernels.measurement.timing import time_in_turns
from tunewright_kernels.profiles import KernelSource
from tunewright_trainables.kernels.evaluator import TemplateEvaluator, as_failure
from tunewright_trainables.kernels.user_template import UserTemplate
from tunewright_trainables.python_kernel.clocks import OWN_SHARE

# Noise only adds time, so the fast runs tell two kernels apart best.
_PERCENTILE = 10


@dataclass(frozen=True, kw_only=True)
class BesideShipped(Job):
    """Gives `differs`, and where the two can run on the same operands also `time_ms` and `shipped_ms`."""

    shipped: KernelSource


class WithShipped(Trainable):
    """A kernel whose workers also take `BesideShipped` jobs."""

    def __init__(self, kernel: Trainable) -> None:
        self._kernel, self.settings, self.device_wish = kernel, kernel.settings, kernel.device_wish

    def open(self, placement: Placement) -> Evaluator:
        return _Evaluator(self._kernel.open(placement))


class _Evaluator(Evaluator):
    def __init__(self, present: Evaluator) -> None:
        self._present = present

    def describe_device(self) -> DeviceDescription | None:
        return self._present.describe_device()

    def set_up(self, job: Job) -> None:
        self._present.set_up(job)

    def compare(self, jobs: Sequence[Job]) -> list[Metrics | TrialFailure]:
        """Adds `threaded`, and the shares of the time that were work (`busy`) and are `exposed` to load."""
        own, whole, started = time.thread_time(), time.process_time(), time.perf_counter()
        sleeps, ended_children = _sleeps(), resource.getrusage(resource.RUSAGE_CHILDREN)
        results = self._present.compare(jobs)
        own, whole = time.thread_time() - own, time.process_time() - whole
        # A Python kernel's clock leaves the load out of a call that never sleeps.
        share = own / (time.perf_counter() - started)
        busy, exposed = (share, share) if _sleeps() > sleeps else (1, 0)
        threaded = own < OWN_SHARE * whole
        if (
            threaded
            or isinstance(self._present, TemplateEvaluator)
            or resource.getrusage(resource.RUSAGE_CHILDREN) != ended_children
            or psutil.Process().children()
        ):
            busy = exposed = 1
        found = {"threaded": int(threaded), "busy": busy, "exposed": exposed}
        return [each if isinstance(each, TrialFailure) else each | found for each in results]

    def evaluate(self, job: Job) -> Any:
        if not isinstance(job, BesideShipped):
            return self._present.evaluate(job)
        try:
            return self._beside_shipped(job)
        except KernelError as error:
            raise as_failure(error) from None

    def _beside_shipped(self, job: BesideShipped) -> Metrics:
        testbed = self._present._testbed(job) if isinstance(self._present, TemplateEvaluator) else None
        if not (testbed and isinstance(template := testbed.template, UserTemplate)):
            return {"differs": 1}
        if _signature(job.shipped) != _signature(template.description):
            return {"differs": 1}
        recipe = job.shipped.recipe(job.params)
        if recipe == template.recipe(job.params, testbed.dtype):
            return {"differs": 0}
        twin = copy.copy(testbed)  # it shares the operands and the reference
        twin.template = copy.copy(template)
        twin.template.recipe = lambda params, dtype: recipe  # type: ignore[method-assign]
        plans = testbed.check(job.params), twin.check(job.params)
        samples = time_in_turns([partial(testbed.time_ms, plan) for plan in plans])
        now, shipped = (float(np.percentile(each, _PERCENTILE)) for each in samples)
        return {"differs": 1, "time_ms": now, "shipped_ms": shipped}


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _signature(kernel: KernelSource) -> list[tuple[Any, ...]]:
    return [(kernel.backend, each.name, each.dtype, each.shape, each.value) for each in kernel.arguments]
