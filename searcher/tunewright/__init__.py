"""Tunewright finds the best settings for a model or a GPU kernel."""

import importlib
from typing import TYPE_CHECKING, Any

from tunewright._moved import MOVED
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trial import Status, Trial
from tunewright_kernels._moved import Forwarder

if TYPE_CHECKING:
    from tunewright.api import (
        Run,
        check,
        cluster,
        compare,
        profile,
        resume,
        search,
        status,
        time_kernel,
        timeit,
        train,
        tune_kernel,
    )

__all__ = [
    "InputError",
    "Run",
    "Status",
    "Trial",
    "TunewrightError",
    "check",
    "cluster",
    "compare",
    "profile",
    "resume",
    "search",
    "status",
    "time_kernel",
    "timeit",
    "train",
    "tune_kernel",
]

Forwarder(__name__, MOVED).install()


def _load(name: str) -> Any:
    # Every trial's process imports this package, and should not pay for the driver's half of it.
    if name in __all__:
        return getattr(importlib.import_module("tunewright.api"), name)
    raise AttributeError(f"module 'tunewright' has no attribute {name!r}")


# A type checker that saw it would pass any misspelt name.
if not TYPE_CHECKING:
    __getattr__ = _load
