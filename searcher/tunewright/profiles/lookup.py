"""Answers `select`: which profile a file picks for a shape."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.trial import describe
from tunewright.core.validation import find_ignoring_case, matches_ignoring_case
from tunewright.formats.isaac import WORKSPACE_LIMIT, IsaacEntry, entries_of, read_database, workspace
from tunewright_kernels.backends.discovery import list_devices
from tunewright_kernels.errors import ProfilesError, UnsupportedError
from tunewright_kernels.expressions import satisfies
from tunewright_kernels.profiles import Entry, ProfileSet, best_first

CANDIDATES_SHOWN = 5

AnyEntry = Entry | IsaacEntry


def choose(
    path: Path, operation: str, dtype: str | None, sizes: Mapping[str, int], device: str | None
) -> dict[str, Any]:
    """The choice, and the top candidates down to the chosen one at least."""
    entries = _read_entries(path)
    try:
        entry = _find_entry(entries, operation, dtype, device)
        candidates = _candidates(entry, _named_as(entry, sizes))
    except InputError as error:
        raise InputError(error.message, file=str(path)) from None
    place = next((at for at, each in enumerate(candidates) if not each["passed_over"]), None)
    if place is None:
        raise InputError(
            f"no profile of {entry.operation} can run {describe(dict(sizes))} (profile "
            f"{candidates[0]['index']} {candidates[0]['passed_over']}); tune this shape too",
            file=str(path),
        )
    return {
        "index": candidates[place]["index"],
        "params": candidates[place]["params"],
        "device": entry.device_kind,
        "dtype": entry.dtype,
        "candidates": candidates[: max(CANDIDATES_SHOWN, place + 1)],
    }


def _read_entries(path: Path) -> Sequence[AnyEntry]:
    try:
        return ProfileSet.load(path).entries
    except ProfilesError as error:
        if (database := read_database(path)) is None:
            raise InputError(str(error)) from None
    return entries_of(database, path)


def _candidates(entry: AnyEntry, sizes: Mapping[str, int]) -> list[dict[str, Any]]:
    scores = entry.scores(sizes)
    return [
        {
            "index": index,
            "params": entry.profiles[index],
            "predicted_fraction": scores[index],
            "passed_over": _objection(entry, index, sizes),
        }
        for index in best_first(scores)
    ]


def _objection(entry: AnyEntry, index: int, sizes: Mapping[str, int]) -> str | None:
    profile = entry.profiles[index]
    if isinstance(profile, dict):
        values = {**entry.constants, **sizes, **profile}
        return next((f"breaks `{text}`" for text in entry.constraints if not satisfies([text], values)), None)
    if (elements := workspace(entry.operation, profile, sizes)) > WORKSPACE_LIMIT:
        return f"needs a workspace of {elements:,} elements, over ISAAC's limit of {WORKSPACE_LIMIT:,}"
    return None


def _matching(entries: Sequence[AnyEntry], field: str, wanted: str) -> list[AnyEntry]:
    present = sorted({getattr(entry, field) for entry in entries})
    if known := matches_ignoring_case(present, wanted):
        return [entry for entry in entries if getattr(entry, field) in known]
    raise InputError(f"has no entry for the {field} `{wanted}`; it has {', '.join(present) or 'none'}")


def _find_entry(
    entries: Sequence[AnyEntry], operation: str, dtype: str | None, device: str | None
) -> AnyEntry:
    entries = _matching(entries, "operation", operation)
    if dtype or len({entry.dtype for entry in entries}) > 1:
        entries = _matching(entries, "dtype", dtype or "float32")
    kinds = ", ".join(entry.device_kind for entry in entries)
    if device:
        entries = [entry for entry in entries if device.lower() in entry.device_kind.lower()]
    elif len(entries) > 1:
        here = {info.kind for info in list_devices()}
        entries = [entry for entry in entries if entry.device_kind in here]
    if len(entries) != 1:
        raise InputError(f"has entries for {kinds}; name one of them with --device")
    return entries[0]


def _named_as(entry: AnyEntry, sizes: Mapping[str, int]) -> dict[str, int]:
    named = {}
    for name, size in sizes.items():
        if not (known := find_ignoring_case(entry.size_names, name)):
            raise InputError(f"{entry.operation} has no size `{name}`; {suggest(name, entry.size_names)}")
        named[known] = size
    formulas = entry.kernel.derived_sizes if isinstance(entry, Entry) and entry.kernel else {}
    if missing := [name for name in entry.size_names if name not in {*named, *formulas}]:
        raise InputError(
            f"{entry.operation} needs more sizes; add {' '.join(f'{name}=...' for name in missing)}"
        )
    if isinstance(entry, Entry) and formulas:
        from tunewright_kernels.library.choices import with_derived_sizes

        try:
            return with_derived_sizes(entry, named)
        except UnsupportedError as error:
            raise InputError(str(error)) from None
    return named
