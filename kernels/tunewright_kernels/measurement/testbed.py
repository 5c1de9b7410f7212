"""Checking a configuration's result, then timing it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends.device import Device, DeviceInfo, Dispatch
from ..errors import KernelError
from ..launching.plan import Plan, Workspaces, check_problem, draft_plan, plan_profile
from ..templates import Template
from ..vendors import is_vendor
from .operands import GUARD_BYTES, Operands
from .stopwatch import KernelTimer, Stopwatch
from .timing import Method, time_alone, time_in_turns


@dataclass(frozen=True)
class Compilation:
    """Compiles a kernel in one process, so that another finds it in the driver's cache of binaries."""

    draft: Dispatch
    stand_ins: Mapping[str, int | np.generic]
    """For each argument that the caller passes, the scalar or the buffer's size in bytes."""

    @property
    def key(self) -> int:
        """Equal, within a process, for launches that share a binary."""
        return hash((self.draft.kernel, self.draft.local_size))

    def key_on(self, info: DeviceInfo) -> int:
        """A GPU has one binary for all sizes of a work-group."""
        return hash(self.draft.kernel) if info.type == "gpu" else self.key

    def run(self, device: Device) -> bool:
        """False if a kernel is left running, so that the process is of no more use."""
        if device.info.type != "cpu":
            device.precompile(*self.draft.kernel)
            return True
        dispatch = replace(self.draft, kernel=device.build(*self.draft.kernel))
        # A CPU driver generates its machine code only when a kernel is first launched.
        names = {argument for argument in dispatch.arguments if isinstance(argument, str)}
        arguments = {
            name: device.allocate(value) if isinstance(value, int) else value
            for name, value in self.stand_ins.items()
            if name in names
        }
        return device.warm([dispatch], arguments)


class Testbed:
    """One problem on one device, with its inputs and reference.

    A checker of memory accesses wants `guard_bytes=0`, as the guards would hide a stray read from it.
    """

    __test__ = False  # pytest would take the name for a test's

    def __init__(
        self,
        device: Device,
        template: Template,
        dtype: str,
        sizes: Mapping[str, int],
        seed: int = 0,
        guard_bytes: int = GUARD_BYTES,
        *,
        method: Method | None = None,
        measure_power: bool = False,
    ) -> None:
        self._measure_power = measure_power
        self._spare_bytes = check_problem(device.info, template, dtype, sizes)
        self.device, self.template, self.dtype, self.sizes = device, template, dtype, dict(sizes)
        self._workload = template.workload(dtype, sizes, np.random.default_rng(seed))
        # The rest of the memory is left to workspaces, and to what else uses the device.
        share = self._spare_bytes // 4
        self._operands = Operands(device, template.operands(dtype, sizes), self._workload, guard_bytes, share)
        self._workspaces = Workspaces(device)
        self._stopwatch = Stopwatch(device, method or Method(), self._operands, self._workspaces, share)

    def check(self, params: Mapping[str, Any]) -> Plan:
        """Runs a configuration once. Raises InvalidConfiguration, BuildError or WrongResult."""
        plan = plan_profile(self.device, self.template, params, self.dtype, self.sizes, self._spare_bytes)
        self._operands.reset()
        for buffer in self._workspaces.provide(plan).values():
            self.device.fill(buffer, np.uint8(0xFF))  # NaN in every floating-point type
        plan.launch(self.device, self._operands.arguments | self._workspaces.provide(plan))
        self._operands.check()
        return plan

    def measure(self, params: Mapping[str, Any], *, to_beat_ms: float | None = None) -> dict[str, float]:
        """Give `time_ms` (the median), the rate, `spread` (interquartile range over median) and `runs`."""
        plan = self.check(params)  # also a CPU's warm-up
        started = time.perf_counter()
        (timer,) = self._stopwatch.timers([plan])
        samples = time_alone(timer, to_beat_ms)
        return self._summarise(timer, samples, time.perf_counter() - started)

    def compare(self, candidates: Sequence[Mapping[str, Any]]) -> list[dict[str, float] | KernelError]:
        """Check the candidates, and time them in turns."""
        checked: list[Plan | KernelError] = []
        for params in candidates:
            try:
                checked.append(self.check(params))
            except KernelError as error:
                checked.append(error)
        timed = iter(self.time_plans([plan for plan in checked if isinstance(plan, Plan)]))
        return [next(timed) if isinstance(plan, Plan) else plan for plan in checked]

    def time_plans(self, plans: Sequence[Plan]) -> list[dict[str, float]]:
        """Times them in turns, as they are: `check` gives one that is known to be right."""
        started = time.perf_counter()
        timers = self._stopwatch.timers(plans)
        samples = time_in_turns(timers)
        seconds = time.perf_counter() - started
        return [self._summarise(*pair, seconds / len(plans)) for pair in zip(timers, samples, strict=True)]

    def compilations(self, params: Mapping[str, Any]) -> list[Compilation]:
        """What `check` would have to compile, in a form that another process can do ahead of it."""
        if is_vendor(params):
            return []
        recipe = self.template.recipe(params, self.dtype)
        draft = draft_plan(self.device.info, recipe, self.sizes, self._spare_bytes)
        stand_ins = {**self._operands.stand_ins(), **draft.workspace_bytes}
        return [Compilation(dispatch, stand_ins) for dispatch in draft.dispatches]

    def time_ms(self, plan: Plan) -> float:
        """One launch."""
        return self._stopwatch.sample_ms(plan)

    def _summarise(self, timer: KernelTimer, samples: list[float], seconds: float) -> dict[str, float]:
        low, median, high = map(float, np.percentile(samples, [25, 50, 75]))
        work = {"gflops": self._workload.flops, "gbps": self._workload.bytes_moved}
        rates = {name: amount / median / 1e6 for name, amount in work.items() if amount}
        metrics = {"time_ms": median, **rates, "spread": (high - low) / median, "runs": len(samples)}
        if self._measure_power:
            power_w = self._stopwatch.power_w(timer.plan, timer.batch, median)
            metrics |= {"power_w": power_w, "energy_j": power_w * median / 1e3}
        for dispatch in timer.plan.dispatches:
            for name, amount in self.device.usage(dispatch.kernel).items():
                metrics[name] = max(amount, metrics.get(name, 0))
        if self.device.info.type == "gpu":
            metrics |= {"batch": timer.batch, "timing_seconds": seconds, **timer.conditions()}
        return metrics
