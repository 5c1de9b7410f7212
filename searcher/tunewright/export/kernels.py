"""Exports that only a kernel's run has."""

from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.export.results import Results
from tunewright.profiles.entries import profile_set
from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.profiles import ProfileSet


def write_profiles(results: Results, path: Path) -> None:
    """Entries for other devices, operations and types in an existing file are kept."""
    if results.winners[0].problem is None:
        raise InputError("only a kernel's run has profiles; use yaml, json or csv", file=str(results.folder))
    profiles = profile_set(results.facts, results.trials, results.winners)
    try:
        if path.is_file() and path.stat().st_size:
            profiles = ProfileSet.load(path).merged(profiles)
        profiles.save(path)
    except ProfilesError as error:
        raise InputError(str(error)) from None
