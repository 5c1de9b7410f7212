"""Checks and times a user's function, wherever it runs."""

import ctypes
import functools
import itertools
import platform
import sys
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import asdict
from typing import Any

import numpy as np
import psutil

from tunewright.core.checks import CheckOnly
from tunewright.core.errors import TunewrightError
from tunewright.core.quick_timing import QuickTiming
from tunewright.core.trainable import TIME, DeviceDescription, KernelEvaluator, Misdescribed
from tunewright.core.trial import Job, Metrics, Params, Problem, Status, TrialFailure
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.errors import WrongResult
from tunewright_kernels.measurement.timing import Method, time_alone, time_briefly, time_in_turns
from tunewright_kernels.python_devices import INTERPRETED, PYTHON, Gpu, cpu_name, interpreter_name
from tunewright_trainables.python_kernel import arrays
from tunewright_trainables.python_kernel.case import Case, Functions, Mismatch
from tunewright_trainables.python_kernel.clocks import GpuClock, HostClock
from tunewright_trainables.python_kernel.failures import failure_of
from tunewright_trainables.python_kernel.settings import PythonKernelSettings

_GPU_MODULES = {"triton", "cupy", "numba.cuda"}
# How many other configurations are asked whether a mismatch with the reference is theirs too.
_WITNESSES = 6


