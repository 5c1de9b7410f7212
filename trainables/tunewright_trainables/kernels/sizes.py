"""A kernel's sizes, from its settings and from one entry of `shapes`."""

from collections.abc import Mapping, Sequence
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.validation import find_ignoring_case


def complete_sizes(
    names: Sequence[str], fixed: Mapping[str, Any], key: str, shape: Mapping[str, Any] | None
) -> dict[str, int]:
    """`fixed` stands under `key` in the search file; `shape` overrides it."""
    sizes = _checked(names, fixed, key) | _checked(names, shape or {}, "shapes")
    for name in names:
        if name not in sizes:
            raise InputError("is required; add it", f"{key if shape is None else 'shapes'}.{name}")
    return {name: sizes[name] for name in names}


def _checked(names: Sequence[str], given: Mapping[str, Any], key: str) -> dict[str, int]:
    sizes = {}
    for name, size in given.items():
        if not (known := find_ignoring_case(names, name)):
            raise InputError(f"unknown size; {suggest(name, names)}", f"{key}.{name}")
        if not is_number(size) or size < 1 or size != int(size):
            raise InputError(f"should be a whole number from 1, not {size!r}", f"{key}.{name}")
        sizes[known] = int(size)
    return sizes
