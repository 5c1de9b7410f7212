"""Tunewright finds the best settings for a model or a GPU kernel."""

import importlib
from typing import TYPE_CHECKING, Any

from tunewright._moved import MOVED
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trial import Status, Trial, TrialFailure
from tunewright_kernels._moved import Forwarder

if TYPE_CHECKING:
    from tunewright.api import (
        AskedTrial,
        Rerun,
        Run,
        Study,
        Verification,
        check,
        cluster,
        compare,
        logs,
        profile,
        rerun,
        resume,
        search,
        status,
        stop,
        time_kernel,
        timeit,
        train,
        tune_kernel,
        tune_source,
        verify,
    )
    from tunewright.core.running import Pruned, RunningTrial, current_trial
    from tunewright.core.score import Score
    from tunewright.core.trainable import Evaluator, Trainable
    from tunewright.strategies import Strategy

__all__ = [
    "AskedTrial",
    "Evaluator",
    "InputError",
    "Pruned",
    "Rerun",
    "Run",
    "RunningTrial",
    "Score",
    "Status",
    "Strategy",
    "Study",
    "Trainable",
    "Trial",
    "TrialFailure",
    "TunewrightError",
    "Verification",
    "check",
    "cluster",
    "compare",
    "current_trial",
    "logs",
    "profile",
    "rerun",
    "resume",
    "search",
    "status",
    "stop",
    "time_kernel",
    "timeit",
    "train",
    "tune_kernel",
    "tune_source",
    "verify",
]

# The rest are in `api`.
_HOMES = {
    "Evaluator": "core.trainable",
    "Trainable": "core.trainable",
    "Pruned": "core.running",
    "RunningTrial": "core.running",
    "current_trial": "core.running",
    "Score": "core.score",
    "Strategy": "strategies",
}

Forwarder(__name__, MOVED).install()


def _load(name: str) -> Any:
    # Every trial's process imports this package, and should not pay for the driver's half of it.
    if name in ("callbacks", "trackers"):
        return importlib.import_module(f"tunewright.{name}")
    if name in __all__:
        return getattr(importlib.import_module(f"tunewright.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'tunewright' has no attribute {name!r}")


# A type checker that saw it would pass any misspelt name.
if not TYPE_CHECKING:
    __getattr__ = _load
