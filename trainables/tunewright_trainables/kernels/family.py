"""What makes a kernel's template, built-in or a user's, and the settings that this gives a search file."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import GenericAlias
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import Field, create_model, field_validator

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import KernelTrainable, Outline
from tunewright.core.user_code import FunctionReference, blaming_user_code
from tunewright.core.validation import Section, any_case, find_ignoring_case
from tunewright_kernels.backends import BACKENDS
from tunewright_kernels.built_ins import BUILT_IN_TEMPLATES
from tunewright_kernels.templates import Template
from tunewright_trainables.kernels.measured import CACHE_MEANING, Cache

_KEY = "trainable.class"


class TemplateSettings(Section):
    dtype: str | None = Field(None, description="The type of the elements. `profile` takes a list too.")
    vendor: bool = Field(True, description="`false` keeps vendor libraries out of a profile.")
    device: str | None = Field(None, description="An id from `tunewright devices`, or part of a name.")
    cache: Cache | None = Field(None, description=CACHE_MEANING)

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_case(cls, value: Any, info: Any) -> Any:
        choices = [each for each in _choices(cls).get(info.field_name, ()) if isinstance(each, str)]
        return find_ignoring_case(choices, value) or value

    def options(self) -> dict[str, Any]:
        """Those that are the template's own."""
        return {name: value for name, value in self if name not in TemplateSettings.model_fields}


@dataclass(frozen=True)
class Family:
    """The templates that one class or function makes. Its keyword arguments are settings."""

    name: str
    maker: Callable[..., Template]
    # The settings that the name decides.
    fixed: Mapping[str, Any] = field(default_factory=dict)
    # Where a worker finds a user's class.
    reference: FunctionReference | None = None
    is_built_in: bool = False

    @classmethod
    def built_in(cls, name: str) -> Self:
        entry = BUILT_IN_TEMPLATES[name]
        return cls(name, entry.maker(), entry.fixed, is_built_in=True)

    @property
    def settings_model(self) -> type[TemplateSettings]:
        """All its settings but the sizes."""
        with blaming_user_code(f"reading the arguments of {self.name}", _KEY):
            return _settings_model(self.maker)

    @property
    def listable(self) -> list[str]:
        """The settings of which `profile` takes several values."""
        return ["dtype", *_choices(self.settings_model)]

    def setting_names(self) -> set[str]:
        return {*self.settings_model.model_fields, *self.make({}).size_names}

    def make(self, options: Mapping[str, Any]) -> Template:
        with blaming_user_code(f"{self.name}.__init__", "settings"):
            template = self.maker(**{**options, **self.fixed})
        if not self.is_built_in:
            _check_attributes(template)
        return template

    def outline(self) -> Outline:
        """Its settings as a file gives them: with the sizes, and with lists where those are allowed."""
        template, model = self.make({}), self.settings_model
        fields: dict[str, Any] = {
            size: (int | None, Field(None, ge=1, description="A size. Required unless `shapes` gives it."))
            for size in template.size_names
        }
        fixed = {key: (value,) for key, value in self.fixed.items()}
        for key, values in ({"dtype": template.dtypes} | _choices(model) | fixed).items():
            fields[key] = (any_case(values) | GenericAlias(list, any_case(values)), values[0])
        return Outline(
            create_model(self.name, __base__=model, **fields),
            KernelTrainable.objective,
            space_note="The space depends on the device, the type and the sizes.",
        )


@functools.cache
def _settings_model(maker: Callable[..., Template]) -> type[TemplateSettings]:
    fields: dict[str, Any] = {
        name: (
            Any if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for name, each in inspect.signature(maker, eval_str=True).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    if taken := sorted(fields.keys() & TemplateSettings.model_fields.keys()):
        raise InputError(f"`{taken[0]}` is a setting of every kernel; rename that argument of __init__", _KEY)
    return create_model("Settings", __base__=TemplateSettings, **fields)


def _choices(model: type[Section]) -> dict[str, tuple[Any, ...]]:
    annotations = {name: each.annotation for name, each in model.model_fields.items()}
    return {name: get_args(each) for name, each in annotations.items() if get_origin(each) is Literal}


def _check_attributes(template: Template) -> None:
    cls = type(template).__name__
    if not isinstance(getattr(template, "name", None), str):
        raise InputError(f'{cls} needs a `name` to file its profiles under, such as "{cls.lower()}"', _KEY)
    # Its profiles would be taken for the built-in's.
    if template.name.lower() in BUILT_IN_TEMPLATES:
        raise InputError(f"{cls} has the name of the built-in `{template.name}`; choose another", _KEY)
    if template.backend not in (None, *BACKENDS):
        raise InputError(
            f"{cls} has the unknown backend `{template.backend}`; {suggest(template.backend, BACKENDS)}", _KEY
        )
    for attribute, example in ("size_names", "n"), ("dtypes", "float32"):
        names = getattr(template, attribute, None)
        if not (isinstance(names, tuple | list) and names and all(isinstance(name, str) for name in names)):
            raise InputError(f'{cls} needs `{attribute}`, a tuple of names such as ("{example}",)', _KEY)
