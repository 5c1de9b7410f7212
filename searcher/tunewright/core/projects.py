"""Finds the packages of a user's project: those under its `src`, and those that are installed editable."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# Lies at the top of a job's copy of its sender's files, and lists the packages among them.
JOB_MARK = ".tunewright-packages.json"
SOURCES = "src"
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")


def job_root(folder: Path) -> Path | None:
    """Where the sender's absolute paths start, if `folder` came with a job."""
    return next((each for each in (folder, *folder.parents) if os.path.isfile(each / JOB_MARK)), None)  # noqa: PTH113


def carried_packages(folder: Path) -> dict[str, Path]:
    """Those that came with the same job as `folder`, by name."""
    if not (root := job_root(folder)):
        return {}
    return {Path(path).stem: Path(f"{root}{path}") for path in json.loads((root / JOB_MARK).read_bytes())}


def source_folders(folder: Path) -> list[Path]:
    """The `src` in that folder, that of the project around it, and the one that has it as a package."""
    upwards = (folder, *folder.parents)
    marked = (each for each in upwards if any(os.path.exists(each / mark) for mark in _PROJECT_MARKS))  # noqa: PTH110
    candidates = (folder / SOURCES, next(marked, folder) / SOURCES, import_root(folder))
    return [each for each in dict.fromkeys(candidates) if each.name == SOURCES and each.is_dir()]


def import_root(folder: Path) -> Path:
    """The nearest folder, from this one upwards, that is no package."""
    return next((each for each in (folder, *folder.parents) if not (each / "__init__.py").is_file()), folder)


def module_in(roots: Iterable[Path], name: str) -> Path | None:
    """The folder or file of a top-level module."""
    places = (place for root in roots for place in (root / name, root / f"{name}.py"))
    return next((each for each in places if each.is_file() or any(each.glob("**/*.py"))), None)


def files_of(package: Path) -> Iterator[Path]:
    """Its modules and data, without what tools and searches have left there."""
    if package.is_file():
        yield package
    for parent, folders, names in os.walk(package):
        is_generated = not {"ledger.sqlite", "pyvenv.cfg"}.isdisjoint(names)
        folders[:] = [] if is_generated else [each for each in folders if not _is_left_by_a_tool(each)]
        paths = (Path(parent, name) for name in names if not (is_generated or _is_left_by_a_tool(name)))
        yield from filter(Path.is_file, paths)


def _is_left_by_a_tool(name: str) -> bool:
    return name.startswith(".") or name.endswith(("__pycache__", ".egg-info", "~"))
