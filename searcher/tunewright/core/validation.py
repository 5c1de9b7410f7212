"""Checks a section of a search file against a pydantic model, with one readable error."""

import re
import reprlib
from collections.abc import Container, Iterable
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import WithJsonSchema

from tunewright.core.errors import InputError, suggest


def find_ignoring_case(names: Iterable[str], given: object) -> str | None:
    """The one of `names` that `given` means. Of two that differ only in case, it is the exact one."""
    alike = [name for name in names if name.lower() == str(given).lower()]
    return str(given) if given in alike else alike[-1] if alike else None


def any_case_pattern(names: Iterable[str]) -> str:
    """For a JSON Schema, whose patterns take no flags."""
    spelt = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", name) for name in names)
    return f"^({'|'.join(spelt)})$"


def any_case_schema(names: Iterable[str]) -> dict[str, Any]:
    """Editors offer the names of the `enum`, and the pattern lets their other spellings pass."""
    names = list(names)
    return {"anyOf": [{"enum": names}, {"type": "string", "pattern": any_case_pattern(names)}]}


def any_case(names: Iterable[str]) -> Any:
    """The same as a type, for a validator's `json_schema_input_type`."""
    return Annotated[str, WithJsonSchema(any_case_schema(names))]


def case_folded(data: dict[Any, Any], known: Container[str], section: str = "") -> dict[Any, Any]:
    """`data`, with the keys that are `known` but for their letter case in lower case."""
    given: dict[Any, Any] = {}
    for key in data:
        name = str(key).lower() if str(key).lower() in known else key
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
