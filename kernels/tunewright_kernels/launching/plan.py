"""A recipe fitted to one device and one shape: checked against the limits, compiled, ready to launch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..backends.device import Argument, Buffer, Device, DeviceInfo, Dispatch, Image, LocalMemory
from ..errors import InvalidConfiguration, UnsupportedError
from ..expressions import ExpressionError, parse
from ..templates import Template
from ..templates.base import MAX_ELEMENTS
from ..templates.gemm.strides import OFFSETS, Strides
from ..templates.recipe import Extent, Launch, Recipe
from ..vendors import is_vendor
from ..vendors.routine import Routine, vendor_routine

MAX_GROUPS = 2**31 - 1


@dataclass(frozen=True)
class Plan:
    dispatches: tuple[Dispatch, ...]
    workspace_bytes: Mapping[str, int]
    routine: Routine | None = None
    """A call of a vendor's library, in place of the dispatches."""
    offsets: Mapping[str, np.int32] = field(default_factory=dict)
    """Where a strided GEMM's operands start. Kernels are given them at the launch."""
    repeatable: bool = False
    """As its recipe says."""

    def launch(self, device: Device, arguments: Mapping[str, Any]) -> None:
        device.stage(self.dispatches, arguments)
        self.launch_staged(device, arguments)
        device.unstage(self.dispatches, arguments)

    def launch_staged(self, device: Device, arguments: Mapping[str, Any]) -> None:
        """The part that is timed."""
        if self.routine:
            self.routine.launch(arguments)
        else:
            device.launch(self.dispatches, {**arguments, **self.offsets})

    def time_ms(self, device: Device, arguments: Mapping[str, Any]) -> float:
        if self.routine:
            return self.routine.time_ms(arguments)
        return device.time_ms(self.dispatches, {**arguments, **self.offsets})


