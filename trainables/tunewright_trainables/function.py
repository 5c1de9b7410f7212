"""A user's own function as a trainable."""

import random
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.nesting import configuration
from tunewright.core.running import RunningTrial, current_trial
from tunewright.core.trainable import Evaluator, Placement, Trainable
from tunewright.core.trial import Job
from tunewright.core.user_code import FunctionReference


class FunctionTrainable(Trainable):
    def __init__(self, function: FunctionReference | Callable[..., Any], settings: dict[str, Any]) -> None:
        self._function = function
        self.settings = settings

    def files(self) -> list[Path]:
        return self._function.files() if isinstance(self._function, FunctionReference) else []

    def open(self, placement: Placement) -> Evaluator:
        function = self._function
        if isinstance(function, FunctionReference):
            function = function.load(placement)
            if isinstance(function, type) and issubclass(function, Trainable):
                raise InputError("names a class; write `trainable: {class: MODULE:CLASS}`", "trainable")
        return _FunctionEvaluator(function, self.settings, self.groups)


# Each framework's function that takes a seed.
_SEEDING = {"torch": attrgetter("manual_seed"), "tensorflow": attrgetter("random.set_seed")}


class _FrameworkSeeder(MetaPathFinder):
    """Seeds a framework without importing it: at once, or as soon as the trial has."""

    _trial: RunningTrial

    def seed_for(self, trial: RunningTrial) -> None:
        self._trial = trial
        for name in _SEEDING:
            self._apply(name)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def _apply(self, name: str) -> None:
        if module := sys.modules.get(name):
            with suppress(AttributeError):  # a user's own module may have that name
                _SEEDING[name](module)(self._trial.seed)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _SEEDING or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            self._apply(name)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


class _FunctionEvaluator(Evaluator):
    def __init__(
        self, function: Callable[..., Any], settings: dict[str, Any], groups: tuple[str, ...] = ()
    ) -> None:
        self._function, self._settings, self._groups = function, settings, groups
        self._frameworks = _FrameworkSeeder()

    def evaluate(self, job: Job) -> Any:
        # A trial's result should not depend on which trials its process ran before.
        random.seed(f"{job.seed} {job.params}")
        np.random.seed(random.getrandbits(32))
        self._frameworks.seed_for(current_trial())
        return self._function(configuration(self._settings, job.params, self._groups))
