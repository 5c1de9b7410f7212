"""A workload's buffers on a device: set up afresh before each run, and inspected after a checked one."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from ..backends.device import Buffer, Device
from ..errors import Overrun
from ..launching.untuned import lies_within
from ..templates import Operand
from ..templates.base import GIVEN
from ..templates.workload import Expected, Workload, check_output, is_close, poison

_CHUNK_ELEMENTS = 2**16


def bounds_of(expected: Expected, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray] | None:
    """Whatever lies between them passes `check_output`. None if, somewhere, no value of the type would."""
    wanted = expected.values.reshape(-1)
    lowest = np.empty(wanted.size, dtype)
    highest = np.empty_like(lowest) if expected.atol or expected.rtol else lowest
    for start in range(0, wanted.size, _CHUNK_ELEMENTS):  # chunks keep the temporaries in cache
        chunk = slice(start, start + _CHUNK_ELEMENTS)
        for bounds, direction in [(lowest, -1)] if highest is lowest else [(lowest, -1), (highest, 1)]:
            with np.errstate(all="ignore"):
                if (bound := _farthest(wanted[chunk], expected, dtype, direction)) is None:
                    return None
            bounds[chunk] = bound
    return lowest, highest


def _farthest(wanted: np.ndarray, expected: Expected, dtype: np.dtype, direction: int) -> np.ndarray | None:
    if not (expected.atol or expected.rtol):
        bound = wanted.astype(dtype)
        return bound if is_close(bound, wanted, expected).all() else None
    exact = wanted.astype(np.float64)
    edge = exact + direction * (expected.atol + expected.rtol * np.abs(exact))
    if dtype.kind in "iu":
        whole = np.floor(edge) if direction > 0 else np.ceil(edge)
        bound = whole.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    else:
        bound = edge.astype(dtype)
        # Rounding may have carried it over the edge.
        inner = np.nextafter(bound, dtype.type(-direction * np.inf))
        bound = np.where(is_close(bound, wanted, expected), bound, inner)
    if (close := is_close(bound, wanted, expected)).all():
        return bound
    bound = np.where(close, bound, wanted.astype(dtype))  # as for an infinity, which only itself matches
    return bound if is_close(bound, wanted, expected).all() else None


GUARD_BYTES = 2**16


class Operands:
    def __init__(
        self,
        device: Device,
        specs: Mapping[str, Operand],
        workload: Workload,
        guard_bytes: int,
        spare_bytes: int = 0,
    ) -> None:
        """If they fit `spare_bytes`, a GPU keeps the inputs and the reference, and compares there."""
        self._device, self.specs, self.workload = device, specs, workload
        self._bytes = {
            name: math.prod(spec.shape) * np.dtype(spec.dtype).itemsize for name, spec in specs.items()
        }
        guarded = {name: guard_bytes * spec.guarded for name, spec in specs.items()}
        self._buffers = {name: device.allocate(size + guarded[name]) for name, size in self._bytes.items()}
        # Random, so that neither copying between guards nor scaling one in place leaves it as it was.
        rng = np.random.default_rng(0)
        self._guards = {name: rng.integers(1, 127, guarded[name], np.uint8) for name in specs}
        self.arguments: dict[str, Any] = {**self._buffers, **workload.scalars}
        self.size_bytes = sum(self._bytes.values())
        started = {
            *workload.inputs,
            *(name for name, spec in specs.items() if spec.fill not in (None, GIVEN)),
        }
        self.in_place = frozenset(workload.outputs.keys() & started)
        self.poisoned = [name for name in specs if name not in started]
        self.names = frozenset(specs)
        self._copies = [self.arguments]
        # For each copy, the buffers that its last run may have changed.
        self._stale: dict[int, Set[str]] = {0: self.names}
        self._inputs: dict[str, Buffer] = {}
        self._bounds: dict[str, tuple[Buffer, Buffer]] = {}
        checked = {name: expected for name, expected in workload.outputs.items() if expected is not None}
        needed = sum(self._bytes[name] for name in (*workload.inputs, *checked, *checked))
        if device.info.type == "gpu" and needed <= spare_bytes:
            self._inputs = {name: self._upload(array) for name, array in workload.inputs.items()}
            for name, expected in checked.items():
                self._upload_bounds(name, expected)

    def reset(self, zeroed: Sequence[str] = ()) -> None:
        """Otherwise a kernel that skips work would pass on what the last one left behind."""
        self._stale[0] = self.names
        for name, buffer in self._buffers.items():
            if name in zeroed:
                self._device.fill(buffer, np.uint8(0))
            else:
                self._restore(name, buffer)
            self._device.write(buffer, self._guards[name], self._bytes[name])

    def changed(self) -> frozenset[str]:
        """The buffers that the run since `reset` may have changed."""
        inputs = self.workload.inputs.keys() - self.workload.outputs.keys()
        return self.note_changes(self.names - {name for name in inputs if self._is_intact(name)})

    def note_changes(self, changes: frozenset[str]) -> frozenset[str]:
        self._stale[0] = changes
        return changes

    def copies(self, count: int, changes: Set[str]) -> list[dict[str, Any]]:
        """`arguments` and more like them, each with buffers of its own, for a run that makes `changes`."""
        while len(self._copies) < count:
            buffers = {
                name: self._device.allocate(size + GUARD_BYTES * self.specs[name].guarded)
                for name, size in self._bytes.items()
            }
            self._stale[len(self._copies)] = self.names
            self._copies.append(self.arguments | buffers)
        for number, arguments in enumerate(self._copies[:count]):
            # A rival's changes are undone too.
            for name in sorted({*self._stale[number], *changes}):
                self._restore(name, arguments[name])
            self._stale[number] = changes
        return self._copies[:count]

    def _is_intact(self, name: str) -> bool:
        """Bit for bit, so that NaN equals itself."""
        buffer, size_bytes = self._buffers[name], self._bytes[name]
        bits = np.dtype(f"u{math.gcd(np.dtype(self.specs[name].dtype).itemsize, 8)}")
        if (kept := self._inputs.get(name)) is not None:
            return lies_within(self._device, buffer, kept, kept, size_bytes // bits.itemsize, bits)
        original = np.ascontiguousarray(self.workload.inputs[name]).reshape(-1).view(bits)
        found = np.empty_like(original)
        self._device.read(buffer, found)
        return np.array_equal(found, original)

    def check(self, params: Mapping[str, Any] | None = None) -> None:
        """Raises WrongResult."""
        for name, guard in self._guards.items():
            found = np.empty_like(guard)
            self._device.read(self._buffers[name], found, self._bytes[name])
            if changed := np.count_nonzero(found != guard):
                raise Overrun(f"the kernel wrote past the end of {name}: {changed} guard bytes changed")
        for name, expected in self.workload.outputs.items():
            # Only the host refuses a result, since it says where and by how much.
            if expected is not None and not self._passes_on_device(name):
                check_output(name, self._read(name), expected)
        if verify := self.workload.verify:
            verify({name: self._read(name) for name in self.workload.outputs}, params or {})

    def _read(self, name: str) -> np.ndarray:
        output = np.empty(self.specs[name].shape, self.specs[name].dtype)
        self._device.read(self._buffers[name], output)
        return output

    def _passes_on_device(self, name: str) -> bool:
        spec = self.specs[name]
        return name in self._bounds and lies_within(
            self._device,
            self._buffers[name],
            *self._bounds[name],
            math.prod(spec.shape),
            np.dtype(spec.dtype),
        )

    def _restore(self, name: str, buffer: Buffer) -> None:
        if name in self._inputs:
            self._device.copy(buffer, self._inputs[name], self._bytes[name])
        elif name in self.workload.inputs:
            self._device.write(buffer, self.workload.inputs[name])
        elif name in self.poisoned:
            self._device.fill(buffer, poison(np.dtype(self.specs[name].dtype)))
        elif isinstance(values := self.specs[name].starting_values(), np.ndarray):
            self._device.write(buffer, values)
        else:
            self._device.fill(buffer, values)

    def _upload_bounds(self, name: str, expected: Expected) -> None:
        if not expected.members and (bounds := bounds_of(expected, np.dtype(self.specs[name].dtype))):
            lowest = self._upload(bounds[0])
            self._bounds[name] = lowest, lowest if bounds[1] is bounds[0] else self._upload(bounds[1])

    def _upload(self, array: np.ndarray) -> Buffer:
        buffer = self._device.allocate(array.nbytes)
        self._device.write(buffer, array)
        return buffer
