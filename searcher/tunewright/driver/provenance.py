"""What a run's results depend on, and whether that still holds when it is resumed."""

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.core.trial import canonical
from tunewright.executors.package import hash_files
from tunewright.formats.yaml import dump_document, parse_document, read_document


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


_PACKAGES = (
    "tunewright",
    "ray",
    "numpy",
    "deap",
    "scikit-learn",
    "pyopencl",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "tensorflow",
    "keras",
)
_FIXED_KEYS = ("trainable", "settings", "files", "space", "constraints", "objective", "require")
_SHOWN_CHANGES = 10


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def file_facts(definition: Search, source: Path) -> dict[str, str]:
    """The search file as written, which differs from the stored search by the overrides."""
    if not source.is_file():  # a pipe, which can be read only once
        return {}
    return {
        "file": str(definition.folder / source.name),
        "file_search": dump_document(read_document(source)),
    }


def shape_tables(definition: Search) -> dict[str, str]:
    """Hashes by the name that the search uses. Only the driver reads these files."""
    shapes = definition.document.get("shapes")
    names = [name for name in (shapes if isinstance(shapes, list) else [shapes]) if isinstance(name, str)]
    paths = {name: definition.folder / name for name in names}
    return {name: hash_files([path])[str(path)] for name, path in paths.items() if path.is_file()}


class Changes:
    """What differs between a run's facts and the present. Old and new results must mean the same."""

    def __init__(self, facts: Mapping[str, Any], project: Path) -> None:
        self._facts, self._project = facts, project
        self._stored = parse_document(facts["search"])
        self.file = self._moved(facts["file"]) if "file" in facts else None
        self._edited: list[str] = []
        # A search file that is gone or unreadable stops nothing, since the run has its own copy.
        with suppress(InputError):
            if self.file and isinstance(now := read_document(self.file), dict):
                then = parse_document(facts["file_search"])
                self._edited = sorted(_differing(then, now) & _differing(self._stored, now))

    def refuse_files(self) -> None:
        """For when the search no longer loads, and so cannot list its files."""
        present = map(Path, hashes_in(self._project, self._facts))
        _refuse(self._files(hash_files(filter(Path.is_file, present))))

    def refuse(self, definition: Search, hashes: Mapping[str, str]) -> None:
        overridden, tables = _differing(self._stored, definition.document), shape_tables(definition)
        _refuse(
            [f"`{key}`" for key in _FIXED_KEYS if key in overridden]
            + [f"`{key}` in {self.file}" for key in _FIXED_KEYS if key in self._edited]
            + self._files(hashes)
            + [
                name
                for name, then in self._facts.get("shape_tables", {}).items()
                if tables.get(name, then) != then
            ]
        )

    def ignored_edits(self) -> str | None:
        if not self._edited:
            return None
        keys = ", ".join(f"`{key}`" for key in self._edited)
        return f"{keys} in {self.file} changed, but the run goes on as it was stored; change it with --set."

    def _files(self, now: Mapping[str, str]) -> list[str]:
        then = {}
        for path, digest in self._facts["hashes"].items():
            # A file named by its absolute path, or a built-in's source, stays where it was.
            new = str(self._moved(path))
            then[path if path in now and new not in now else new] = digest
        return [
            path + ("" if path in then and path in now else " (new)" if path in now else " (gone)")
            for path in sorted({*then, *now})
            if then.get(path) != now.get(path)
        ]

    def _moved(self, path: str) -> Path:
        return moved(path, Path(self._facts["folder"]), self._project)


def _differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> set[str]:
    return {
        str(key)
        for key in {*one, *other}
        if canonical(one.get(key) or None) != canonical(other.get(key) or None)
    }


def _refuse(changed: list[str]) -> None:
    if changed:
        more = f" and {len(changed) - _SHOWN_CHANGES} more" if len(changed) > _SHOWN_CHANGES else ""
        raise InputError(
            f"{', '.join(changed[:_SHOWN_CHANGES])}{more} changed since the run began; "
            "undo that, or start a new run with this one under `search.prior`"
        )
