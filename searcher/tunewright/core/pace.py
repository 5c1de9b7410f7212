"""How fast this machine's cores are just now, which tells a slow machine from a slow kernel."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from tunewright.core.trial import Job, Metrics

# A pass takes a fraction of a millisecond, and stays in a core's own cache.
_ELEMENTS, _MAX_PASSES = 2**17, 512
_MIN_ROUNDS, _MIN_SECONDS = 5, 0.05
# More threads would wait for each other's turn at the interpreter.
_MAX_THREADS = 4
# A loop is too short to lose its core often.
_LOOPS, _LOOP_STEPS = 2000, 1000


class Pace(Job):
    """Asks a worker for `measure_pace` with its `params`, and involves no trainable."""


def measure_pace(like_ms: float = 0, threaded: bool = False) -> Metrics:
    """`load`: how much longer work takes than on a free core. And the core's `best_ms` and `usual_ms`.

    Load slows long work more than short, and several threads more than one. So the passes are timed in
    stretches as long as the kernel in question, and on several cores if it uses them.
    """
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    arrays = [np.ones(_ELEMENTS) for _ in range(min(cores, _MAX_THREADS) if threaded else 1)]
    passes = min(1 + int(like_ms / max(_work(arrays[0], 1), 1e-3)), _MAX_PASSES)
    elapsed: list[float] = []
    own: list[float] = []
    with ThreadPoolExecutor(len(arrays)) as threads:
        while len(elapsed) < _MIN_ROUNDS or sum(elapsed) < _MIN_SECONDS:
            started = time.perf_counter()
            own += list((threads.map if threaded else map)(_work, arrays, [passes] * len(arrays)))
            elapsed.append(time.perf_counter() - started)
    now_ms = 1e3 * statistics.median(elapsed) / passes
    # Some systems count a thread's time in steps that are longer than a pass.
    free_ms = min(own) / passes or 1e3 * min(elapsed) / passes
    loops = [_loop_ms() for _ in range(_LOOPS)]
    return {"load": now_ms / free_ms, "best_ms": min(loops), "usual_ms": statistics.median(loops)}


def _loop_ms() -> float:
    """Unlike square roots, this takes twice as long while the core's other hardware thread is busy."""
    started, total = time.perf_counter(), 0
    for number in range(_LOOP_STEPS):
        total += number
    return 1e3 * (time.perf_counter() - started)


def _work(array: np.ndarray, passes: int) -> float:
    """Gives the milliseconds for which this thread had a core."""
    started = time.thread_time()
    for _ in range(passes):
        np.sqrt(array, out=array)
    return 1e3 * (time.thread_time() - started)
