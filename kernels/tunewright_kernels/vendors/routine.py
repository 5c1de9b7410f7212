"""One call of a vendor's library, fitted to a device, a type and a shape; and which ones are installed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ..backends.device import Device, View
from ..errors import InvalidConfiguration
from ..launching.untuned import copy_view
from ..templates import Template
from ..templates.gemm.strides import Placement, Strides
from . import NAMES, VENDORS, supports


class Routine(ABC):
    """Its arguments are the template's buffers and scalars by name, as a kernel's are."""

    workspace_bytes: Mapping[str, int] = {}
    takes_host_arrays = False
    """Whether it has `compute`."""

    @abstractmethod
    def __init__(
        self,
        device: Any,
        template: Template,
        dtype: str,
        sizes: Mapping[str, int],
        strides: Strides | None = None,
    ) -> None:
        """Raises InvalidConfiguration for a form of the operation that the library lacks."""

    @staticmethod
    @abstractmethod
    def runs_on(device: Device) -> bool:
        """Whether the library is installed, and can use this device's memory."""

    @abstractmethod
    def launch(self, arguments: Mapping[str, Any]) -> None:
        """Run in order with the device's other commands."""

    @abstractmethod
    def time_ms(self, arguments: Mapping[str, Any]) -> float: ...

    def compute(self, arguments: Mapping[str, Any], out: np.ndarray | None) -> np.ndarray:
        """One product of host arrays of any strides. `out` may overlap the inputs."""
        raise NotImplementedError


class BlasGemm(Routine):
    """BLAS's `C = alpha A B + beta C`, on the device's own buffers."""

    def __init__(
        self,
        library: str,
        device: Any,
        template: Template,
        dtype: str,
        sizes: Mapping[str, int],
        strides: Strides | None,
    ) -> None:
        operands = template.operands(dtype, sizes)
        if not template.product or template.product.relu or "bias" in operands:
            raise InvalidConfiguration(f"{library} has no bias or ReLU")
        self._device, self._dtype, self._layout = device, dtype, template.product.layout
        strides = strides or Strides.dense(self._layout, sizes)
        self._batch = int(strides.batch)
        self._placements = blas_placements(library, template, dtype, sizes, strides)
        self._shape = self._batch, *operands["c"].shape
        self._sum = {name: strides.of(name) for name in ("c", "addend") if name in operands}

    def _copy_addend(self, arguments: Mapping[str, Any]) -> None:
        """BLAS adds its product to C, so an addend that is not C is copied there first."""
        if "addend" not in self._sum or (
            self._sum["addend"] == self._sum["c"] and arguments["addend"] == arguments["c"]
        ):
            return
        to, source = (
            View(arguments[name], self._shape, np.dtype(self._dtype), (stride, ld, 1), offset)
            for name, (offset, ld, stride) in self._sum.items()
        )
        copy_view(self._device, to, source)


def blas_placements(
    library: str, gemm: Template, dtype: str, sizes: Mapping[str, int], strides: Strides
) -> list[Placement]:
    """Those of A, B and C, if no matrix has rows that overlap."""
    operands, placements = gemm.operands(dtype, sizes), []
    for name in "abc":
        (rows, length), (offset, ld, stride) = operands[name].shape, map(int, strides.of(name))
        if rows > 1 and ld < length:
            raise InvalidConfiguration(
                f"{library} takes no rows that overlap: {name}'s have {length} elements, and ld{name} is {ld}"
            )
        placements.append(Placement(offset, max(ld, length), stride))
    return placements


def _routine_class(name: str) -> type[Routine]:
    return resolve_name(f"{__package__}.{VENDORS[name].routine}")


def installed_vendors(device: Device) -> list[str]:
    return [name for name in NAMES if _routine_class(name).runs_on(device)]


def vendor_routine(
    name: Any,
    device: Device,
    template: Template,
    dtype: str,
    sizes: Mapping[str, int],
    strides: Strides | None = None,
) -> Routine:
    """Raises InvalidConfiguration."""
    if name not in NAMES:
        raise InvalidConfiguration(f"there is no vendor called {name!r}; choose from {', '.join(NAMES)}")
    if not supports(name, template.name, dtype):
        raise InvalidConfiguration(f"{name} has no {dtype} {template.name}")
    if not _routine_class(name).runs_on(device):
        raise InvalidConfiguration(f"{name} is not installed for {device.info.name}")
    return _routine_class(name)(
        device, template, dtype, {key: int(size) for key, size in sizes.items()}, strides
    )
