"""An NVIDIA GPU's clocks and power, as NVML reports them."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ..errors import KernelError

# Bits of NVML's reasons for a lowered clock: the hardware's slowdown, heat, and the power brake.
_SLOWDOWNS = 0x08 | 0x20 | 0x40 | 0x80
# A busy GPU is at its power limit most of the time, so that counts only below nvbench's share of the clock.
_POWER_CAP, _CAPPED_SHARE = 0x04, 0.75
# The energy counter steps only 10 to 50 times a second.
SETTLING_SECONDS, METERING_SECONDS = 0.2, 0.5
_POLL_SECONDS, _STUCK_SECONDS = 0.001, 2.0


@dataclass(frozen=True)
class Clocks:
    clock_mhz: int
    memory_clock_mhz: int
    throttled: bool


class Sensors:
    def __init__(self, nvml: Any, card: str) -> None:
        self._nvml, self._handle = nvml, nvml.nvmlDeviceGetHandleByUUID(card)
        self._max_clock_mhz = nvml.nvmlDeviceGetMaxClockInfo(self._handle, nvml.NVML_CLOCK_SM)
        self.max_memory_clock_mhz = nvml.nvmlDeviceGetMaxClockInfo(self._handle, nvml.NVML_CLOCK_MEM)
        self.measures_power = self._millijoules() is not None

    def clocks(self) -> Clocks | None:
        """None where NVML does not give them, as for some virtual GPUs."""
        nvml = self._nvml
        try:
            clock_mhz = nvml.nvmlDeviceGetClockInfo(self._handle, nvml.NVML_CLOCK_SM)
            memory_clock_mhz = nvml.nvmlDeviceGetClockInfo(self._handle, nvml.NVML_CLOCK_MEM)
            reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle)
        except nvml.NVMLError:
            return None
        capped = reasons & _POWER_CAP and clock_mhz < _CAPPED_SHARE * self._max_clock_mhz
        return Clocks(clock_mhz, memory_clock_mhz, bool(reasons & _SLOWDOWNS or capped))

    def power_w(self, work: Callable[[], object]) -> float:
        """The card's mean power while `work` is called again and again."""
        with ThreadPoolExecutor(1) as thread:
            reading = thread.submit(self._meter)
            while not reading.done():
                work()
        return reading.result()

    def _meter(self) -> float:
        time.sleep(SETTLING_SECONDS)
        started, first = self._next_step()
        time.sleep(METERING_SECONDS)
        ended, last = self._next_step()
        return (last - first) / 1e3 / (ended - started)

    def _next_step(self) -> tuple[float, int]:
        """When the counter next changes, and to what. Between its steps, a reading is of unknown age."""
        before, deadline = self._millijoules(), time.perf_counter() + _STUCK_SECONDS
        while (now := time.perf_counter()) < deadline:
            if (count := self._millijoules()) is not None and count != before:
                return now, count
            time.sleep(_POLL_SECONDS)
        raise KernelError("the GPU's energy counter stands still, so its power cannot be measured")

    def _millijoules(self) -> int | None:
        try:
            return int(self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle))
        except self._nvml.NVMLError:
            return None


@functools.cache
def sensors_of(card: str) -> Sensors | None:
    """None for another vendor's GPU, for a MIG slice, which shares its card's, and without NVML."""
    if not card.startswith("GPU-"):
        return None
    try:
        import pynvml
    except ImportError:
        return None
    try:
        pynvml.nvmlInit()
        return Sensors(pynvml, card)
    except pynvml.NVMLError:
        return None
