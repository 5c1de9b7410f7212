"""How fast this machine's cores are just now, which tells a slow machine from a slow kernel."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from tunewright.core.trial import Job, Metrics

_ELEMENTS, _PASSES, _ROUNDS = 2**17, 32, 5
# More threads would wait for each other's turn at the interpreter.
_MAX_THREADS = 4


class Pace(Job):
    """Asks a worker for `measure_pace`, and involves no trainable."""


def measure_pace() -> Metrics:
    """The time of a fixed piece of work: `best_ms` on a free core, and `now_ms` on several as they are."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    arrays = [np.ones(_ELEMENTS) for _ in range(min(cores, _MAX_THREADS))]
    elapsed, own = [], []
    with ThreadPoolExecutor(len(arrays)) as threads:
        for _ in range(_ROUNDS):
            started = time.perf_counter()
            own += list(threads.map(_work, arrays))
            elapsed.append(time.perf_counter() - started)
    return {"best_ms": 1e3 * min(own), "now_ms": 1e3 * statistics.median(elapsed)}


def _work(array: np.ndarray) -> float:
    started = time.thread_time()
    for _ in range(_PASSES):
        np.sqrt(array, out=array)
    return time.thread_time() - started
