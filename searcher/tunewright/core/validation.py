"""Checks a section of a search file against a pydantic model, with one readable error."""

import reprlib
from typing import Any, TypeVar

import pydantic

from tunewright.core.errors import InputError, suggest


class Section(pydantic.BaseModel):
    """A mapping with fixed keys, where a misspelt key gets a suggestion."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys_and_stray_booleans(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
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
