"""Finds the trainable that a search file names."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import Trainable
from tunewright_trainables.function import FunctionTrainable
from tunewright_trainables.user_code import FunctionReference

BUILT_INS = {
    "gemm": "tunewright_trainables.kernels.gemm:Gemm",
    "classifier": "tunewright_trainables.models.classifier:Classifier",
}


def load_trainable(target: str | Callable[..., Any], settings: dict[str, Any], folder: Path) -> Trainable:
    if callable(target):
        return FunctionTrainable(target, settings)
    if target.lower() in BUILT_INS:
        module, name = BUILT_INS[target.lower()].split(":")
        return getattr(importlib.import_module(module), name)(settings, folder)
    if ":" not in target and not target.endswith(".py"):
        raise InputError(
            f"`{target}` is neither FILE.py:FUNCTION, MODULE:FUNCTION nor a built-in; "
            f"{suggest(target, BUILT_INS)}",
            "trainable",
        )
    return FunctionTrainable(FunctionReference.parse(target, folder, "trainable"), settings)
