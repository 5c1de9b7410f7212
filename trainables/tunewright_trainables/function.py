"""A user's own function as a trainable."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.nesting import configuration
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
        return _FunctionEvaluator(function, self.settings)


class _FunctionEvaluator(Evaluator):
    def __init__(self, function: Callable[..., Any], settings: dict[str, Any]) -> None:
        self._function, self._settings = function, settings

    def evaluate(self, job: Job) -> Any:
        # A trial's result should not depend on which trials its process ran before.
        random.seed(f"{job.seed} {job.params}")
        np.random.seed(random.getrandbits(32))
        return self._function(configuration(self._settings, job.params))
