"""Runs a trial's network on the GEMM kernels: checks what it gives, and times it."""

import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Status, TrialFailure
from tunewright_kernels.backends.device import Device
from tunewright_kernels.errors import KernelError
from tunewright_kernels.launching.plan import check_problem, plan_profile
from tunewright_kernels.library.network import Network, Weights
from tunewright_kernels.measurement.timing import time_in_turns
from tunewright_trainables.kernels.devices import describe, exclusive_use, open_assigned
from tunewright_trainables.kernels.evaluator import as_failure
from tunewright_trainables.models.joint.space import DTYPE, TEMPLATE, layer_sizes

# Of a row's largest logit, or of 1. It leaves room for float32 sums in another order.
_TOLERANCE = 1e-3


class Server:
    def __init__(
        self,
        choice: str | None,
        device_type: str | None,
        rows: int,
        assigned: DeviceDescription | None = None,
    ) -> None:
        self._assigned = assigned
        self._choice, self._device_type, self._rows = choice, device_type, rows

    @cached_property
    def _device(self) -> Device:
        """Opened on first use, so that an export needs none."""
        return open_assigned(self._assigned, self._choice, type=self._device_type)

    @property
    def description(self) -> DeviceDescription:
        return describe(self._device, self._assigned)

    def compile(self, widths: list[int], tiling: Mapping[str, Any]) -> None:
        """Fails where a `Network` would fall back on another tiling."""
        with _as_trial_failure():
            for sizes in layer_sizes(self._rows, widths):
                spare_bytes = check_problem(self._device.info, TEMPLATE, DTYPE, sizes)
                plan_profile(self._device, TEMPLATE, tiling, DTYPE, sizes, spare_bytes)

    def check(
        self, weights: Weights, tiling: Mapping[str, Any], features: np.ndarray, expected: np.ndarray
    ) -> float:
        """The largest relative difference from `expected`, in batches of the size that is timed."""
        worst = []
        with exclusive_use(self.description), _as_trial_failure():
            network = Network(weights, tiling, self._device)
            for start in range(0, len(features), self._rows):
                rows = self._batch(start, len(features))
                scale = np.abs(expected[rows]).max(axis=1, keepdims=True, initial=1)
                worst.append((np.abs(network.logits(features[rows]) - expected[rows]) / scale).max())
        error = float(np.max(worst))
        if not error <= _TOLERANCE:
            raise TrialFailure(
                Status.WRONG_RESULT,
                f"the kernels' logits differ from Keras's by {error:.3g} of their size, "
                f"and {_TOLERANCE:g} is allowed",
            )
        return error

    def latency_ms(self, weights: Weights, tiling: Mapping[str, Any], features: np.ndarray) -> float:
        """The median time from a batch on the host to its logits on the host."""
        batch = features[self._batch(0, len(features))]

        def time_ms() -> float:
            started = time.perf_counter()
            network.logits(batch)
            return (time.perf_counter() - started) * 1e3

        with exclusive_use(self.description), _as_trial_failure():
            network = Network(weights, tiling, self._device)
            network.logits(batch)  # a driver may compile at the first launch
            return statistics.median(time_in_turns([time_ms])[0])

    def _batch(self, start: int, count: int) -> np.ndarray:
        return np.arange(start, start + self._rows) % count


@contextmanager
def _as_trial_failure() -> Iterator[None]:
    try:
        yield
    except KernelError as error:
        raise as_failure(error) from None
