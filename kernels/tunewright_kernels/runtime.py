"""What every operation of `Library` shares: device arrays, the choice of a profile, and launching."""

import math
import sys
import threading
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, TypeAlias

import numpy as np

from .arrays import DeviceArray
from .device import Device, DeviceInfo
from .errors import BuildError, InvalidConfiguration
from .plan import Plan, Workspaces, check_array, check_problem, plan_profile
from .profiles import ProfileSet
from .templates import Template, get_template
from .vendors.openblas import OpenBlas

MAX_CACHED_SHAPES = 4096
Array: TypeAlias = np.ndarray | DeviceArray


@dataclass(frozen=True)
class Choice:
    """The configuration that a shape runs with, and why."""

    params: Mapping[str, Any]
    origin: Literal["profile", "default"]
    index: int | None
    """Its place among the file's profiles; None for a default."""
    reason: str


class Runtime:
    def __init__(self, profiles: ProfileSet, device: Device) -> None:
        self._profiles, self._device = profiles, device
        self._workspaces = Workspaces(device)
        self._plans: dict[tuple[Any, ...], tuple[Choice, Plan]] = {}
        self._unbuildable: dict[tuple[Template, str, int], str] = {}
        self._warned: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    @property
    def device(self) -> DeviceInfo:
        return self._device.info

    def to_device(self, array: Array) -> DeviceArray:
        """Copy an array to the device, unless it is there already."""
        if isinstance(array, DeviceArray):
            self._check_owner("the array", array)
            return array
        host = np.asarray(array, order="C")
        if host.dtype.name not in self.device.dtypes or not host.dtype.isnative:
            raise TypeError(
                f"{self.device.name} cannot hold {host.dtype}; "
                f"convert the array to one of {', '.join(self.device.dtypes)}"
            )
        size_bytes = check_array(self.device, "the array", host.shape, host.dtype.name)
        result = DeviceArray(self._device, host.shape, host.dtype, size_bytes)
        self._device.write(result._buffer, host)
        return result

    def choice(self, operation: str, *, dtype: Any = "float32", **sizes: int) -> Choice:
        """Say which configuration runs this shape. Compiles it, so it also serves as a warm-up."""
        template = get_template(operation)
        template.check_sizes(sizes)
        choice, _ = self._plan(template, np.dtype(dtype), tuple(sizes[name] for name in template.size_names))
        return choice

    def finish(self) -> None:
        """Wait for all work on the device."""
        self._device.finish()

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        return DeviceArray(self._device, shape, dtype, math.prod(shape) * dtype.itemsize)

    def _run(
        self,
        plan: Plan,
        inputs: Mapping[str, Array],
        scalars: Mapping[str, np.generic],
        output: tuple[str, tuple[int, ...], np.dtype],
        out: Array | None,
    ) -> Array:
        """The result, for `deliver`. `output` is its name among the operands, its shape and its type."""
        if (
            isinstance(plan.routine, OpenBlas)
            and not isinstance(out, DeviceArray)
            and all(isinstance(array, np.ndarray) for array in inputs.values())
        ):
            return plan.routine.compute({**inputs, **scalars}, out)
        name, shape, dtype = output
        result = out if isinstance(out, DeviceArray) else self._empty(shape, dtype)
        self._launch(plan, {**inputs, name: result}, scalars)
        return result

    def _launch(self, plan: Plan, arrays: Mapping[str, Array], scalars: Mapping[str, np.generic]) -> None:
        buffers = {name: self.to_device(array)._buffer for name, array in arrays.items()}
        with self._lock:
            plan.launch(self._device, {**buffers, **scalars, **self._workspaces.provide(plan)})

    def _plan(self, template: Template, dtype: np.dtype, shape: tuple[int, ...]) -> tuple[Choice, Plan]:
        """Call it before allocating, since it is what refuses an oversized problem."""
        key = template, dtype, shape
        if (planned := self._plans.get(key)) is None:
            with self._lock:
                planned = self._choose(template, dtype.name, shape)
                if len(self._plans) >= MAX_CACHED_SHAPES:
                    del self._plans[next(iter(self._plans))]
                self._plans[key] = planned
        return planned

    def _choose(self, template: Template, dtype: str, shape: tuple[int, ...]) -> tuple[Choice, Plan]:
        operation = template.name
        sizes = dict(zip(template.size_names, map(int, shape), strict=True))
        spare_bytes = check_problem(self.device, template, dtype, sizes)
        entry = self._profiles.find(self.device.kind, operation, dtype)
        skipped: list[str] = []
        ranked = [(index, dict(entry.profiles[index])) for index in entry.rank(sizes)] if entry else []
        for index, params in ranked:
            if (failure := self._unbuildable.get((template, dtype, index))) is None:
                try:
                    plan = plan_profile(self._device, template, params, dtype, sizes, spare_bytes)
                except InvalidConfiguration as error:
                    failure = str(error)
                except BuildError as error:
                    failure = self._unbuildable[template, dtype, index] = str(error)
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
                f"{reason}. Using untuned defaults; `tunewright profile` tunes.", stacklevel=_callers_level()
            )
        params = defaults[0]
        plan = plan_profile(self._device, template, params, dtype, sizes, spare_bytes)
        return Choice(params, "default", None, reason), plan

    def _check_out(self, out: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
        if out is None:
            return
        if not isinstance(out, np.ndarray | DeviceArray):
            raise TypeError(f"out must be a NumPy array or a device array; got {type(out).__name__}")
        if out.dtype != dtype:
            raise TypeError(f"out must be {dtype}; got {out.dtype}")
        if out.shape != shape:
            raise ValueError(f"out must have shape {shape}; got {out.shape}")
        if isinstance(out, DeviceArray):
            self._check_owner("out", out)

    def _check_owner(self, name: str, array: DeviceArray) -> None:
        if array._device is not self._device:
            raise ValueError(f"{name} belongs to another Library; move it with `to_device(array.to_numpy())`")


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + sum(
        1
        for _ in takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith(__package__), frames)
    )


def as_array(array: Any) -> Array:
    return array if isinstance(array, DeviceArray) else np.asarray(array)


def _on_host(array: Array) -> np.ndarray:
    return array.to_numpy() if isinstance(array, DeviceArray) else array


def deliver(result: Array, out: Array | None, *inputs: Any) -> Any:
    """The result in `out` if that is given; else on the device if an input is; else on the host."""
    if out is None:
        return result if any(isinstance(array, DeviceArray) for array in inputs) else _on_host(result)
    if isinstance(out, np.ndarray) and out is not result:
        out[...] = _on_host(result)
    return out
