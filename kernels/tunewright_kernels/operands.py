"""A workload's buffers on a device: set up afresh before a checked run, and inspected after it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .device import Device
from .errors import Overrun
from .templates import Operand
from .workload import Workload, check_output, poison

GUARD_BYTES = 2**16


class Operands:
    def __init__(
        self, device: Device, specs: Mapping[str, Operand], workload: Workload, guard_bytes: int
    ) -> None:
        self._device, self._specs, self._workload = device, specs, workload
        self._bytes = {
            name: math.prod(spec.shape) * np.dtype(spec.dtype).itemsize for name, spec in specs.items()
        }
        self._buffers = {name: device.allocate(size + guard_bytes) for name, size in self._bytes.items()}
        # Random, so that neither copying between guards nor scaling one in place leaves it as it was.
        rng = np.random.default_rng(0)
        self._guards = {name: rng.integers(1, 127, guard_bytes, np.uint8) for name in specs}
        self.arguments: dict[str, Any] = {**self._buffers, **workload.scalars}

    def stand_ins(self) -> dict[str, int | np.generic]:
        """The scalars, and each buffer's size in bytes."""
        return {**{name: size + GUARD_BYTES for name, size in self._bytes.items()}, **self._workload.scalars}

    def reset(self) -> None:
        """Otherwise a kernel that skips work would pass on what the last one left behind."""
        for name, buffer in self._buffers.items():
            if name in self._workload.inputs:
                self._device.write(buffer, self._workload.inputs[name])
            else:
                self._device.fill(buffer, poison(np.dtype(self._specs[name].dtype)))
            self._device.write(buffer, self._guards[name], self._bytes[name])

    def restore_in_place(self) -> None:
        for name in self._workload.outputs.keys() & self._workload.inputs.keys():
            self._device.write(self._buffers[name], self._workload.inputs[name])

    def check(self) -> None:
        """Raises WrongResult."""
        for name, guard in self._guards.items():
            found = np.empty_like(guard)
            self._device.read(self._buffers[name], found, self._bytes[name])
            if changed := np.count_nonzero(found != guard):
                raise Overrun(f"the kernel wrote past the end of {name}: {changed} guard bytes changed")
        for name, expected in self._workload.outputs.items():
            if expected is not None:
                output = np.empty(self._specs[name].shape, self._specs[name].dtype)
                self._device.read(self._buffers[name], output)
                check_output(name, output, expected)