class PythonEvaluator(KernelEvaluator):
    compiles_ahead = False

    def __init__(
        self,
        functions: Functions,
        settings: PythonKernelSettings,
        method: Method,
        *,
        device: str | None,
        imports: Set[str],
        varied: Mapping[str, Sequence[Any]],
        work: Callable[[Problem], dict[str, float]],
    ) -> None:
        """`device` is "cpu" or "cuda" where that is known; else the function's `imports` decide."""
        self._functions, self._settings, self._method = functions, settings, method
        self._varied, self._work = varied, work
        self._interpreter = interpreter_name({*imports, *sys.modules})
        may_use_gpu = device == "cuda" or (device is None and not _GPU_MODULES.isdisjoint(imports))
        self._gpu = Gpu.find() if may_use_gpu and not self._interpreter else None
        if device == "cuda" and not (self._gpu or self._interpreter):
            raise TunewrightError("the kernel runs on `cuda`, and this worker sees no NVIDIA GPU")
        cold = method.cache == "cold" or (method.cache is None and bool(self._gpu))
        self._clock = GpuClock(self._gpu, cold=cold) if self._gpu else HostClock(cold=cold)
        self.device = _describe(self._gpu, self._interpreter)
        self._current: tuple[Problem, list[Case]] | None = None
        self._fastest_ms: float | None = None
        self._has_matched = False

    def set_up(self, job: Job) -> None:
        if not isinstance(job, CheckOnly):
            self._cases(job)

    def evaluate(self, job: Job) -> Metrics:
        if isinstance(job, CheckOnly):
            try:
                self._check(job)
            except Misdescribed as mistake:  # the inputs or the reference may not allow an awkward size
                raise TrialFailure(Status.FAILED, str(mistake)) from None
            return {"runs": 0}
        timer = self._timer(job)
        to_beat_ms = min(filter(None, [job.best_so_far, self._fastest_ms]), default=None)
        metrics = self._summarise(job, time_alone(timer, to_beat_ms))
        self._fastest_ms = min(metrics[TIME], to_beat_ms or metrics[TIME])
        return metrics

    def compare(self, jobs: Sequence[Job]) -> list[Metrics | TrialFailure]:
        timers, results = {}, dict[int, Metrics | TrialFailure]()
        brief = isinstance(jobs[0], QuickTiming)
        for place, job in enumerate(jobs):
            try:
                timers[place] = self._timer(job)
            except TrialFailure as failure:
                results[place] = failure
            except Misdescribed as mistake:  # the inputs or the reference may not allow a sampled shape
                if not brief:
                    raise
                results[place] = TrialFailure(Status.FAILED, str(mistake))
        for place, samples in zip(
            timers, (time_briefly if brief else time_in_turns)(list(timers.values())), strict=True
        ):
            results[place] = self._summarise(jobs[place], samples)
        return [results[place] for place in range(len(jobs))]

    def _cases(self, job: Job) -> list[Case]:
        """Two, so that no result that an earlier call left behind can be right for both."""
        assert job.problem
        if not (self._current and self._current[0] == job.problem):
            self._current = self._fastest_ms = None  # frees the last problem's arrays first
            generators = np.random.default_rng([job.seed, 1]), np.random.default_rng(job.seed)
            sizes, tolerance = job.problem.sizes, self._settings.tolerance
            self._current = job.problem, [Case(self._functions, sizes, tolerance, rng) for rng in generators]
        return self._current[1]

    def _timer(self, job: Job) -> Callable[[], float]:
        """The check comes first, and so takes the compiling upon itself."""
        self._check(job)
        timer = functools.partial(self._sample_ms, self._cases(job)[-1], job.params)
        deadline = time.perf_counter() + self._method.warm_up_ms / 1e3
        while self._gpu and time.perf_counter() < deadline:
            timer()
        return timer

    def _check(self, job: Job) -> None:
        for case in self._cases(job):
            _, outputs = self._launch(case, job.params)
            try:
                self._require_right_device(outputs)
                case.check(outputs, job.params)
            except WrongResult as error:
                has_matched = self._has_matched or job.best_so_far or isinstance(job, CheckOnly)
                if isinstance(error, Mismatch) and not has_matched:
                    raise self._doubt(error, job) from None
                raise TrialFailure(Status.WRONG_RESULT, str(error)) from None
            finally:
                case.discard(outputs)
                case.restored()
            self._has_matched = True

    def _doubt(self, mismatch: Mismatch, job: Job) -> Misdescribed:
        """Until some configuration has had the reference's names and shapes, either may be at fault."""
        others = (
            [job.params | {name: value} for value in values if value != job.params[name]]
            for name, values in self._varied.items()
            if name in job.params
        )
        in_turns = filter(None, itertools.chain(*itertools.zip_longest(*others)))
        doubt = Misdescribed(str(mismatch), mismatch.key)
        doubt.witnesses = [
            Job(params, job.seed, job.problem)
            for params in itertools.islice(in_turns, max(_WITNESSES, len(self._varied)))
        ]
        return doubt

    def _require_right_device(self, outputs: Any) -> None:
        """Else its times would be filed under a device on which it did not run."""
        if not self._interpreter and (name := interpreter_name(sys.modules)):
            raise Misdescribed(f"runs in {name}; import that at the top of its file", "settings.function")
        values = outputs.values() if isinstance(outputs, Mapping) else ()
        if not (self._gpu or self._interpreter) and any(map(arrays.is_on_gpu, values)):
            raise Misdescribed("should be `cuda`, as the function's outputs lie on a GPU", "settings.device")

    def _launch(self, case: Case, params: Params) -> tuple[float, Any]:
        try:
            return self._clock.time_ms(case.call(params))
        except Exception as error:
            if failure := failure_of(error):
                raise failure from error
            raise

    def _sample_ms(self, case: Case, params: Params) -> float:
        time_ms, outputs = self._launch(case, params)
        case.discard(outputs)
        return time_ms

    def _summarise(self, job: Job, samples: list[float]) -> Metrics:
        assert job.problem
        self._cases(job)[-1].restored()  # the next problem's inputs may be views of these
        low, median, high = map(float, np.percentile(samples, [25, 50, 75]))
        rates = {name: amount / median / 1e6 for name, amount in self._work(job.problem).items()}
        return {TIME: median, **rates, "spread": (high - low) / median, "runs": len(samples)}


def _describe(gpu: Gpu | None, interpreter: str | None) -> DeviceDescription:
    name, memory_bytes = interpreter or cpu_name(), psutil.virtual_memory().total
    prefix = INTERPRETED if interpreter else "cpu:"
    if gpu:
        name, prefix = gpu.name, "cuda:"
        memory_bytes = gpu.result("cuDeviceTotalMem_v2", ctypes.c_size_t, gpu.handle).value
    info = DeviceInfo(
        id=f"cuda:{gpu.handle.value}" if gpu else "cpu",
        kind=prefix + name,
        backend=PYTHON,
        name=name,
        vendor="NVIDIA" if gpu else "",
        driver=f"Python {platform.python_version()}",
        type="gpu" if gpu else "cpu",
        # The function sizes its own launches, so their limits are not asked for.
        compute_units=0,
        max_group_size=0,
        local_memory_bytes=0,
        vector_bytes=0,
        dtypes=(),
        global_memory_bytes=memory_bytes,
        max_buffer_bytes=memory_bytes,
        shares_host_memory=not gpu,
        card=gpu.card if gpu else "",
    )
    return asdict(info)
