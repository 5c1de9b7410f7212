"""Tuned kernels for deployment. Imports no Ray, TensorFlow or scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._moved import MOVED, Forwarder
from .errors import KernelError

if TYPE_CHECKING:
    from .library import Library
    from .library.arrays import DeviceArray
    from .library.network import Network
    from .library.runtime import Choice

__all__ = ["Choice", "DeviceArray", "KernelError", "Library", "Network"]

Forwarder(__name__, MOVED).install()

# Loaded on first use, so that importing a light module such as `expressions` stays quick.
_HOMES = {
    "Choice": ".library.runtime",
    "DeviceArray": ".library.arrays",
    "Library": ".library",
    "Network": ".library.network",
}


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


# A type checker that saw it would pass any misspelt name.
if not TYPE_CHECKING:
    __getattr__ = _load
