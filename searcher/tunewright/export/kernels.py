"""Exports that only a kernel's run has."""

from collections.abc import Callable
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.export.results import Results
from tunewright.profiles.entries import selectors_of
from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.profiles import ProfileSet


def of_profiles(write: Callable[[ProfileSet, Path], None]) -> Callable[[Results, Path], None]:
    def write_results(results: Results, path: Path) -> None:
        selectors = selectors_of([(results.facts, results.trials)])
        if not selectors:
            raise InputError(
                "only a kernel's run has profiles; use yaml, json or csv", file=str(results.folder)
            )
        write(ProfileSet(selector.entry() for selector in selectors), path)

    return write_results


def merge_profiles(profiles: ProfileSet, path: Path) -> None:
    """Entries for other devices, operations and types in an existing file are kept."""
    try:
        if path.is_file() and path.stat().st_size:
            profiles = ProfileSet.load(path).merged(profiles)
        profiles.save(path)
    except ProfilesError as error:
        raise InputError(str(error)) from None
