"""Finds the trainable that a search file names."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import Outline, Trainable
from tunewright.core.user_code import FunctionReference
from tunewright_trainables.function import FunctionTrainable

BUILT_INS = {
    "kernel": "tunewright_trainables.kernels.user_kernel:UserKernel",
    "classifier": "tunewright_trainables.models.classifier:Classifier",
    "language_model": "tunewright_trainables.models.language_model.trainable:LanguageModel",
    "seq2seq": "tunewright_trainables.models.seq2seq.trainable:Seq2seq",
    "timeit": "tunewright_trainables.timed_function:TimedFunction",
    "disassembler": "tunewright_trainables.models.disassembler.trainable:Disassembler",
    "progressive": "tunewright_trainables.models.progressive.trainable:Progressive",
    "joint": "tunewright_trainables.models.joint.trainable:Joint",
    "replay": "tunewright_trainables.replay:Replay",
}


def load_trainable(
    target: str | list[str] | Callable[..., Any], settings: dict[str, Any], folder: Path
) -> Trainable:
    if isinstance(target, list):
        if len(target) > 1:
            return _load_templates(target, settings, folder)
        target = target[0]
    if callable(target):
        return FunctionTrainable(target, settings)
    if ":" in target or target.endswith(".py"):
        return FunctionTrainable(FunctionReference.parse(target, folder, "trainable"), settings)
    name = target.lower()
    if name in BUILT_INS:
        return _class_of(name)(settings, folder)
    return _load_templates([target], settings, folder)


def template_names() -> list[str]:
    """The built-in kernels, which are not among BUILT_INS."""
    from tunewright_kernels.templates import TEMPLATES

    return ["gemm", *TEMPLATES]


def built_in_names() -> list[str]:
    return [*template_names(), *BUILT_INS]


def outline_of(name: str) -> Outline:
    from tunewright_trainables.kernels.built_in import kernel_outline

    return _class_of(name).outline() if name in BUILT_INS else kernel_outline(name)


def _class_of(name: str) -> Any:
    module, class_name = BUILT_INS[name].split(":")
    return getattr(importlib.import_module(module), class_name)


def _load_templates(names: list[str], settings: dict[str, Any], folder: Path) -> Trainable:
    from tunewright_trainables.kernels.built_in_set import load_built_ins

    templates = template_names()
    for name in names:
        if name.lower() in templates:
            continue
        if len(names) > 1:
            remedy = suggest(name, templates)
            raise InputError(f"only built-in kernels can be listed, not `{name}`; {remedy}", "trainable")
        remedy = suggest(name, [*BUILT_INS, *templates])
        raise InputError(
            f"`{name}` is no built-in, FILE.py:FUNCTION or MODULE:FUNCTION; {remedy}", "trainable"
        )
    return load_built_ins([name.lower() for name in names], settings, folder)
