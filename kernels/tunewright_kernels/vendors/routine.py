"""One call of a vendor's library, fitted to a device, a type and a shape."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ..backends.device import Device
from ..errors import InvalidConfiguration
from ..templates import Template
from ..templates.gemm import Gemm
from ..templates.gemm.strides import Placement, Strides


class Routine(ABC):
    """Its arguments are the template's buffers and scalars by name, as a kernel's are."""

    workspace_bytes: Mapping[str, int] = {}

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


def plain_gemm(library: str, template: Template) -> Gemm:
    """The template, if BLAS's `alpha A B + beta C` covers it."""
    if not isinstance(template, Gemm) or template.epilogue.bias or template.epilogue.relu:
        raise InvalidConfiguration(f"{library} has no bias or ReLU")
    return template


def blas_placements(
    library: str, gemm: Gemm, dtype: str, sizes: Mapping[str, int], strides: Strides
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
