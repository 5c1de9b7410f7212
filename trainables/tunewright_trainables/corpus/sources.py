"""Finds OpenCL files in folders, and inlines their headers."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright_trainables.kernels.includes import Source, first_in_folders

MAX_CHARACTERS = 500_000_000
SUFFIXES = (".cl", ".ocl", ".opencl")
_UNRESOLVED_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include.*$", re.MULTILINE)


@dataclass(frozen=True)
class SourceFile:
    """A file with its headers inlined, or else the `fault` that kept it from being read."""

    name: str
    text: str = ""
    missing_headers: tuple[str, ...] = ()
    cycles: tuple[str, ...] = ()
    fault: str = ""


def read_sources(paths: Sequence[Path]) -> list[SourceFile]:
    """The OpenCL files among `paths` and under them, named relative to their common folder."""
    paths = [path.resolve() for path in paths]
    for path in paths:
        if not path.exists():
            raise InputError("does not exist; give a folder of OpenCL source", file=str(path))
    files = sorted({file for path in paths for file in _files_under(path)})
    sources = [file for file in files if file.suffix.lower() in SUFFIXES or file in paths]
    if not sources:
        raise InputError(
            f"holds no {' or '.join(SUFFIXES)} file; give a folder of OpenCL source",
            file=", ".join(map(str, paths)),
        )
    by_name = defaultdict(list)
    for file in files:
        by_name[file.name].append(file)
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    read, characters = [], 0
    for path in sources:
        read.append(_read(path, str(path.relative_to(root)), by_name))
        if (characters := characters + len(read[-1].text)) > MAX_CHARACTERS:
            message = (
                f"holds over {MAX_CHARACTERS:,} characters of source with its headers; give a part of it"
            )
            raise InputError(message, file=root)
    return read


def _files_under(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]


def _read(path: Path, name: str, by_name: dict[str, list[Path]]) -> SourceFile:
    try:
        source = Source(path.resolve(), (), partial(_nearest_header, by_name))
    except InputError as error:
        return SourceFile(name, fault=error.message)
    text = _UNRESOLVED_INCLUDE.sub("", source.text)
    cycles = {" -> ".join(file.name for file in cycle) for cycle in source.cycles}
    return SourceFile(name, text, tuple(sorted(source.missing)), tuple(sorted(cycles)))


def _nearest_header(by_name: dict[str, list[Path]], name: str, folders: Sequence[Path]) -> Path | None:
    """No include path is known, so a header is the nearest file whose path ends as it is named."""
    wanted = Path(name.replace("\\", "/"))
    if header := first_in_folders(str(wanted), folders):
        return header

    def steps(path: Path) -> int:
        return len(Path(os.path.relpath(path, folders[0])).parts)

    ending = tuple(part for part in wanted.parts if part != "..")
    matches = [path for path in by_name.get(wanted.name, ()) if path.parts[-len(ending) :] == ending]
    return min(matches, key=steps).resolve() if matches else None
