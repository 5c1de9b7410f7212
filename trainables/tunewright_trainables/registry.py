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
    "kernel": "tunewright_trainables.kernels.user_kernel:UserKernel",
    "classifier": "tunewright_trainables.models.classifier:Classifier",
}


def load_trainable(target: str | Callable[..., Any], settings: dict[str, Any], folder: Path) -> Trainable:
    if callable(target):
        return FunctionTrainable(target, settings)
    if ":" in target or target.endswith(".py"):
        return FunctionTrainable(FunctionReference.parse(target, folder, "trainable"), settings)
    name = target.lower()
    if name in BUILT_INS:
        module, class_name = BUILT_INS[name].split(":")
        return getattr(importlib.import_module(module), class_name)(settings, folder)

    from tunewright_kernels.templates import TEMPLATES
    from tunewright_trainables.kernels.built_in import BuiltInKernel

    if name not in ("gemm", *TEMPLATES):
        remedy = suggest(target, [*BUILT_INS, "gemm", *TEMPLATES])
        raise InputError(
            f"`{target}` is no built-in, FILE.py:FUNCTION or MODULE:FUNCTION; {remedy}", "trainable"
        )
    return BuiltInKernel(settings, folder, name)
