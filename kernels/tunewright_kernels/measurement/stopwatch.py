"""Taking one sample of a kernel's time by a `Method`: from a cold cache, in a batch, and unthrottled."""

import functools
import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.device import Buffer, Device
from ..backends.sensors import Clocks, sensors_of
from ..errors import UnsupportedError
from ..launching.plan import Plan, Workspaces
from .operands import Operands
from .timing import Method

_MAX_BATCH = 32
_MAX_COPIES_BYTES = 2**30
# What is written to clear a cache of unknown size.
_CLEARING_BYTES = 2**28
_FIRST_PAUSE_MS = 50
# While power is metered, this much work is queued at a time.
_METERED_MS, _MAX_METERED_BATCHES = 5, 64


@dataclass(frozen=True, kw_only=True)
class StagedPlan(Plan):
    """A plan with the operands that it runs on."""

    operands: Operands
    changes: frozenset[str]
    """The operands that are restored before each run."""
    checked_ms: float | None = None
    """The time of a checked run that counts as a sample."""


class Stopwatch:
    def __init__(self, device: Device, method: Method, workspaces: Workspaces, spare_bytes: int) -> None:
        """It takes at most `spare_bytes` of the device's memory."""
        self._device, self.method, self._workspaces = device, method, workspaces
        self._on_gpu, self._spare_bytes = device.info.type == "gpu", spare_bytes
        self._cold = method.cache == "cold" or (method.cache is None and self._on_gpu)
        self.sensors = sensors_of(device.info.card)

    def timers(self, plans: Sequence[StagedPlan]) -> "list[KernelTimer]":
        """Warms each plan up. All get batches of one size, so that a launch's cost weighs alike on all."""
        fastest_ms = min(map(self._warm_up, plans), default=math.inf)
        batch = max(1, min([round(self.method.batch_ms / fastest_ms), *map(self._largest_batch, plans)]))
        return [KernelTimer(self, plan, batch) for plan in plans]

    def sample_ms(self, plan: StagedPlan, batch: int = 1) -> float:
        """The time of one launch among `batch`."""
        arguments = self._arguments(plan, batch)
        if self._cold:
            self._device.fill(self._clearing, np.uint8(0))
        self._device.gated = self.method.gated
        if batch == 1:
            return plan.time_ms(self._device, arguments[0])
        return self._device.time_queued_ms(functools.partial(self._launch, plan, arguments)) / batch

    def launch(self, plan: Plan, arguments: Mapping[str, Any]) -> float | None:
        """Runs a plan that has run before. It gives the time where a sample needs no more than that."""
        if self._on_gpu or self._cold:
            plan.launch(self._device, arguments)
            return None
        self._device.gated = self.method.gated
        self._device.stage(plan.dispatches, arguments)
        time_ms = plan.time_ms(self._device, arguments)
        self._device.unstage(plan.dispatches, arguments)
        return time_ms

    def power_w(self, plan: StagedPlan, batch: int, time_ms: float) -> float:
        if not (self.sensors and self.sensors.measures_power):
            raise UnsupportedError(f"{self._device.info.name} does not report its power, which needs NVML")

        def work() -> None:
            for _ in range(min(math.ceil(_METERED_MS / (batch * time_ms)), _MAX_METERED_BATCHES)):
                self._launch(plan, self._arguments(plan, batch))
            self._device.finish()

        return self.sensors.power_w(work)

    def _warm_up(self, plan: StagedPlan) -> float:
        """Lets the GPU's clocks rise, and gives the fastest run's time."""
        fastest_ms = math.inf
        if self._on_gpu and (self.method.warm_up_ms or self.method.batch_ms):
            deadline = time.perf_counter() + self.method.warm_up_ms / 1e3
            fastest_ms = self.sample_ms(plan)
            while time.perf_counter() < deadline:
                fastest_ms = min(fastest_ms, self.sample_ms(plan))
        return fastest_ms

    def _largest_batch(self, plan: StagedPlan) -> int:
        if plan.workspace_bytes and not plan.repeatable:  # its launches would share them
            return 1
        room = min(self._spare_bytes // 2, _MAX_COPIES_BYTES) // max(plan.operands.size_bytes, 1)
        return min(_MAX_BATCH, 1 + room) if self._cold or plan.changes else _MAX_BATCH

    @functools.cached_property
    def _clearing(self) -> Buffer:
        """Twice the cache's size, since a cache does not evict strictly by age."""
        info = self._device.info
        wanted = 2 * info.cache_bytes or _CLEARING_BYTES
        return self._device.allocate(min(wanted, info.max_buffer_bytes, self._spare_bytes // 2))

    def _arguments(self, plan: StagedPlan, batch: int) -> list[Mapping[str, Any]]:
        """A second launch on the same buffers would find them cached, or changed."""
        operands = plan.operands
        if self._cold:
            copies = operands.copies(batch, plan.changes)
        elif plan.changes:
            copies = [
                operands.arguments | {name: own[name] for name in plan.changes}
                for own in operands.copies(batch, plan.changes)
            ]
        else:
            copies = operands.copies(1, plan.changes) * batch
        self._device.stage(plan.dispatches, copies[0])
        workspaces = self._workspaces.provide(plan) if plan.repeatable else self._workspaces.poisoned(plan)
        return [arguments | workspaces for arguments in copies]

    def _launch(self, plan: StagedPlan, arguments: Sequence[Mapping[str, Any]]) -> None:
        for each in arguments:
            plan.launch_staged(self._device, each)


class KernelTimer:
    """Each call gives a sample in ms. One taken under throttling is taken again after a pause."""

    def __init__(self, stopwatch: Stopwatch, plan: StagedPlan, batch: int) -> None:
        self._stopwatch, self.plan, self.batch = stopwatch, plan, batch
        self._paused_ms = 0.0
        self._clocks: list[Clocks] = []

    def __call__(self) -> float:
        stopwatch, pause_ms = self._stopwatch, _FIRST_PAUSE_MS
        while True:
            time_ms = stopwatch.sample_ms(self.plan, self.batch)
            if not (clocks := stopwatch.sensors and stopwatch.sensors.clocks()):
                return time_ms
            # Some GPUs never cool down. Their samples stand, and are counted.
            if not clocks.throttled or self._paused_ms + pause_ms > stopwatch.method.cooling_ms:
                self._clocks.append(clocks)
                return time_ms
            time.sleep(pause_ms / 1e3)
            self._paused_ms += pause_ms
            pause_ms *= 2

    def conditions(self) -> dict[str, float]:
        """The GPU's state during the samples so far, where it is known."""
        if not self._clocks:
            return {}
        return {
            "clock_mhz": statistics.median(clocks.clock_mhz for clocks in self._clocks),
            "memory_clock_mhz": statistics.median(clocks.memory_clock_mhz for clocks in self._clocks),
            "throttled_runs": sum(clocks.throttled for clocks in self._clocks),
        }
