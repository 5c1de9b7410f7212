"""Changes to a search file's keys, given on the command line or in Python."""

from collections.abc import Mapping
from typing import Any

from tunewright.config.own_keys import in_own_case
from tunewright.core.errors import InputError
from tunewright.core.plain_yaml import parse_document, plain


def parse_assignment(text: str) -> tuple[str, Any]:
    """`search.seed=2`, as given to --set."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"`{text}` is not KEY=VALUE; write it as in search.seed=2", "--set")
    try:
        return key.strip(), parse_document(value, typed=True)
    except InputError as error:
        raise InputError(error.message, f"--set {key}") from None


def with_overrides(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, with the search file's own keys in lower case."""
    _, result = in_own_case(plain(document))
    for key, given in overrides.items():
        (*sections, last), value = in_own_case(plain(given, key), key.split("."))
        target = result
        for section in sections:
            if target.get(section) is None:
                target[section] = {}
            target = target[section]
            if not isinstance(target, dict):
                raise InputError(f"`{section}` has no keys; set it as a whole", f"--set {key}")
        target[last] = value
    # The limits hold for the whole, too.
    return plain(result)
