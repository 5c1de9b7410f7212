"""Names that may be typed in any letter case."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import WithJsonSchema


def spelt_as_in(names: Iterable[str], given: object) -> str | None:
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
