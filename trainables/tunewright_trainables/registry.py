"""Finds the trainable that a search file names: a built-in, or a user's function or class.

The kernels' modules are imported only for a kernel, as other searches start sooner without them.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import Outline, Trainable
from tunewright.core.user_code import FunctionReference, blaming_user_code, require_subclass
from tunewright_kernels.built_ins import BUILT_IN_TEMPLATES
from tunewright_trainables.function import FunctionTrainable
from tunewright_trainables.summaries import BUILT_INS, SUMMARIES

_CLASS_KEY = "trainable.class"


def load_trainable(
    target: str | list[str] | Mapping[str, Any] | Callable[..., Any], settings: dict[str, Any], folder: Path
) -> Trainable:
    """`target` is the search file's `trainable`, and `folder` is where its relative paths start."""
    if isinstance(target, Mapping):
        return _load_class(_class_named_in(target, folder), settings, folder)
    if isinstance(target, list):
        if len(target) > 1:
            return _load_templates(target, settings)
        target = target[0]
    if callable(target):
        if _is_extension(target):
            return _load_class(target, settings, folder)
        return FunctionTrainable(target, settings)
    if ":" in target or target.endswith(".py"):
        reference = FunctionReference.parse(target, folder, "trainable")
        if reference.is_subclass_in_source() and _is_extension(reference.load_here()):
            raise InputError(f"names a class; write `trainable: {{class: {target}}}`", "trainable")
        return FunctionTrainable(reference, settings)
    if built_in := BUILT_INS.get(target.lower()):
        return built_in.maker()(settings, folder)
    return _load_templates([target], settings)


def template_names() -> list[str]:
    """The built-in kernels, which are not among BUILT_INS."""
    return list(BUILT_IN_TEMPLATES)


def built_in_names() -> list[str]:
    return list(SUMMARIES)


def outline_of(name: str) -> Outline:
    from tunewright_trainables.kernels.family import Family

    return BUILT_INS[name].maker().outline() if name in BUILT_INS else Family.built_in(name).outline()


def _extensible() -> tuple[type, ...]:
    from tunewright_kernels import Template

    return Trainable, Template


def _is_extension(target: Any) -> bool:
    return isinstance(target, type) and issubclass(target, _extensible())


def _class_named_in(target: Mapping[str, Any], folder: Path) -> Any:
    if [str(key).lower() for key in target] != ["class"]:
        raise InputError("as a mapping, has the one key `class`; write {class: FILE.py:CLASS}", "trainable")
    (given,) = target.values()
    return FunctionReference.parse(given, folder, _CLASS_KEY, "class") if isinstance(given, str) else given


def _load_class(given: Any, settings: dict[str, Any], folder: Path) -> Trainable:
    """`given` is a class, or a reference to one."""
    reference = given if isinstance(given, FunctionReference) else None
    cls = require_subclass(reference.load_here() if reference else given, _extensible(), _CLASS_KEY)
    if not issubclass(cls, Trainable):
        from tunewright_trainables.kernels.family import Family
        from tunewright_trainables.kernels.template_kernel import load_kernels

        return load_kernels([Family(cls.__name__, cls, reference=reference)], settings)
    arguments = () if cls.__init__ is object.__init__ else (settings, folder)
    try:
        inspect.signature(cls).bind(*arguments)
    except TypeError:
        raise InputError(f"{cls.__name__}.__init__ must take (self, settings, folder)", _CLASS_KEY) from None
    with blaming_user_code(f"{cls.__name__}.__init__", _CLASS_KEY):
        trainable = cls(*arguments)
    if not hasattr(trainable, "settings"):
        trainable.settings = settings
    if reference:
        # On the instance, as the class's own `files` need not call its base's.
        vars(trainable)["files"] = functools.partial(list, sorted({*trainable.files(), *reference.files()}))
    return trainable


def _load_templates(names: list[str], settings: dict[str, Any]) -> Trainable:
    from tunewright_trainables.kernels.family import Family
    from tunewright_trainables.kernels.template_kernel import load_kernels

    for name in names:
        if name.lower() in BUILT_IN_TEMPLATES:
            continue
        if len(names) > 1:
            remedy = suggest(name, BUILT_IN_TEMPLATES)
            raise InputError(f"only built-in kernels can be listed, not `{name}`; {remedy}", "trainable")
        remedy = suggest(name, [*BUILT_INS, *BUILT_IN_TEMPLATES])
        raise InputError(
            f"`{name}` is no built-in, FILE.py:FUNCTION or MODULE:FUNCTION; {remedy}", "trainable"
        )
    return load_kernels([Family.built_in(name.lower()) for name in names], settings)
