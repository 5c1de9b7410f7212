"""One call of a vendor's library, fitted to a device, a type and a shape."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ..device import Device
from ..errors import InvalidConfiguration
from ..templates import Template
from ..templates.gemm import Gemm


class Routine(ABC):
    """Its arguments are the template's buffers and scalars by name, as a kernel's are."""

    workspace_bytes: Mapping[str, int] = {}

    @abstractmethod
    def __init__(self, device: Any, template: Template, dtype: str, sizes: Mapping[str, int]) -> None:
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


def row_lengths(gemm: Gemm, dtype: str, sizes: Mapping[str, int]) -> list[int]:
    """BLAS's leading dimensions of A, B and C."""
    operands = gemm.operands(dtype, sizes)
    return [operands[name].shape[1] for name in "abc"]
