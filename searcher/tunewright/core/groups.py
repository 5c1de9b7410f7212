"""Groups of parameters under `space`. A member is the parameter with the dotted name, as `optimizer.rate`."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.parameters import ENTRY_KEYS, ENTRY_KINDS, is_number

# What other tuners call a range or a list of choices. Alone in a mapping, these name no parameter.
FOREIGN_RANGES = ("range", "bounds", "float", "integer", "linear", "loguniform", "randint", "logint")
FOREIGN_CHOICES = ("values", "options", "categorical", "grid", "grid_search")
# One wrong letter in three.
_MISSPELLING = 0.66


def is_group(spec: Any) -> bool:
    """Whether it holds parameters. One that reads as an entry with a misspelt key does not."""
    if not isinstance(spec, Mapping):
        return False
    members = {str(key).lower(): value for key, value in spec.items() if not _is_condition(key, value)}
    if any(not isinstance(members.get(kind, {}), Mapping) for kind in ENTRY_KINDS):
        return False
    if any(isinstance(value, Mapping) for value in members.values()):
        return True
    lists = {key: value for key, value in members.items() if isinstance(value, list | tuple | range)}
    if not lists or any(key in ENTRY_KEYS for key in members.keys() - lists.keys()):
        return False
    return len(lists) > 1 or not _resembles_a_kind(*lists.popitem())


def _is_condition(key: Any, value: Any) -> bool:
    return str(key).lower() == "when" and not isinstance(value, Mapping | list)


def _resembles_a_kind(key: str, values: Any) -> bool:
    has_ends = len(values) == 2 and all(map(is_number, values))
    kinds, foreign = (ENTRY_KINDS, FOREIGN_RANGES) if has_ends else (["choices"], ())
    is_alike = difflib.get_close_matches(key, kinds, cutoff=_MISSPELLING)
    return bool(is_alike) or key in FOREIGN_CHOICES or key.replace("_", "") in foreign


def ungrouped(space: Mapping[Any, Any]) -> dict[Any, Any]:
    """An entry for each parameter. A group's `when` holds for all its members."""
    entries: dict[Any, Any] = {}
    for outer, group in space.items():
        for name, spec in _members(outer, group):
            if name in entries:
                raise InputError("is given twice, in its group and by its dotted name; keep one", name)
            entries[name] = spec
    return entries


def _members(name: Any, spec: Any) -> Iterator[tuple[Any, Any]]:
    if not is_group(spec):
        yield name, spec
        return
    conditions = [value for key, value in spec.items() if _is_condition(key, value)]
    for key, value in spec.items():
        if not _is_condition(key, value):
            for inner, entry in _members(f"{name}.{key}", value):
                yield inner, _only_when(conditions[0], entry) if conditions else entry


def _only_when(condition: Any, entry: Any) -> Any:
    entry = {"choices": entry} if isinstance(entry, list) else entry
    if not isinstance(entry, Mapping):
        return entry
    if isinstance(condition, str) and "when" in entry:
        own = entry["when"]
        condition = f"({condition}) and ({own})" if isinstance(own, str) else own
    return {**entry, "when": condition}


def by_dotted_names(values: Mapping[Any, Any], parameters: Collection[str]) -> dict[str, Any]:
    """A configuration that may be written in groups, with a key for each parameter."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if name not in parameters and isinstance(value, Mapping) and value:
            flat |= by_dotted_names({f"{name}.{key}": inner for key, inner in value.items()}, parameters)
        else:
            flat[name] = value
    return flat
