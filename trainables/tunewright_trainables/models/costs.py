"""The time and memory that one trial takes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import tensorflow as tf

from tunewright.core.trial import Metrics

_SAMPLING_SECONDS = 0.02


class Costs:
    """Counts only within `counting`, so that pauses and checkpoints add nothing."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
        self.metrics: Metrics = {"train_seconds": 0.0, "peak_memory_mb": 0.0}
        for gpu in self._gpus:
            tf.config.experimental.reset_memory_stats(gpu)
            self.metrics["peak_gpu_memory_mb"] = 0.0

    def go_on_from(self, earlier: Metrics) -> None:
        self.metrics = {name: earlier[name] for name in self.metrics}

    @contextmanager
    def counting(self) -> Iterator[None]:
        # The system's own peak is that of the process's whole life.
        done = threading.Event()
        sampler = threading.Thread(target=self._sample_until, args=(done,), daemon=True)
        sampler.start()
        started = time.perf_counter()
        try:
            yield
        finally:
            self.metrics["train_seconds"] += time.perf_counter() - started
            done.set()
            sampler.join()
        if self._gpus:
            peaks = [tf.config.experimental.get_memory_info(gpu)["peak"] for gpu in self._gpus]
            self._note("peak_gpu_memory_mb", sum(peaks))

    def _sample_until(self, done: threading.Event) -> None:
        ended = False
        while not ended:
            ended = done.wait(_SAMPLING_SECONDS)
            self._note("peak_memory_mb", self._process.memory_info().rss)

    def _note(self, name: str, byte_count: int) -> None:
        self.metrics[name] = max(self.metrics[name], byte_count / 2**20)
