"""Tuned kernels for deployment. Imports no Ray, TensorFlow or scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._moved import MOVED, Forwarder
from .errors import InvalidConfiguration, KernelError

if TYPE_CHECKING:
    from .backends.device import DeviceInfo
    from .library import Library
    from .library.arrays import DeviceArray
    from .library.network import Network
    from .library.runtime import Choice
    from .templates.base import Operand, Template, type_defines
    from .templates.recipe import Launch, Recipe, Workspace
    from .templates.workload import Expected, Workload
    from .tuning_space import TuningSpace

__all__ = [
    "Choice",
    "DeviceArray",
    "DeviceInfo",
    "Expected",
    "InvalidConfiguration",
    "KernelError",
    "Launch",
    "Library",
    "Network",
    "Operand",
    "Recipe",
    "Template",
    "TuningSpace",
    "Workload",
    "Workspace",
    "type_defines",
]

Forwarder(__name__, MOVED).install()

# Loaded on first use, so that importing a light module such as `expressions` stays quick.
_HOMES = {
    "Choice": ".library.runtime",
    "DeviceArray": ".library.arrays",
    "DeviceInfo": ".backends.device",
    "Expected": ".templates.workload",
    "Launch": ".templates.recipe",
    "Library": ".library",
    "Network": ".library.network",
    "Operand": ".templates.base",
    "Recipe": ".templates.recipe",
    "Template": ".templates.base",
    "TuningSpace": ".tuning_space",
    "Workload": ".templates.workload",
    "Workspace": ".templates.recipe",
    "type_defines": ".templates.base",
}


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


# A type checker that saw it would pass any misspelt name.
if not TYPE_CHECKING:
    __getattr__ = _load
