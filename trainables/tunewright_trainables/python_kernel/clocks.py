"""Times one call: by the host's clock on a CPU, and by CUDA's events on a GPU."""

import ctypes
import functools
import resource
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright_kernels.python_devices import Gpu

# More than twice the last cache of today's devices, since a cache does not evict strictly by age.
_CLEARING_BYTES = 2**28
_TICK_MS = 1e-6
# A thread that has this much of its process's CPU time worked alone.
OWN_SHARE = 0.9


class HostClock:
    def __init__(self, *, cold: bool) -> None:
        self._cold = cold

    def time_ms(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """The time, and what the call returned.

        If the call only computed, on this thread, the time for which other programs had its core is left out.
        """
        if self._cold:
            np.add(self._clearing, 1, out=self._clearing)  # a fill would bypass the cache
        before = resource.getrusage(resource.RUSAGE_SELF)
        whole, own, started = time.process_time_ns(), time.thread_time_ns(), time.perf_counter_ns()
        result = call()
        elapsed = time.perf_counter_ns() - started
        own, whole = time.thread_time_ns() - own, time.process_time_ns() - whole
        after = resource.getrusage(resource.RUSAGE_SELF)
        was_preempted, has_slept = after.ru_nivcsw > before.ru_nivcsw, after.ru_nvcsw > before.ru_nvcsw
        if was_preempted and not has_slept and own > OWN_SHARE * whole:
            elapsed = min(elapsed, own)
        return max(elapsed / 1e6, _TICK_MS), result

    @functools.cached_property
    def _clearing(self) -> np.ndarray:
        return np.zeros(_CLEARING_BYTES, np.uint8)


class GpuClock(HostClock):
    """Its events go to the default stream, where PyTorch, Triton, CuPy and Numba all launch."""

    def __init__(self, gpu: Gpu, *, cold: bool) -> None:
        super().__init__(cold=cold)
        self._gpu = gpu
        gpu.call("cuCtxSetCurrent", gpu.result("cuDevicePrimaryCtxRetain", ctypes.c_void_p, gpu.handle))
        self._start, self._end = (gpu.result("cuEventCreate", ctypes.c_void_p, 0) for _ in range(2))
        self._size = ctypes.c_size_t(_CLEARING_BYTES)
        self._buffer = gpu.result("cuMemAlloc_v2", ctypes.c_uint64, self._size) if cold else None

    def time_ms(self, call: Callable[[], Any]) -> tuple[float, Any]:
        gpu = self._gpu
        if self._cold:
            gpu.call("cuMemsetD8Async", self._buffer, 0, self._size, None)
        gpu.call("cuEventRecord", self._start, None)
        result = call()
        gpu.call("cuEventRecord", self._end, None)
        gpu.call("cuCtxSynchronize")
        return max(
            gpu.result("cuEventElapsedTime", ctypes.c_float, self._start, self._end).value, _TICK_MS
        ), result
