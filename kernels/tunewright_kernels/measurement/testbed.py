"""Checking a configuration's result, then timing it."""

import math
import time
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends.device import Device, DeviceInfo, Dispatch, Image
from ..errors import (
    BuildError,
    DescriptionError,
    InvalidConfiguration,
    KernelError,
    UnsupportedError,
    WrongResult,
)
from ..launching.plan import Plan, Workspaces, check_problem, draft_plan, plan_profile
from ..templates import Operand, Template
from ..templates.base import ConfigurableTemplate
from ..vendors import is_vendor
from .arguments import Declared, check_arguments
from .operands import GUARD_BYTES, Operands
from .stopwatch import KernelTimer, StagedPlan, Stopwatch
from .timing import Method, time_alone, time_briefly, time_in_turns


@dataclass(frozen=True)
class Compilation:
    """Compiles a kernel in one process, so that another finds it in the driver's cache of binaries."""

    draft: Dispatch
    stand_ins: Mapping[str, int | np.generic]
    """For each argument that the caller passes, the scalar or the buffer's size in bytes."""
    declared: Declared | None = None
    """The types of those, unless they are taken on trust."""
    may_launch: bool = True
    """Whether the kernel is safe to run on buffers that hold anything."""

    @property
    def key(self) -> int:
        """Equal, within a process, for launches that share a binary."""
        return hash((self.draft.kernel, self.draft.options, self.draft.local_size))

    def key_on(self, info: DeviceInfo) -> int:
        """A GPU has one binary for all sizes of a work-group."""
        return hash((self.draft.kernel, self.draft.options)) if info.type == "gpu" else self.key

    def run(self, device: Device) -> bool:
        """False if a kernel is left running, so that the process is of no more use."""
        if device.info.type != "cpu":
            device.precompile(*self.draft.kernel, *self.draft.options)
        if self.declared is not None:
            try:
                check_arguments(device, self.draft, self.declared)
            except BuildError:
                raise
            except KernelError:  # a launch could crash, and the trial will name the argument
                return True
        if device.info.type != "cpu":
            return True
        dispatch = replace(self.draft, kernel=device.build(*self.draft.kernel, *self.draft.options))
        if not self.may_launch or any(isinstance(argument, Image) for argument in dispatch.arguments):
            return True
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
        self._seed, self._guard_bytes = seed, guard_bytes
        # The rest of the memory is left to workspaces, and to what else uses the device.
        self._share_bytes = self._spare_bytes // 4
        # Operands may depend on the configuration. They last while they are the latest, or a plan has them.
        self._in_use: weakref.WeakValueDictionary[str, Operands] = weakref.WeakValueDictionary()
        self._latest: Operands | None = None
        if not (isinstance(template, ConfigurableTemplate) and template.data_names):
            self._operands_for({})
        self._workspaces = Workspaces(device)
        self._stopwatch = Stopwatch(device, method or Method(), self._workspaces, self._share_bytes)

    def prepare(self, params: Mapping[str, Any]) -> None:
        """Makes the operands and the reference that `check` would have to."""
        self._operands_for(params)

    def check(self, params: Mapping[str, Any]) -> StagedPlan:
        """Raises a KernelError, such as BuildError or WrongResult."""
        plan = plan_profile(self.device, self.template, params, self.dtype, self.sizes, self._spare_bytes)
        operands = self._operands_for(params)
        if plan.repeatable:
            self._run_checked(plan, operands, params)
            return StagedPlan(
                **vars(plan), operands=operands, changes=operands.note_changes(operands.in_place)
            )
        self._run_checked(plan, operands, params, cause="; ".join(self._check_arguments(params, operands)))
        changes, checked_ms = operands.changed(), None
        # The poison can be just what a kernel needs, as for a minimum, and no caller will provide it.
        if operands.poisoned and operands.workload.is_checked:
            names = " or ".join(f"`{name}`" for name in operands.poisoned)
            cause = f"the kernel relies on what {names} starts with, so give that a `fill`"
            operands.reset(zeroed=operands.poisoned)
            checked_ms = self._stopwatch.launch(plan, operands.arguments | self._workspaces.poisoned(plan))
            _check_outputs(operands, params, cause)
        return StagedPlan(**vars(plan), operands=operands, changes=changes, checked_ms=checked_ms)

    def rehearse(self, params: Mapping[str, Any]) -> None:
        """Raises DescriptionError, or what keeps it from telling. It launches only where it has to."""
        operands = self._operands_for(params)
        plan = plan_profile(self.device, self.template, params, self.dtype, self.sizes, self._spare_bytes)
        doubts = self._check_arguments(params, operands)
        self.device.stage(plan.dispatches, operands.arguments)
        workload = operands.workload
        if doubts or workload.verify or any(each.dtype.names for each in workload.scalars.values()):
            try:
                self._run_checked(plan, operands, params)
            except WrongResult as error:
                if doubts:
                    raise DescriptionError(f"{doubts[0]}, as the result is wrong: {error}") from error
                raise

    def scalar_names(self, params: Mapping[str, Any]) -> list[str]:
        return list(self._operands_for(params).workload.scalars)

    def measure(self, params: Mapping[str, Any], *, to_beat_ms: float | None = None) -> dict[str, float]:
        """Give `time_ms` (the median), the rate, `spread` (interquartile range over median) and `runs`."""
        plan = self.check(params)  # also a CPU's warm-up
        started = time.perf_counter()
        (timer,) = self._stopwatch.timers([plan])
        samples = time_alone(timer, to_beat_ms, plan.checked_ms)
        return self._summarise(timer, samples, time.perf_counter() - started)

    def compare(
        self, candidates: Sequence[Mapping[str, Any]], *, brief: bool = False
    ) -> list[dict[str, float] | KernelError]:
        """Check the candidates, and time them in turns."""
        checked: list[Plan | KernelError] = []
        for params in candidates:
            try:
                checked.append(self.check(params))
            except KernelError as error:
                checked.append(error)
        timed = iter(self.time_plans([plan for plan in checked if isinstance(plan, Plan)], brief=brief))
        return [next(timed) if isinstance(plan, Plan) else plan for plan in checked]

    def time_plans(self, plans: Sequence[Plan], *, brief: bool = False) -> list[dict[str, float]]:
        """Times them in turns, as they are: `check` gives one that is known to be right."""
        started = time.perf_counter()
        timers = self._stopwatch.timers(list(map(self._staged, plans)))
        samples = (time_briefly if brief else time_in_turns)(timers)
        seconds = time.perf_counter() - started
        return [self._summarise(*pair, seconds / len(plans)) for pair in zip(timers, samples, strict=True)]

    def compilations(self, params: Mapping[str, Any]) -> list[Compilation]:
        """What `check` would have to compile, in a form that another process can do ahead of it."""
        if is_vendor(params):
            return []
        recipe = self.template.recipe(params, self.dtype)
        draft = draft_plan(self.device.info, recipe, self.sizes, self._spare_bytes)
        if isinstance(self.template, ConfigurableTemplate) and self.template.reads_its_data:
            return [Compilation(dispatch, {}, may_launch=False) for dispatch in draft.dispatches]
        if template := self._configured(params):
            specs, scalars = template.operands(self.dtype, self.sizes), template.scalars(self.sizes)
        else:
            specs, scalars = (
                self.template.operands(self.dtype, self.sizes),
                dict(self._operands_for({}).workload.scalars),
            )
        sizes = {
            name: math.prod(spec.shape) * np.dtype(spec.dtype).itemsize + GUARD_BYTES
            for name, spec in specs.items()
        }
        stand_ins: dict[str, int | np.generic] = {**sizes, **scalars, **draft.workspace_bytes}
        declared = None if draft.repeatable else _declared(specs, scalars)
        return [
            # A later launch of a user's may take its indices from an earlier one.
            Compilation(dispatch, stand_ins, declared, may_launch=draft.repeatable or not place)
            for place, dispatch in enumerate(draft.dispatches)
        ]

    def time_ms(self, plan: Plan) -> float:
        """One launch."""
        return self._stopwatch.sample_ms(self._staged(plan))

    def _configured(self, params: Mapping[str, Any]) -> ConfigurableTemplate | None:
        """None if every configuration has the same operands and reference."""
        if not (isinstance(self.template, ConfigurableTemplate) and self.template.data_names):
            return None
        template = self.template.configured(params)
        try:
            check_problem(self.device.info, template, self.dtype, self.sizes)
        except UnsupportedError as error:
            raise InvalidConfiguration(str(error)) from None
        return template

    def _operands_for(self, params: Mapping[str, Any]) -> Operands:
        configured = self._configured(params)
        key, template = repr(configured and configured.data_values), configured or self.template
        if (operands := self._in_use.get(key)) is None:
            self._latest = None  # freed first, so that both need not fit at once
            workload = template.workload(self.dtype, self.sizes, np.random.default_rng(self._seed))
            specs = template.operands(self.dtype, self.sizes)
            # Some inputs have a length that only the workload knows.
            specs |= {
                name: Operand(array.shape, array.dtype, guarded=template.is_guarded(name))
                for name, array in workload.inputs.items()
                if name not in specs and isinstance(template, ConfigurableTemplate)
            }
            operands = Operands(self.device, specs, workload, self._guard_bytes, self._share_bytes)
        self._latest = self._in_use[key] = operands
        return operands

    def _check_arguments(self, params: Mapping[str, Any], operands: Operands) -> list[str]:
        """The mismatches that only the reference can clear."""
        draft = draft_plan(
            self.device.info, self.template.recipe(params, self.dtype), self.sizes, self._spare_bytes
        )
        declared = _declared(operands.specs, operands.workload.scalars)
        doubts = [
            doubt for each in draft.dispatches for doubt in check_arguments(self.device, each, declared)
        ]
        if doubts and not operands.workload.is_checked:
            raise DescriptionError(f"{doubts[0]}, or give a reference to show that this is meant")
        return doubts

    def _run_checked(
        self, plan: Plan, operands: Operands, params: Mapping[str, Any], cause: str = ""
    ) -> None:
        operands.reset()
        plan.launch(self.device, operands.arguments | self._workspaces.poisoned(plan))
        _check_outputs(operands, params, cause)

    def _staged(self, plan: Plan) -> StagedPlan:
        if isinstance(plan, StagedPlan):
            return plan
        operands = self._operands_for({})
        changes = operands.in_place if plan.repeatable or plan.routine else operands.names
        return StagedPlan(**vars(plan), operands=operands, changes=changes)

    def _summarise(self, timer: KernelTimer, samples: list[float], seconds: float) -> dict[str, float]:
        low, median, high = map(float, np.percentile(samples, [25, 50, 75]))
        workload = timer.plan.operands.workload
        work = {"gflops": workload.flops, "gbps": workload.bytes_moved}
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


def _check_outputs(operands: Operands, params: Mapping[str, Any], cause: str) -> None:
    try:
        operands.check(params)
    except WrongResult as error:
        raise type(error)(f"{error}; {cause}" if cause else str(error)) from None


def _declared(specs: Mapping[str, Operand], scalars: Mapping[str, np.generic]) -> Declared:
    return {**{name: np.dtype(spec.dtype) for name, spec in specs.items()}, **scalars}
