"""What every operation of `Library` shares: device arrays, the choice of a profile, and launching."""

import math
import sys
import threading
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

import numpy as np

from ..backends.device import Device, DeviceInfo
from ..backends.discovery import list_devices, open_device
from ..backends.dtypes import as_dtype
from ..backends.views import coincide, may_repeat_elements, overlap
from ..errors import BuildError, InvalidConfiguration
from ..launching.plan import Plan, Workspaces, check_array, check_problem, plan_profile
from ..launching.untuned import copy_view
from ..profiles import Entry, ProfileSet
from ..python_devices import PYTHON
from ..templates import Template, get_template
from ..templates.gemm.strides import Strides
from .arrays import Array, DeviceArray, lent_array, using

MAX_CACHED_SHAPES = 4096


@dataclass(frozen=True)
class Choice:
    """The configuration that a shape runs with, and why."""

    params: Mapping[str, Any]
    origin: Literal["profile", "default", "fallback", "tuned"]
    """A fallback is a profile of another device, for a kernel of yours, which has no default."""
    index: int | None
    """Its place among the file's profiles; None for a default, and for what was `tuned` on first use."""
    reason: str


class Runtime:
    def __init__(self, profiles: ProfileSet, device: Device | str | None) -> None:
        """A device that is given by name, or not at all, is opened when it is first needed."""
        self._profiles = profiles
        self._wanted = device if isinstance(device, str) else None
        self._opened = None if isinstance(device, str) else device
        self._opening = threading.Lock()
        self._plans: dict[tuple[Any, ...], tuple[Choice, Plan]] = {}
        self._unbuildable: dict[tuple[Any, ...], str] = {}
        self._warned: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    @cached_property
    def _device(self) -> Device:
        with self._opening:
            self._opened = self._opened or open_device(self._wanted, backend=self._backend_needed())
            return self._opened

    def _backend_needed(self) -> str | None:
        """A card is on both backends, and a file may have only sources in the language of one."""
        backends = {entry.kernel and entry.kernel.backend for entry in self._profiles.entries}
        at_hand = (info.backend for info in list_devices())
        return None if self._wanted else next((each for each in at_hand if {each} == backends), None)

    @cached_property
    def _workspaces(self) -> Workspaces:
        return Workspaces(self._device)

    @property
    def device(self) -> DeviceInfo:
        return self._device.info

    def to_device(self, array: Any) -> DeviceArray:
        """Copy an array to the device. One that is there already, whoever made it, is used where it lies."""
        array = self._operand("the array", array)
        if isinstance(array, DeviceArray):
            return array if array._given is None else DeviceArray._of(self._device, array._view)
        host = np.asarray(array, order="C")
        if not ((host.dtype.name in self.device.dtypes or host.dtype.kind in "iu") and host.dtype.isnative):
            floats = [name for name in self.device.dtypes if "float" in name]
            raise TypeError(
                f"{self.device.name} cannot hold {host.dtype}; "
                f"convert the array to {', '.join(floats)} or an integer type"
            )
        size_bytes = check_array(self.device, "the array", host.shape, host.dtype.name)
        result = DeviceArray(self._device, host.shape, host.dtype, size_bytes)
        self._device.write(result._buffer, host)
        return result

    def choice(self, operation: str | Template, *, dtype: Any = "float32", **sizes: int) -> Choice:
        """Say which configuration runs this shape. Compiles it, so it also serves as a warm-up."""
        template = operation if isinstance(operation, Template) else get_template(operation)
        template.check_sizes(sizes)
        choice, _ = self._plan(template, as_dtype(dtype), tuple(sizes[name] for name in template.size_names))
        return choice

    def finish(self) -> None:
        """Wait for all work on the device."""
        self._device.finish()

    def _operand(self, name: str, array: Any) -> Array:
        lent = lent_array(self._device, name, array)
        return lent if isinstance(lent, DeviceArray) else np.asarray(array if lent is None else lent)

    def _writable(self, name: str, array: Any) -> Array:
        if (lent := lent_array(self._device, name, array)) is None:
            raise TypeError(f"{name} must be a NumPy array or a device array; got {type(array).__name__}")
        if not (lent._view.writable if isinstance(lent, DeviceArray) else lent.flags.writeable):
            raise ValueError(f"{name} is read-only")
        dense = lent._dense if isinstance(lent, DeviceArray) else lent.flags.forc
        if not dense and may_repeat_elements(lent._view if isinstance(lent, DeviceArray) else lent):
            raise ValueError(f"{name} has elements that share memory, as a broadcast array does")
        return lent

    def _target(self, out: Any, shape: tuple[int, ...], dtype: np.dtype) -> Array | None:
        """The memory of `out`, if that is given."""
        if out is None:
            return None
        target = self._writable("out", out)
        if target.dtype != dtype:
            raise TypeError(f"out must be {dtype}; got {target.dtype}")
        if target.shape != shape:
            raise ValueError(f"out must have shape {shape}; got {target.shape}")
        return target

    def _overlap(self, one: Array | None, other: Array | None) -> bool:
        on_device = isinstance(one, DeviceArray) and isinstance(other, DeviceArray)
        return on_device and overlap(self._device, one._view, other._view)  # type: ignore[union-attr]

    def _clash(self, target: DeviceArray, source: Array) -> bool:
        """Whether writing an element of the target may change a different element of the source."""
        return (
            isinstance(source, DeviceArray)
            and self._overlap(target, source)
            and not coincide(self._device, target._view, source._view)
        )

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        return DeviceArray(self._device, shape, dtype, math.prod(shape) * dtype.itemsize)

    def _filled(self, shape: tuple[int, ...], value: np.generic) -> DeviceArray:
        array = self._empty(shape, value.dtype)
        self._device.fill(array._buffer, value)
        return array

    def _dense_copy(self, array: Array) -> DeviceArray:
        if not isinstance(array, DeviceArray):
            return self.to_device(array)
        check_array(self.device, "a copy of the array", array.shape, array.dtype.name)
        self._copy(copy := self._empty(array.shape, array.dtype), array)
        return copy

    def _as_dense(self, array: Array) -> DeviceArray:
        """As every kernel but GEMM needs its operands."""
        return array if isinstance(array, DeviceArray) and _is_plain(array) else self._dense_copy(array)

    def _copy(self, to: DeviceArray, source: DeviceArray) -> None:
        with self._lock, using(self._device, to, source):
            copy_view(self._device, to._view, source._view)

    def _run(
        self,
        plan: Plan,
        inputs: Mapping[str, Array],
        scalars: Mapping[str, np.generic],
        output: tuple[str, tuple[int, ...], np.dtype],
        target: Array | None,
    ) -> Array:
        """The result, for `_deliver`. `output` is its name among the operands, its shape and its type."""
        if (
            plan.routine
            and plan.routine.takes_host_arrays
            and not isinstance(target, DeviceArray)
            and all(isinstance(array, np.ndarray) for array in inputs.values())
        ):
            return plan.routine.compute({**inputs, **scalars}, target)
        name, shape, dtype = output
        arrays = {key: self._as_dense(array) for key, array in inputs.items()}
        if (
            isinstance(target, DeviceArray)
            and _is_plain(target)
            and not any(self._clash(target, array) for array in arrays.values())
        ):
            arrays[name] = target
        else:
            arrays[name] = self._empty(shape, dtype)
        self._launch(plan, arrays, scalars)
        return arrays[name]

    def _launch(
        self, plan: Plan, arrays: Mapping[str, DeviceArray], scalars: Mapping[str, np.generic]
    ) -> None:
        buffers = {name: array._buffer for name, array in arrays.items()}
        with self._lock, using(self._device, *arrays.values()):
            plan.launch(self._device, {**buffers, **scalars, **self._workspaces.provide(plan)})

    def _deliver(self, result: Array, out: Any, target: Array | None, *inputs: Array | None) -> Any:
        """The result in `out`, whose memory is `target`; else on the device, if an input is there."""
        if target is not None:
            if isinstance(target, DeviceArray) and target is not result:
                self._copy(target, self.to_device(result))
            elif isinstance(target, np.ndarray) and target is not result:
                target[...] = np.asarray(result)
            return out
        if not (residents := [array for array in inputs if isinstance(array, DeviceArray)]):
            return np.asarray(result)
        resident = self.to_device(result)
        for array in residents:
            if (alike := self._device.like(array._given, resident._view)) is not None:
                return alike
        return resident

    def _plan(
        self, template: Template, dtype: np.dtype, shape: tuple[int, ...], strides: Strides | None = None
    ) -> tuple[Choice, Plan]:
        """Call it before allocating, since it is what refuses an oversized problem."""
        key = template, dtype, shape, strides and strides.without_offsets()
        if (planned := self._plans.get(key)) is None:
            with self._lock:
                planned = self._choose(template, dtype.name, shape, strides)
                if len(self._plans) >= MAX_CACHED_SHAPES:
                    del self._plans[next(iter(self._plans))]
                self._plans[key] = planned
        elif strides and planned[1].offsets != (offsets := strides.offsets()):
            # Slices of one shape share their kernels. A vendor's call is bound to its offsets.
            if planned[1].routine:
                with self._lock:
                    return self._choose(template, dtype.name, shape, strides)
            return planned[0], replace(planned[1], offsets=offsets)
        return planned

    def _choose(
        self, template: Template, dtype: str, shape: tuple[int, ...], strides: Strides | None
    ) -> tuple[Choice, Plan]:
        operation = template.name
        sizes = dict(zip(template.size_names, map(int, shape), strict=True))
        spare_bytes = check_problem(self.device, template, dtype, sizes)
        entry = self._entry(operation, dtype)
        skipped: list[str] = []
        ranked = [(index, dict(entry.profiles[index])) for index in entry.rank(sizes)] if entry else []
        # A user's defines and options may follow the sizes, so that only some shapes fail to build.
        scope = shape if entry and entry.kernel and (entry.kernel.defines or entry.kernel.options) else None
        for index, params in ranked:
            if (failure := self._unbuildable.get((template, dtype, index, scope))) is None:
                try:
                    plan = plan_profile(self._device, template, params, dtype, sizes, spare_bytes, strides)
                except InvalidConfiguration as error:
                    failure = str(error)
                except BuildError as error:
                    failure = self._unbuildable[template, dtype, index, scope] = str(error)
                else:
                    reason = "; ".join(["the best-ranked profile that can run", *skipped])
                    return Choice(params, "profile", index, reason), plan
            skipped.append(f"skipped profile {index}: {failure}")

        reason = "; ".join([f"no {dtype} {operation} profile for {self.device.kind} can run", *skipped])
        if entry is None:
            reason = f"the file has no {dtype} {operation} profile for {self.device.kind}"
        if not (defaults := template.space(self.device, dtype, sizes).starts):
            raise InvalidConfiguration(reason)
        if (operation, dtype) not in self._warned:
            self._warned.add((operation, dtype))
            warnings.warn(
                f"{reason}. Using untuned defaults; `tunewright profile` tunes.", stacklevel=callers_level()
            )
        # A driver may count more local memory for a kernel than its source declares.
        for params in defaults:
            try:
                plan = plan_profile(self._device, template, params, dtype, sizes, spare_bytes, strides)
            except (InvalidConfiguration, BuildError):
                if params is defaults[-1]:
                    raise
            else:
                break
        return Choice(params, "default", None, reason), plan

    def _entry(self, operation: str, dtype: str) -> Entry | None:
        found = (self._profiles.find(kind, operation, dtype) for kind in self.device.kinds)
        runnable = (each for each in found if each and not (each.kernel and each.kernel.backend == PYTHON))
        return next(runnable, None)


def _is_plain(array: DeviceArray) -> bool:
    return array._dense and array._view.aligned


def callers_level() -> int:
    """The `stacklevel` of the first frame outside this package."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + sum(
        1
        for _ in takewhile(
            lambda frame: frame.f_globals.get("__name__", "").startswith("tunewright_kernels."), frames
        )
    )
