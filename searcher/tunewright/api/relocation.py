"""Finds a run's sources and data again after their folder was moved."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def project_folder(facts: Mapping[str, Any], run_folder: Path) -> Path:
    """Where the search's relative paths start now. Whether the files there are the same is checked later."""
    old, run_folder = Path(facts["folder"]), run_folder.resolve()
    names = [Path(path).relative_to(old) for path in facts["hashes"] if Path(path).is_relative_to(old)]
    candidates = [old, *run_folder.parents, Path.cwd()]
    if "run_folder" in facts:
        # A project that was copied with its runs is the one that its user now edits.
        candidates.insert(0 if names else 1, moved(old, Path(facts["run_folder"]), run_folder))
    whole = (each for each in candidates if each.is_dir() and all((each / name).is_file() for name in names))
    return next(whole, old)


def hashes_in(project: Path, facts: Mapping[str, Any]) -> dict[str, str]:
    """The run's hashes, each under the path that its file has now."""

    def now(path: str) -> str:
        new = moved(path, Path(facts["folder"]), project)
        return str(new) if new.is_file() else path

    return {now(path): digest for path, digest in facts["hashes"].items()}


def moved(path: str | Path, old: Path, new: Path) -> Path:
    """Where `path` is if it went along from `old` to `new`."""
    return Path(os.path.normpath(new / os.path.relpath(path, old)))
