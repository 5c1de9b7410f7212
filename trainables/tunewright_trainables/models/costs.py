"""The time and memory that one trial takes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from tunewright.core.trial import Metrics
from tunewright_trainables.memory import sampling_memory


class Costs:
    """Counts only within `counting`, so that pauses and checkpoints add nothing."""

    def __init__(self) -> None:
        self._gpus = [device.name for device in tf.config.list_logical_devices("GPU")]
        self.metrics: Metrics = {"train_seconds": 0.0, "peak_memory_mb": 0.0}
        for gpu in self._gpus:
            tf.config.experimental.reset_memory_stats(gpu)
            self.metrics["peak_gpu_memory_mb"] = 0.0

    def go_on_from(self, earlier: Metrics) -> None:
        self.metrics = {name: earlier[name] for name in self.metrics}

    @contextmanager
    def counting(self) -> Iterator[None]:
        with sampling_memory(lambda held: self._note("peak_memory_mb", held)):
            started = time.perf_counter()
            try:
                yield
            finally:
                self.metrics["train_seconds"] += time.perf_counter() - started
        if self._gpus:
            peaks = [tf.config.experimental.get_memory_info(gpu)["peak"] for gpu in self._gpus]
            self._note("peak_gpu_memory_mb", sum(peaks))

    def _note(self, name: str, byte_count: int) -> None:
        self.metrics[name] = max(self.metrics[name], byte_count / 2**20)
