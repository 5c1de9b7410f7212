"""Reads pip's requirements, and finds the files on this machine that they name."""

import codecs
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tunewright.core.errors import InputError
from tunewright.core.projects import files_of, job_root

_KEY = "runtime_env.pip"
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")
_INCLUDES, _LINKS, _EDITABLE = ("-r", "--requirement"), ("-f", "--find-links"), ("-e", "--editable")
_TAKE_A_PATH = (*_INCLUDES, *_LINKS, *_EDITABLE, "-c", "--constraint")
_TAKE_A_VALUE = (*_TAKE_A_PATH, "-i", "--index-url", "--extra-index-url", "--trusted-host")
_REQUIREMENT = re.compile(
    r"(?:[\w.-]+\s*(?P<named_extras>\[.*?\])?\s*@\s*(?=file:))?"
    r"(?P<place>.*?)(?P<extras>\[[\w\s,.-]*\])?(?P<rest>\s*;.*|\s+--.*)?"
)


@dataclass(frozen=True)
class Line:
    """One of a requirements file. `files` are those at `path`, which stands between the two texts."""

    before: str
    path: Path | None = None
    after: str = ""
    files: tuple[Path, ...] = ()

    def text(self, root: Path) -> str:
        """For where the files have been copied under `root`."""
        if not self.path:
            return self.before
        place = f"{root}{self.path}"
        return f"{self.before} {shlex.quote(place + self.after)}" if self.before else place + self.after


def local_path(name: str, folder: Path) -> Path:
    """Links stay as they are, so that the same name finds a copy on another machine."""
    name = unquote(urlsplit(name).path) if name.startswith("file:") else os.path.expanduser(name)  # noqa: PTH111
    if name.startswith("/") and (root := job_root(folder)) and Path(f"{root}{name}").exists():
        name = f"{root}{name}"
    return Path(os.path.normpath(folder / name))


def read_requirements(given: str | Sequence[str], folder: Path) -> list[Line]:
    """`given` is a file's name, or lines. An option's value may be the next of them."""
    if isinstance(given, str):
        return list(_file(given, folder, ()))
    lines: list[str] = []
    for entry in given:
        if lines and lines[-1] in _TAKE_A_VALUE:
            lines[-1] += f" {shlex.quote(entry)}"
        else:
            is_a_file = entry.endswith(".txt") and not entry.startswith("-")
            lines += [f"-r {shlex.quote(entry)}"] if is_a_file else entry.strip().splitlines()
    return list(_lines(lines, folder, ()))


def _file(name: str, folder: Path, including: tuple[Path, ...]) -> Iterator[Line]:
    if not (path := local_path(name, folder)).is_file():
        remedy = f"paths start at {folder}, and packages go in a list"
        raise InputError(f"there is no requirements file `{name}`; {remedy}", _KEY)
    if path in including:
        raise InputError(f"{path.name} includes itself; remove that line", _KEY)
    content = path.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes it
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    yield Line("", files=(path,))
    text = re.sub(r"(?m)(^|\s)#.*", "", text)
    yield from _lines(re.sub(r"\\\r?\n", "", text).splitlines(), path.parent, (*including, path))


def _lines(lines: Sequence[str], folder: Path, including: tuple[Path, ...]) -> Iterator[Line]:
    for line in filter(None, map(str.strip, lines)):
        if not line.startswith("-"):
            yield _requirement(line, folder)
            continue
        try:
            words = shlex.split(re.sub(r"(?<!\S)(--[a-z-]+)=", r"\1 ", line))
        except ValueError:
            raise InputError(f"a quote is not closed in `{line}`", _KEY) from None
        while words:
            if not (option := words.pop(0)).startswith("-"):
                yield _requirement(option, folder)
                continue
            value = words.pop(0) if words and option not in ("--no-index", "--pre") else None
            if value is None or option not in _TAKE_A_PATH or _is_remote(value):
                yield Line(shlex.join([option] if value is None else [option, value]))
            elif option in _INCLUDES:
                yield from _file(value, folder, including)
            else:
                yield _local(option, *_without_extras(value), folder)


def _without_extras(text: str) -> tuple[str, str]:
    parts = _REQUIREMENT.fullmatch(text)
    assert parts
    return parts["place"], (parts["named_extras"] or parts["extras"] or "") + (parts["rest"] or "")


def _is_remote(place: str) -> bool:
    return "://" in place and not place.startswith("file:")


def _requirement(line: str, folder: Path) -> Line:
    place, after = _without_extras(line)
    is_a_path = "/" in place or place.startswith(".") or place.endswith(_ARCHIVES)
    return _local("", place, after, folder) if is_a_path and not _is_remote(place) else Line(line)


def _local(option: str, name: str, after: str, folder: Path) -> Line:
    if not (path := local_path(name, folder)).exists():
        if name.startswith(("/", "file:")):  # the workers may have it
            return Line(f"{option} {shlex.quote(name + after)}" if option else name + after)
        raise InputError(f"`{name}` does not exist; paths start at {folder}", _KEY)
    if option in _LINKS and path.is_dir():
        files = [each for each in path.iterdir() if each.name.endswith(_ARCHIVES)]
    else:
        files = [each for each in files_of(path) if not each.is_relative_to(path / "build")]
    return Line(option, path, after, tuple(sorted(files)))