class Workspaces:
    """Buffers that plans on one device take turns to use. They only grow."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held: dict[str, tuple[int, Buffer]] = {}

    def provide(self, plan: Plan) -> dict[str, Buffer]:
        for name, size_bytes in plan.workspace_bytes.items():
            if name not in self._held or self._held[name][0] < size_bytes:
                self._held.pop(name, None)  # freed first, so that both need not fit at once
                self._held[name] = size_bytes, self._device.allocate(size_bytes)
        return {name: self._held[name][1] for name in plan.workspace_bytes}

    def poisoned(self, plan: Plan) -> dict[str, Buffer]:
        """With nothing left of earlier runs."""
        buffers = self.provide(plan)
        for buffer in buffers.values():
            self._device.fill(buffer, np.uint8(0xFF))  # NaN in every floating-point type
        return buffers


def check_problem(info: DeviceInfo, template: Template, dtype: str, sizes: Mapping[str, int]) -> int:
    """Refuse a problem that the device cannot hold; else give the bytes left for workspaces."""
    template.check_dtype(dtype, info)
    template.check_sizes(sizes)
    operands = template.operands(dtype, sizes)
    needed = sum(check_array(info, name, spec.shape, spec.dtype) for name, spec in operands.items())
    if needed > info.global_memory_bytes:
        raise UnsupportedError(
            f"{', '.join(operands)} need {needed:,} bytes in all, "
            f"and {info.name} has {info.global_memory_bytes:,}"
        )
    return info.global_memory_bytes - needed


def check_array(info: DeviceInfo, name: str, shape: tuple[int, ...], dtype: str | np.dtype) -> int:
    """Refuse an array that does not fit one buffer; else give its bytes."""
    elements = math.prod(shape)
    size_bytes = elements * np.dtype(dtype).itemsize
    if size_bytes > info.max_buffer_bytes:
        raise UnsupportedError(
            f"{name} of shape {shape} needs {size_bytes:,} bytes of memory, "
            f"and the largest buffer on {info.name} is {info.max_buffer_bytes:,}"
        )
    if elements > MAX_ELEMENTS:
        raise UnsupportedError(
            f"{name} of shape {shape} has {elements:,} elements, and kernels index at most {MAX_ELEMENTS:,}"
        )
    return size_bytes


def plan_profile(
    device: Device,
    template: Template,
    params: Mapping[str, Any],
    dtype: str,
    sizes: Mapping[str, int],
    spare_bytes: int,
    strides: Strides | None = None,
) -> Plan:
    """For a kernel's parameters or a vendor's library. Raises InvalidConfiguration or BuildError.

    `strides` places a GEMM's operands, each within MAX_ELEMENTS of its buffer's start. The default is one
    dense product.
    """
    if strides:
        template.check_strides(sizes, strides)
    offsets = strides.offsets() if strides else {}
    if not is_vendor(params):
        recipe = template.recipe(params, dtype)
        plan = make_plan(device, _with_strides(recipe, strides) if strides else recipe, sizes, spare_bytes)
        return replace(plan, offsets=offsets)
    routine = vendor_routine(params["vendor"], device, template, dtype, sizes, strides)
    _check_workspaces(device.info, routine.workspace_bytes, spare_bytes)
    return Plan((), routine.workspace_bytes, routine, offsets, repeatable=True)


def make_plan(device: Device, recipe: Recipe, sizes: Mapping[str, int], spare_bytes: int) -> Plan:
    """Raises InvalidConfiguration before compiling anything, or BuildError."""
    return compile_plan(device, draft_plan(device.info, recipe, sizes, spare_bytes))


def compile_plan(device: Device, draft: Plan) -> Plan:
    dispatches = tuple(
        replace(dispatch, kernel=device.build(*dispatch.kernel, *dispatch.options))
        for dispatch in draft.dispatches
    )
    return replace(draft, dispatches=dispatches)


def draft_plan(info: DeviceInfo, recipe: Recipe, sizes: Mapping[str, int], spare_bytes: int) -> Plan:
    """A plan with a source text and an entry in place of each kernel. It can be pickled."""
    values = {
        "compute_units": info.compute_units,
        **recipe.constants,
        **{name: int(size) for name, size in sizes.items()},
    }
    for name, text in recipe.scalars.items():
        values[name] = _evaluate(text, values)
    workspace_bytes = {
        name: _evaluate(workspace.elements, values) * np.dtype(workspace.dtype).itemsize
        for name, workspace in recipe.workspaces.items()
    }
    _check_workspaces(info, workspace_bytes, spare_bytes)
    dispatches = tuple(_draft(info, launch.worked_out(values), values) for launch in recipe.launches)
    return Plan(dispatches, workspace_bytes, repeatable=recipe.repeatable)


def _draft(info: DeviceInfo, launch: Launch, values: Mapping[str, Any]) -> Dispatch:
    known = values.keys() - launch.passed
    bound: dict[str, Argument] = {name: np.int32(values[name]) for name in launch.arguments if name in known}
    bound |= launch.samplers
    for name, image in launch.images.items():
        sides = _sides(name, image, values)[::-1][image.channels > 1 :]
        bound[name] = Image(name, image.element.name, sides, image.channels, image.normalized, image.output)
    local_bytes = 0
    for name, extent in launch.local_arguments.items():
        bound[name] = memory = LocalMemory(_size_bytes(name, extent, values))
        local_bytes += -local_bytes % extent.element.itemsize + memory.size_bytes
    grid = _grid(info, launch, values, local_bytes)
    names, scratch_bytes = launch.arguments, launch.scratch_bytes
    if info.backend == "cuda":
        names = tuple(name for name in names if name not in launch.local_arguments)
        scratch_bytes += local_bytes
    return Dispatch(
        (launch.text(info.backend), launch.entry),
        *grid,
        tuple(bound.get(name, name) for name in names),
        scratch_bytes,
        names,
        launch.options,
        tuple((name, _size_bytes(name, extent, values)) for name, extent in launch.symbols.items()),
    )


def _sides(name: str, extent: Extent, values: Mapping[str, Any]) -> tuple[int, ...]:
    sides = tuple(_evaluate(side, values) for side in extent.shape)
    if min(sides, default=1) < 1:
        raise InvalidConfiguration(f"{name} has the shape {list(sides)}; every side must be at least 1")
    return sides


def _size_bytes(name: str, extent: Extent, values: Mapping[str, Any]) -> int:
    return math.prod(_sides(name, extent, values)) * extent.element.itemsize


def _with_strides(recipe: Recipe, strides: Strides) -> Recipe:
    """As constants, since an expression for each new stride would have to be parsed."""
    given = {name: int(value) for name, value in vars(strides).items() if name not in OFFSETS}
    scalars = {name: text for name, text in recipe.scalars.items() if name not in vars(strides)}
    return replace(recipe, scalars=scalars, constants={**recipe.constants, **given})


def _check_workspaces(info: DeviceInfo, workspace_bytes: Mapping[str, int], spare_bytes: int) -> None:
    if (needed := sum(workspace_bytes.values())) > (room := min(spare_bytes, info.max_buffer_bytes)):
        raise InvalidConfiguration(
            f"the workspace needs {needed:,} bytes, and {info.name} has room for {room:,}"
        )


def _evaluate(size: int | str, values: Mapping[str, Any]) -> int:
    """A fraction is rounded up, as in `n / TILE` work-items."""
    try:
        return size if isinstance(size, int) else math.ceil(parse(size)(values))
    except (ExpressionError, TypeError) as error:
        raise InvalidConfiguration(f"a launch size cannot be worked out: {error}") from None


def _grid(
    info: DeviceInfo, launch: Launch, values: Mapping[str, Any], local_bytes: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The global and local size, if the device can take the launch."""
    items = tuple(_evaluate(size, values) for size in launch.global_size)
    group = tuple(_evaluate(size, values) for size in launch.local_size)
    if min(*items, *group) < 1:
        raise InvalidConfiguration(f"{launch.entry} has the global size {items} and the local size {group}")
    if math.prod(group) > info.max_group_size:
        raise InvalidConfiguration(
            f"{launch.entry} needs {math.prod(group)} work-items in a group, "
            f"and {info.name} allows {info.max_group_size}"
        )
    if launch.portable and (groups := -(-items[0] // group[0])) > MAX_GROUPS:
        raise InvalidConfiguration(f"{launch.entry} needs {groups:,} groups, and a grid has {MAX_GROUPS:,}")
    for needed, room in (
        (launch.local_array_bytes, info.local_array_bytes),
        (launch.local_array_bytes + launch.scratch_bytes + local_bytes, info.local_memory_bytes),
    ):
        if needed > room:
            raise InvalidConfiguration(
                f"{launch.entry} needs {needed:,} bytes of local memory, and {info.name} allows {room:,}"
            )
    return tuple(-(-count // size) * size for count, size in zip(items, group, strict=True)), group
