"""Tuned kernels for production code: each call runs the profile that suits its shape."""

import math
import os
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .arrays import DeviceArray
from .device import Device, DeviceInfo
from .discovery import open_device
from .errors import BuildError, InvalidConfiguration
from .plan import Plan, Workspaces, check_array, check_problem, make_plan
from .profiles import ProfileSet
from .templates import get_template

MAX_CACHED_SHAPES = 4096


@dataclass(frozen=True)
class Choice:
    """The configuration that a shape runs with, and why."""

    params: Mapping[str, Any]
    origin: Literal["profile", "default"]
    index: int | None
    """Its place among the file's profiles; None for a default."""
    reason: str


class Library:
    """Runs kernels on one device. Threads may share it."""

    def __init__(self, profiles: ProfileSet, device: Device) -> None:
        self._profiles, self._device = profiles, device
        self._workspaces = Workspaces(device)
        self._plans: dict[tuple[Any, ...], tuple[Choice, Plan]] = {}
        self._unbuildable: dict[tuple[str, str, int], str] = {}
        self._warned: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | Device | None = None) -> "Library":
        """Read a profiles file. `device` is an id or part of a name; by default a GPU, else the CPU."""
        profiles = ProfileSet.load(path)
        return cls(profiles, device if isinstance(device, Device) else open_device(device))

    @property
    def device(self) -> DeviceInfo:
        return self._device.info

    def to_device(self, array: np.ndarray | DeviceArray) -> DeviceArray:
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

    def gemm(
        self,
        a: np.ndarray | DeviceArray,
        b: np.ndarray | DeviceArray,
        *,
        out: np.ndarray | DeviceArray | None = None,
    ) -> Any:
        """The matrix product `a @ b`, in `out` if that is given.

        With a device array among the inputs, the result is a device array and the call does not wait
        for it. Otherwise it is a NumPy array.
        """
        a, b = _as_array(a), _as_array(b)
        self._check_gemm(a, b, out)
        (m, k), n = a.shape, b.shape[1]
        with self._lock:
            # Planning first refuses an oversized problem before anything is allocated.
            plan = self._plan("gemm_nn", a.dtype, (m, n, k))[1] if m and n and k else None
            c = out if isinstance(out, DeviceArray) else self._empty((m, n), a.dtype)
            if plan is None:
                self._device.fill(c._buffer, c.dtype.type(0))
            else:
                operands = {"a": self.to_device(a)._buffer, "b": self.to_device(b)._buffer, "c": c._buffer}
                self._device.launch(plan.dispatches, operands | self._workspaces.provide(plan))
        if out is None:
            return c if isinstance(a, DeviceArray) or isinstance(b, DeviceArray) else c.to_numpy()
        if isinstance(out, np.ndarray):
            out[...] = c.to_numpy()
        return out

    def choice(self, operation: str, *, dtype: Any = "float32", **sizes: int) -> Choice:
        """Say which configuration runs this shape. Compiles it, so it also serves as a warm-up."""
        template = get_template(operation)
        template.check_sizes(sizes)
        with self._lock:
            return self._plan(operation, np.dtype(dtype), tuple(sizes[name] for name in template.size_names))[
                0
            ]

    def finish(self) -> None:
        """Wait for all work on the device."""
        self._device.finish()

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        return DeviceArray(self._device, shape, dtype, math.prod(shape) * dtype.itemsize)

    def _plan(self, operation: str, dtype: np.dtype, shape: tuple[int, ...]) -> tuple[Choice, Plan]:
        key = operation, dtype, shape
        if (planned := self._plans.get(key)) is None:
            planned = self._choose(operation, dtype.name, shape)
            if len(self._plans) >= MAX_CACHED_SHAPES:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = planned
        return planned

    def _choose(self, operation: str, dtype: str, shape: tuple[int, ...]) -> tuple[Choice, Plan]:
        template = get_template(operation)
        sizes = dict(zip(template.size_names, map(int, shape), strict=True))
        spare_bytes = check_problem(self.device, template, dtype, sizes)
        entry = self._profiles.find(self.device.kind, operation, dtype)
        skipped: list[str] = []
        ranked = [(index, dict(entry.profiles[index])) for index in entry.rank(sizes)] if entry else []
        for index, params in ranked:
            if (failure := self._unbuildable.get((operation, dtype, index))) is None:
                try:
                    plan = make_plan(self._device, template.recipe(params, dtype), sizes, spare_bytes)
                except InvalidConfiguration as error:
                    failure = str(error)
                except BuildError as error:
                    failure = self._unbuildable[operation, dtype, index] = str(error)
                else:
                    reason = "; ".join(["the best-ranked profile that can run", *skipped])
                    return Choice(params, "profile", index, reason), plan
            skipped.append(f"skipped profile {index}: {failure}")

        reason = "; ".join([f"no {dtype} {operation} profile for {self.device.kind} can run", *skipped])
        if entry is None:
            reason = f"the file has no {dtype} {operation} profile for {self.device.kind}"
        if (operation, dtype) not in self._warned:
            self._warned.add((operation, dtype))
            warnings.warn(f"{reason}. Using untuned defaults; `tunewright profile` tunes.", stacklevel=4)
        params = template.space(self.device, dtype, sizes).starts[0]
        plan = make_plan(self._device, template.recipe(params, dtype), sizes, spare_bytes)
        return Choice(params, "default", None, reason), plan

    def _check_gemm(self, a: Any, b: Any, out: Any) -> None:
        if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0]:
            raise ValueError(
                f"gemm needs a of shape (m, k) and b of shape (k, n); got {a.shape} and {b.shape}"
            )
        if a.dtype != b.dtype or a.dtype not in _GEMM_DTYPES:
            raise TypeError(
                f"gemm needs a and b of one type, {' or '.join(map(str, _GEMM_DTYPES))}; "
                f"got {a.dtype} and {b.dtype}. Convert them with `astype`"
            )
        if out is None:
            return
        if not isinstance(out, np.ndarray | DeviceArray):
            raise TypeError(f"out must be a NumPy array or a device array; got {type(out).__name__}")
        if out.dtype != a.dtype:
            raise TypeError(f"out must be {a.dtype}; got {out.dtype}")
        if out.shape != (a.shape[0], b.shape[1]):
            raise ValueError(f"out must have shape {(a.shape[0], b.shape[1])}; got {out.shape}")
        if isinstance(out, DeviceArray):
            self._check_owner("out", out)
            if out is a or out is b:
                raise ValueError("out cannot be one of the inputs, which are read while it is written")

    def _check_owner(self, name: str, array: DeviceArray) -> None:
        if array._device is not self._device:
            raise ValueError(f"{name} belongs to another Library; move it with `to_device(array.to_numpy())`")


_GEMM_DTYPES = tuple(np.dtype(name) for name in get_template("gemm_nn").dtypes)


def _as_array(array: Any) -> np.ndarray | DeviceArray:
    return array if isinstance(array, DeviceArray) else np.asarray(array)
