"""Users' own kernels, run from their template or from the source that their profiles file carries."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends.c_types import VECTORS, as_array, as_scalar, stored_lanes
from ..backends.device import DeviceInfo
from ..backends.dtypes import as_dtype
from ..errors import UnsupportedError
from ..expressions import parse
from ..launching.plan import Plan
from ..profiles import Entry
from ..templates import TEMPLATES, Operand, Template, TuningSpace
from ..templates.base import GIVEN, ConfigurableTemplate
from ..templates.recipe import Recipe
from ..templates.workload import Workload
from .arrays import Array, DeviceArray
from .runtime import Runtime


class _StoredKernel(ConfigurableTemplate):
    def __init__(self, entry: Entry) -> None:
        assert entry.kernel
        self.kernel = entry.kernel
        self.name, self.size_names, self.dtypes = entry.operation, entry.size_names, (entry.dtype,)
        self.arguments = {
            each.name: each for each in self.kernel.arguments if not (each.local or each.sampler)
        }
        self.elements = {name: each.element(self.kernel.backend) for name, each in self.arguments.items()}
        texts = [
            text for each in self.arguments.values() for text in (*(each.shape or ()), each.value) if text
        ]
        self.data_names = frozenset(name for text in texts for name in parse(text).names) - {
            *entry.size_names
        }

    def check_dtype(self, dtype: str, info: DeviceInfo | None = None) -> None:
        """It was tuned on this kind of device, which therefore has its types."""

    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        return TuningSpace()

    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return self.kernel.recipe(params)

    def operands(self, dtype: str, sizes: Mapping[str, int]) -> dict[str, Operand]:
        return {
            argument.name: Operand(
                tuple(math.ceil(self._evaluate(side, sizes)) for side in argument.shape),
                self.elements[argument.name],
                argument.output,
                argument.fill,
            )
            for argument in self.arguments.values()
            if argument.shape is not None and self.can_work_out(*argument.shape)
        }

    def scalars(
        self, sizes: Mapping[str, int], given: Mapping[str, Any] | None = None
    ) -> dict[str, np.generic]:
        scalars = {}
        for name, each in self.arguments.items():
            if not (each.value is not None or each.callers_scalar):
                continue
            if given and name in given:
                value = given[name]
            elif each.value is None:
                raise TypeError(
                    f"{self.name} needs the scalar {name}, which the sizes do not decide; pass it"
                )
            else:
                value = self._evaluate(each.value, sizes)
            try:
                scalars[name] = as_scalar(value, self.elements[name])
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return scalars

    def open_operands(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Operand]:
        """The buffers of any length, with the shapes that they are passed in."""
        operands = {}
        for name, each in self.arguments.items():
            if each.is_open and not each.callers_scalar:
                if name not in shapes:
                    raise ValueError(f"{name} must be a {each.dtype} array; got none")
                shape, dtype = shapes[name], self.elements[name]
                if each.dtype in VECTORS:
                    shape = (*shape[:-1], stored_lanes(each.dtype, self.kernel.backend))
                    dtype = np.dtype(VECTORS[each.dtype][0])
                operands[name] = Operand(shape, dtype, fill=GIVEN)
        return operands

    def _evaluate(self, text: str, sizes: Mapping[str, int]) -> Any:
        return parse(text)({**(self.data_values or {}), **sizes})

    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        raise UnsupportedError("a profiles file has no reference; tune from the search file")


class CustomOperations(Runtime):
    _stored: dict[str, _StoredKernel] | None = None

    def run(self, entry: str | Template, sizes: Mapping[str, int], /, **arguments: Any) -> dict[str, Any]:
        """Runs your own kernel with the profile that suits `sizes`, and returns its outputs by name.

        `entry` is the name of a kernel whose source the file carries, or an instance of your `Template`.
        Pass its buffers by name. An output that is passed is written in place. A buffer that is not passed
        starts with the `fill` that it was checked with, and an output without one as zeros.
        A stored kernel's scalar is worked out from the sizes unless it is passed. A template's scalars are
        passed as NumPy scalars, and the type of the buffers picks one of its `dtypes`.
        """
        template = self._stored_kernel(entry) if isinstance(entry, str) else _as_template(entry)
        template.check_sizes(sizes)
        dtype = _fitting_dtype(template, sizes, arguments)
        operands = template.operands(dtype, sizes)
        if not isinstance(entry, str) and not any(spec.output for spec in operands.values()):
            raise UnsupportedError(f"{template.name} has no output to return; mark its Operand `output=True`")
        choice, plan = self._plan(
            template, as_dtype(dtype), tuple(sizes[name] for name in template.size_names)
        )
        if isinstance(template, ConfigurableTemplate) and template.data_names:
            template = template.configured(choice.params)
            operands = template.operands(dtype, sizes)
        workspaces: set[str] = set()
        if isinstance(template, _StoredKernel):
            scalars = template.scalars(sizes, arguments)
            passed = arguments.keys() & template.arguments.keys() - operands.keys() - scalars.keys()
            operands |= template.open_operands(
                {name: self._operand(name, arguments[name]).shape for name in passed}
            )
            workspaces = {name for name, each in template.arguments.items() if each.workspace}
        else:
            scalars = _passed_scalars(plan, operands, arguments)
        if unknown := sorted(arguments.keys() - operands.keys() - scalars.keys()):
            known = ", ".join([*operands, *scalars])
            raise TypeError(f"{template.name} has no argument {unknown[0]}; it takes {known}")
        given: dict[str, Array] = {}
        buffers: dict[str, DeviceArray] = {}
        for name, spec in operands.items():
            if name not in arguments and name in workspaces and spec.fill is None:
                buffers[name] = self._empty(spec.shape, np.dtype(spec.dtype))
                continue
            if name not in arguments and spec.fill != GIVEN and (spec.output or spec.fill is not None):
                start = spec.starting_values()
                buffers[name] = (
                    self._upload(start) if isinstance(start, np.ndarray) else self._filled(spec.shape, start)
                )
                continue
            array = given[name] = self._operand(name, arguments.get(name))
            if (
                (members := np.dtype(spec.dtype).names)
                and isinstance(array, np.ndarray)
                and members == array.dtype.names
            ):
                array = as_array(array, spec.dtype)  # which NumPy may have packed more tightly than C
            if (array.shape, array.dtype) != (spec.shape, spec.dtype):
                found = f"{array.dtype} of shape {array.shape}" if name in arguments else "none"
                raise ValueError(f"{name} must be a {spec.dtype} array of shape {spec.shape}; got {found}")
            if spec.output:
                self._writable(name, array)
            buffers[name] = self._upload(array) if isinstance(array, np.ndarray) else self._as_dense(array)
        self._launch(plan, buffers, scalars)
        return {
            name: self._deliver(buffer, arguments.get(name), given.get(name), *given.values())
            for name, buffer in buffers.items()
            if operands[name].output
        }

    def _upload(self, array: np.ndarray) -> DeviceArray:
        """`to_device` takes only arrays of numbers."""
        if not array.dtype.names:
            return self.to_device(array)
        structs = self._empty(array.shape, array.dtype)
        self._device.write(structs._buffer, np.ascontiguousarray(array))
        return structs

    def _stored_kernel(self, name: str) -> _StoredKernel:
        if self._stored is None:
            self._stored = {
                entry.operation: _StoredKernel(entry)
                for kind in reversed(self.device.kinds)
                for entry in self._profiles.entries
                if entry.kernel and entry.device_kind == kind
            }
        if name not in self._stored:
            if name not in TEMPLATES and any(
                not each.kernel for each in self._profiles.entries if each.operation == name
            ):
                raise UnsupportedError(f"`{name}` was tuned from a Template; pass that in place of its name")
            raise UnsupportedError(
                f"the file has no kernel `{name}` for {self.device.kind}, and yours have no default; "
                f"it has {', '.join(self._stored) or 'none'}"
            )
        return self._stored[name]


def _as_template(given: Any) -> Template:
    if not isinstance(given, Template):
        raise TypeError(f"`run` takes a kernel's name or an instance of a Template; got {given!r}")
    return given


def _fitting_dtype(template: Template, sizes: Mapping[str, int], arguments: Mapping[str, Any]) -> str:
    """The first whose operands have the types of those passed; else the default, for its error."""
    for dtype in template.dtypes if len(template.dtypes) > 1 else ():
        passed = [
            (spec, arguments[name])
            for name, spec in template.operands(dtype, sizes).items()
            if name in arguments
        ]
        # PyTorch prefixes the names of its types.
        if all(str(getattr(array, "dtype", "")).rpartition(".")[2] == spec.dtype for spec, array in passed):
            return dtype
    return template.dtypes[0]


def _passed_scalars(
    plan: Plan, operands: Mapping[str, Operand], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    named = [name for dispatch in plan.dispatches for name in dispatch.arguments if isinstance(name, str)]
    scalars = {name: arguments.get(name) for name in named if name not in {*operands, *plan.workspace_bytes}}
    for name, value in scalars.items():
        if not isinstance(value, np.generic):
            raise TypeError(
                f"{name} must be a NumPy scalar of the kernel's type, such as np.float32(2); got {value!r}"
            )
    return scalars
