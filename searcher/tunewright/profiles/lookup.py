"""Answers `select`: which profile a file picks for a shape."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright_kernels.discovery import list_devices
from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.profiles import Entry, ProfileSet


def choose(
    path: Path, operation: str, dtype: str, sizes: Mapping[str, int], device: str | None
) -> dict[str, Any]:
    try:
        entries = ProfileSet.load(path).entries
    except ProfilesError as error:
        raise InputError(str(error)) from None
    try:
        entry = _find_entry(entries, operation.lower(), dtype.lower(), device)
        index = entry.rank(_named_as(entry, sizes))[0]
    except InputError as error:
        raise InputError(error.message, file=str(path)) from None
    return {"index": index, "params": entry.profiles[index], "device": entry.device_kind}


def _find_entry(entries: list[Entry], operation: str, dtype: str, device: str | None) -> Entry:
    for field, wanted in (("operation", operation), ("dtype", dtype)):
        present = sorted({getattr(entry, field) for entry in entries})
        entries = [entry for entry in entries if getattr(entry, field).lower() == wanted]
        if not entries:
            raise InputError(
                f"has no entry for the {field} `{wanted}`; it has {', '.join(present) or 'none'}"
            )
    kinds = ", ".join(entry.device_kind for entry in entries)
    if device:
        entries = [entry for entry in entries if device.lower() in entry.device_kind.lower()]
    elif len(entries) > 1:
        here = {info.kind for info in list_devices()}
        entries = [entry for entry in entries if entry.device_kind in here]
    if len(entries) != 1:
        raise InputError(f"has entries for {kinds}; name one of them with --device")
    return entries[0]


def _named_as(entry: Entry, sizes: Mapping[str, int]) -> dict[str, int]:
    spellings = {name.lower(): name for name in entry.size_names} | {name: name for name in entry.size_names}
    named = {}
    for name, size in sizes.items():
        if not (known := spellings.get(name) or spellings.get(name.lower())):
            raise InputError(f"{entry.operation} has no size `{name}`; {suggest(name, entry.size_names)}")
        named[known] = size
    if missing := [name for name in entry.size_names if name not in named]:
        raise InputError(
            f"{entry.operation} needs more sizes; add {' '.join(f'{name}=...' for name in missing)}"
        )
    return named
