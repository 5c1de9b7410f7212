"""Checks what users write: names in any letter case, and a section against a pydantic model."""

import re
import reprlib
from collections.abc import Collection, Iterable
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import WithJsonSchema

from tunewright.core.errors import InputError, suggest


def matches_ignoring_case(names: Iterable[str], given: object) -> list[str]:
    """Those of `names` that `given` can mean: itself if it is one, else those that differ only in case."""
    alike = [name for name in names if name.casefold() == str(given).casefold()]
    return [str(given)] if given in alike else alike


def find_ignoring_case(names: Iterable[str], given: object) -> str | None:
    """The one of `names` that `given` means, if any."""
    return next(reversed(matches_ignoring_case(names, given)), None)


def any_case_pattern(names: Iterable[str]) -> str:
    """A pattern for the names in any letter case. Those of a JSON Schema take no flags."""
    spelt = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", name) for name in names)
    return f"^({'|'.join(spelt)})$"


def any_case_schema(names: Iterable[str]) -> dict[str, Any]:
    """Editors offer the names of the `enum`, and the pattern lets their other spellings pass."""
    names = list(names)
    return {"anyOf": [{"enum": names}, {"type": "string", "pattern": any_case_pattern(names)}]}


def any_case(names: Iterable[str]) -> Any:
    """The same as a type, for a validator's `json_schema_input_type`."""
    return Annotated[str, WithJsonSchema(any_case_schema(names))]


def case_folded(data: dict[Any, Any], known: Collection[str], section: str = "") -> dict[Any, Any]:
    """`data`, with each key that is `known` in any letter case spelt as it is known."""
    given: dict[Any, Any] = {}
    for key in data:
        name = find_ignoring_case(known, key) or key
        if name in given:
            raise InputError(
                f"is given twice, also as `{given[name]}`; keep one", f"{section}.{key}".lstrip(".")
            )
        given[name] = key
    return {name: data[key] for name, key in given.items()}


class Section(pydantic.BaseModel):
    """A mapping with fixed keys in any letter case, where a misspelt key gets a suggestion."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys_and_stray_booleans(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = case_folded(data, cls.model_fields)
        for key, value in data.items():
            if key not in cls.model_fields:
                raise InputError(f"unknown key; {suggest(key, cls.model_fields)}", str(key))
            # pydantic would read `budget: true` as 1.
            if isinstance(value, bool) and cls.model_fields[key].annotation in _NUMBER_TYPES:
                raise InputError(f"should be a number, not {str(value).lower()}", key)
        return data


_NUMBER_TYPES = (int, float, int | None, float | None)
SectionT = TypeVar("SectionT", bound=pydantic.BaseModel)


def validate(model: type[SectionT], data: Any, key: str = "") -> SectionT:
    """`data` as a `model`, or an InputError whose key starts with `key`."""
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
    path = [key, *map(str, error["loc"])]
    cause = error.get("ctx", {}).get("error")
    given = reprlib.repr(error["input"])
    if isinstance(cause, InputError):
        path.append(cause.key or "")
        message = cause.message
    elif cause is not None:
        message = str(cause)
    elif error["type"] == "missing":
        message = "is required; add it"
    elif error["type"] in ("model_type", "dict_type"):
        message = f"should be a mapping of `key: value` pairs, not {given}"
    else:
        message = f"{error['msg'].removeprefix('Input ')}, not {given}"
    raise InputError(message, ".".join(filter(None, path)) or None)
