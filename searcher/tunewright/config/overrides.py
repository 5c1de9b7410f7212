"""Changes to a search file's keys, given on the command line or in Python."""

import copy
from collections.abc import Mapping
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.plain_yaml import parse_document, plain


def parse_assignment(text: str) -> tuple[str, Any]:
    """`search.seed=2`, as given to --set."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"`{text}` is not KEY=VALUE; write it as in search.seed=2", "--set")
    try:
        return key.strip(), parse_document(value)
    except InputError as error:
        raise InputError(error.message, f"--set {key}") from None


def with_overrides(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    result = copy.deepcopy(dict(document))
    for key, value in overrides.items():
        *sections, last = key.split(".")
        target = result
        for section in sections:
            if target.get(section) is None:
                target[section] = {}
            target = target[section]
            if not isinstance(target, dict):
                raise InputError(f"`{section}` has no keys; set it as a whole", f"--set {key}")
        target[last] = plain(value, key)
    return result
