"""The search file's own keys may be typed in any letter case. The user's names stay as written."""

from collections.abc import Sequence
from typing import Any

from tunewright.config.search_file import SearchFile
from tunewright.core.options import EarlyStopping, Resources, SearchOptions, TrialOptions
from tunewright.core.parameters import ENTRY_KEYS
from tunewright.core.validation import respelt

# Stands for any name that the user chose.
_NAME = "*"
_OWN_KEYS: dict[str, Any] = {
    **dict.fromkeys(SearchFile.model_fields),
    "space": {_NAME: dict.fromkeys(ENTRY_KEYS)},
    "objective": dict.fromkeys(("minimize", "maximize")),
    "search": dict.fromkeys(SearchOptions.model_fields)
    | {"early_stopping": dict.fromkeys(EarlyStopping.model_fields)},
    "resources": dict.fromkeys(Resources.model_fields),
    "trial": dict.fromkeys(TrialOptions.model_fields),
}


def in_own_case(value: Any, path: Sequence[str] = ()) -> tuple[list[str], Any]:
    """The path to a part of a search file, and that part, with the file's own keys in lower case."""
    own, spelt = _OWN_KEYS, []
    for key in path:
        spelt.append(key.lower() if key.lower() in own else key)
        own = _inside(own, spelt[-1])
    return spelt, _respelt_within(value, own, spelt)


def _inside(own: dict[str, Any], key: str) -> dict[str, Any]:
    return own.get(key) or own.get(_NAME) or {}


def _respelt_within(value: Any, own: dict[str, Any], path: list[str]) -> Any:
    if not (own and isinstance(value, dict)):
        return value
    return {
        key: _respelt_within(part, _inside(own, key), [*path, str(key)])
        for key, part in respelt(value, own, ".".join(path)).items()
    }
