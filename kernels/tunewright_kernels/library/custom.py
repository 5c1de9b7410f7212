"""Users' own kernels, run from the source that their profiles file carries."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends.device import DeviceInfo
from ..errors import UnsupportedError
from ..expressions import parse
from ..profiles import Entry
from ..templates import Operand, Template, TuningSpace
from ..templates.recipe import Recipe
from ..templates.workload import Workload
from .arrays import Array, DeviceArray
from .runtime import Runtime


class _StoredKernel(Template):
    def __init__(self, entry: Entry) -> None:
        assert entry.kernel
        self.kernel = entry.kernel
        self.name, self.size_names, self.dtypes = entry.operation, entry.size_names, (entry.dtype,)

    def check_dtype(self, dtype: str, info: DeviceInfo | None = None) -> None:
        """It was tuned on this kind of device, which therefore has its types."""

    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        return TuningSpace({}, [], [])

    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return self.kernel.recipe(params)

    def operands(self, dtype: str, sizes: Mapping[str, int]) -> dict[str, Operand]:
        return {
            argument.name: Operand(
                tuple(math.ceil(parse(side)(sizes)) for side in argument.shape), argument.dtype
            )
            for argument in self.kernel.arguments
            if argument.shape is not None
        }

    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        raise UnsupportedError("a profiles file has no reference; tune from the search file")


class CustomOperations(Runtime):
    _stored: dict[str, _StoredKernel] | None = None

    def run(self, entry: str, sizes: Mapping[str, int], /, **arguments: Any) -> dict[str, Any]:
        """Runs your own kernel with the profile that suits `sizes`, and returns its outputs by name.

        Pass its buffers by name. An output that is passed is written in place, and another starts as zeros.
        A scalar is worked out from the sizes unless it is passed.
        """
        template = self._stored_kernel(entry)
        template.check_sizes(sizes)
        dtype, declared = template.dtypes[0], {each.name: each for each in template.kernel.arguments}
        if unknown := sorted(arguments.keys() - declared.keys()):
            raise TypeError(f"{entry} has no argument {unknown[0]}; it takes {', '.join(declared)}")
        _, plan = self._plan(template, np.dtype(dtype), tuple(sizes[name] for name in template.size_names))
        given: dict[str, Array] = {}
        buffers: dict[str, DeviceArray] = {}
        for name, spec in template.operands(dtype, sizes).items():
            if name not in arguments and declared[name].output:
                buffers[name] = self._filled(spec.shape, np.dtype(spec.dtype).type(0))
                continue
            array = given[name] = self._operand(name, arguments.get(name))
            if (array.shape, array.dtype) != (spec.shape, spec.dtype):
                found = f"{array.dtype} of shape {array.shape}" if name in arguments else "none"
                raise ValueError(f"{name} must be a {spec.dtype} array of shape {spec.shape}; got {found}")
            if declared[name].output:
                self._writable(name, array)
            buffers[name] = self._as_dense(array)
        scalars = {
            name: np.dtype(each.dtype).type(
                arguments[name] if name in arguments else parse(each.value)(sizes)
            )
            for name, each in declared.items()
            if each.value is not None
        }
        self._launch(plan, buffers, scalars)
        return {
            name: self._deliver(buffer, arguments.get(name), given.get(name), *given.values())
            for name, buffer in buffers.items()
            if declared[name].output
        }

    def _stored_kernel(self, name: str) -> _StoredKernel:
        if self._stored is None:
            self._stored = {
                entry.operation: _StoredKernel(entry)
                for kind in reversed(self.device.kinds)
                for entry in self._profiles.entries
                if entry.kernel and entry.device_kind == kind
            }
        if name not in self._stored:
            raise UnsupportedError(
                f"the file has no kernel `{name}` for {self.device.kind}, and yours have no default; "
                f"it has {', '.join(self._stored) or 'none'}"
            )
        return self._stored[name]
