"""Writes profiles in the layout of ISAAC's databases."""

import json
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError
from tunewright.export.results import write_text
from tunewright.profiles.isaac import ABSENT, TEMPLATES, VERSION, Legend, entries_of, read_database
from tunewright.profiles.isaac_trees import distil, in_stored_order
from tunewright_kernels.profiles import Entry, ProfileSet


def write_isaac(profiles: ProfileSet, path: Path) -> None:
    """Entries for other templates and types in an existing file are kept."""
    _check_fits(profiles)
    try:
        database = _existing(path)
        for entry in profiles.entries:
            database.setdefault(entry.operation, {})[entry.dtype] = _stored(entry)
        write_text(path, json.dumps(database, separators=(",", ":")) + "\n")
    except OSError as error:
        raise InputError(f"cannot write it ({error.strerror}); choose another path", file=str(path)) from None


def _check_fits(profiles: ProfileSet) -> None:
    if len(kinds := sorted({entry.device_kind for entry in profiles.entries})) > 1:
        raise InputError(
            f"an ISAAC database holds one kind of device, not {', '.join(kinds)}; use --format profiles"
        )
    for entry in profiles.entries:
        if entry.operation in ("version", "format"):
            raise InputError(f"an ISAAC database cannot hold a kernel named `{entry.operation}`; rename it")
        template = TEMPLATES.get(entry.operation)
        if template and len(entry.size_names) != len(template.size_names):
            raise InputError(
                f"ISAAC's {entry.operation} has the sizes {', '.join(template.size_names)}, "
                f"not {', '.join(entry.size_names)}; rename the kernel or use --format profiles"
            )


def _existing(path: Path) -> dict[str, Any]:
    if not path.is_file() or not path.stat().st_size:
        return {"version": VERSION}
    if (database := read_database(path)) is None:
        raise InputError(
            "is truncated, unreadable or not an ISAAC database; remove it or choose another path",
            file=str(path),
        )
    entries_of(database, path)  # refuses to merge into a damaged file
    return database


def _stored(entry: Entry) -> dict[str, Any]:
    legend = _legend(entry)
    stored: dict[str, Any] = {
        "profiles": [_encode(profile, legend) for profile in entry.profiles],
        "tunewright": legend.model_dump(mode="json"),
    }
    if len(entry.profiles) > 1:
        tree = (
            distil(entry.forest, len(entry.size_names))
            if entry.forest
            else in_stored_order(len(entry.profiles))
        )
        tree.feature = [
            at if at < 0 else float(legend.size_names.index(entry.size_names[int(at)])) for at in tree.feature
        ]
        stored["predictor"] = [tree.model_dump()]
    return stored


def _is_vendor(profile: dict[str, Any]) -> bool:
    return profile.keys() == {"vendor"} and isinstance(profile["vendor"], str)


def _legend(entry: Entry) -> Legend:
    ours = [profile for profile in entry.profiles if not _is_vendor(profile)]
    names = list(dict.fromkeys(name for profile in ours for name in profile))
    codes = {
        name: list({repr(profile[name]): profile[name] for profile in ours if name in profile}.values())
        for name in names
        if any(type(profile.get(name)) is not int for profile in ours)
    }
    parameters: list[str | None] = [*names]
    if template := TEMPLATES.get(entry.operation):
        # Padding is written as 1, so a reader that applies ISAAC's workspace rule finds no workspace.
        if template.split_position is not None:
            parameters.insert(template.split_position, None)
        parameters += [None] * (template.profile_length - len(parameters))
    return Legend(
        device_kind=entry.device_kind,
        size_names=_feature_order(entry),
        parameters=parameters,
        codes=codes,
        constraints=entry.constraints,
        constants=entry.constants,
    )


def _feature_order(entry: Entry) -> tuple[str, ...]:
    """ISAAC's order of the sizes, where ours have its names."""
    template = TEMPLATES.get(entry.operation)
    if template and set(template.size_names) == set(entry.size_names):
        return template.size_names
    return entry.size_names


def _encode(profile: dict[str, Any], legend: Legend) -> list[int] | str:
    def number(name: str) -> int:
        if name not in legend.codes:
            return profile[name]
        # By repr, because True == 1.
        return list(map(repr, legend.codes[name])).index(repr(profile[name])) if name in profile else ABSENT

    if _is_vendor(profile):
        return profile["vendor"]
    return [1 if name is None else number(name) for name in legend.parameters]
