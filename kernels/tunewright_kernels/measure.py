"""Checking a configuration's result, then timing it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .compilation import Compilation
from .device import Device
from .errors import KernelError
from .operands import GUARD_BYTES, Operands
from .plan import Plan, Workspaces, check_problem, draft_plan, plan_profile
from .templates import Template
from .timing import Method, time_alone, time_in_turns
from .vendors import is_vendor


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
        self._method, self._measure_power = method or Method(), measure_power
        self._spare_bytes = check_problem(device.info, template, dtype, sizes)
        self.device, self.template, self.dtype, self.sizes = device, template, dtype, dict(sizes)
        self._workload = template.workload(dtype, sizes, np.random.default_rng(seed))
        self._operands = Operands(device, template.operands(dtype, sizes), self._workload, guard_bytes)
        self._workspaces = Workspaces(device)

    def check(self, params: Mapping[str, Any]) -> Plan:
        """Runs a configuration once. Raises InvalidConfiguration, BuildError or WrongResult."""
        plan = plan_profile(self.device, self.template, params, self.dtype, self.sizes, self._spare_bytes)
        self._operands.reset()
        for buffer in self._workspaces.provide(plan).values():
            self.device.fill(buffer, np.uint8(0xFF))  # NaN in every floating-point type
        plan.launch(self.device, self._arguments(plan))
        self._operands.check()
        return plan

    def measure(self, params: Mapping[str, Any], *, to_beat_ms: float | None = None) -> dict[str, float]:
        """Give `time_ms` (the median), the rate, `spread` (interquartile range over median) and `runs`."""
        plan = self.check(params)  # also the warm-up
        return self._summarise(time_alone(partial(self.time_ms, plan), to_beat_ms))

    def compare(self, candidates: Sequence[Mapping[str, Any]]) -> list[dict[str, float] | KernelError]:
        """Check the candidates, and time them in turns."""
        checked: list[Plan | KernelError] = []
        for params in candidates:
            try:
                checked.append(self.check(params))
            except KernelError as error:
                checked.append(error)
        samples = iter(
            time_in_turns([partial(self.time_ms, plan) for plan in checked if isinstance(plan, Plan)])
        )
        return [self._summarise(next(samples)) if isinstance(plan, Plan) else plan for plan in checked]

    def compilations(self, params: Mapping[str, Any]) -> list[Compilation]:
        """What `check` would have to compile, in a form that another process can do ahead of it."""
        if is_vendor(params):
            return []
        recipe = self.template.recipe(params, self.dtype)
        draft = draft_plan(self.device.info, recipe, self.sizes, self._spare_bytes)
        stand_ins = {**self._operands.stand_ins(), **draft.workspace_bytes}
        return [Compilation(dispatch, stand_ins) for dispatch in draft.dispatches]

    def time_ms(self, plan: Plan) -> float:
        self._operands.restore_in_place()
        return plan.time_ms(self.device, self._arguments(plan))

    def _arguments(self, plan: Plan) -> dict[str, Any]:
        return self._operands.arguments | self._workspaces.provide(plan)

    def _summarise(self, samples: list[float]) -> dict[str, float]:
        low, median, high = map(float, np.percentile(samples, [25, 50, 75]))
        work = {"gflops": self._workload.flops, "gbps": self._workload.bytes_moved}
        rates = {name: amount / median / 1e6 for name, amount in work.items() if amount}
        return {"time_ms": median, **rates, "spread": (high - low) / median, "runs": len(samples)}
