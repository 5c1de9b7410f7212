"""The vendors' libraries that a device can use on this machine."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from ..backends.device import Device
from ..errors import InvalidConfiguration
from ..templates import Template
from ..templates.gemm.strides import Strides
from . import NAMES, VENDORS, supports
from .routine import Routine

_ROUTINES: dict[str, type[Routine]] = {
    name: resolve_name(f"{__package__}.{vendor.routine}") for name, vendor in VENDORS.items()
}


def installed_vendors(device: Device) -> list[str]:
    return [name for name in NAMES if _ROUTINES[name].runs_on(device)]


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
    if not _ROUTINES[name].runs_on(device):
        raise InvalidConfiguration(f"{name} is not installed for {device.info.name}")
    return _ROUTINES[name](device, template, dtype, {key: int(size) for key, size in sizes.items()}, strides)
