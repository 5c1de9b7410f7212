"""Joins a kernel source and the headers it includes into one text, which needs no files to compile."""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tunewright.core.errors import InputError

MAX_CHARACTERS = 10_000_000
MAX_DEPTH = 200
# One that is never closed matches too: else the search for its end would start again at every opening.
_COMMENT_OR_STRING = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)|/\*.*|'\\?"'|"(?:\\.|[^"\\\n])*+"?""", re.DOTALL
)
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
# Some projects wrap a kernel's file in a raw string, for their C++ to include.
_WRAPPING = re.compile(r'\s*(R"\(|\)";?)\s*$')
_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")


def first_in_folders(name: str, folders: Sequence[Path]) -> Path | None:
    # Unlike Path.is_file, this is false for a name that is too long.
    found = next(filter(os.path.isfile, (folder / name for folder in folders)), None)
    return found.resolve() if found else None


class Source:
    """An include that is not found stays as it is: it may be the compiler's own, or in a dead branch."""

    def __init__(
        self,
        path: Path,
        include_folders: Sequence[Path],
        find_header: Callable[[str, Sequence[Path]], Path | None] = first_in_folders,
        followed_by: Sequence[Path] = (),
    ) -> None:
        """`find_header` gets an include's name and the folders to search, its includer's first."""
        self._find_header = find_header
        self._folders = [path.parent, *include_folders]
        self._characters = 0
        self.files: list[Path] = []
        self.missing: set[str] = set()
        # Each runs from a header back to that header, which is left out the second time.
        self.cycles: set[tuple[Path, ...]] = set()
        self.text = "\n".join(self._expand(each, ()) for each in (path, *followed_by))

    def _expand(self, path: Path, parents: tuple[Path, ...]) -> str:
        if len(parents) > MAX_DEPTH:
            raise InputError(f"its includes nest over {MAX_DEPTH} deep; flatten them", "settings.source")
        try:
            # A stray byte in a comment is harmless, and elsewhere the compiler points at it.
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(MAX_CHARACTERS)
        except OSError as error:
            raise InputError(
                f"{path} cannot be read ({error.strerror}); check the path", "settings.source"
            ) from None
        self._characters += len(text) + 100
        if self._characters > MAX_CHARACTERS:
            raise InputError(
                f"has over {MAX_CHARACTERS:,} characters with its includes; trim it", "settings.source"
            )
        if path not in self.files:
            self.files.append(path)
        name, chain = json.dumps(path.name), (*parents, path)
        lines, once = [f"#line 1 {name}"], False
        code = _COMMENT_OR_STRING.sub(
            lambda found: ("\n" * found[0].count("\n") or " ") if found["comment"] else found[0], text
        )
        for number, line in enumerate(code.split("\n"), 1):
            header = (include := _INCLUDE.match(line)) and self._find(include[1], path.parent)
            if header:
                if header in chain:
                    self.cycles.add((*chain[chain.index(header) :], header))
                lines += [
                    "" if header in chain else self._expand(header, chain),
                    f"#line {number + 1} {name}",
                ]
            else:
                once = once or bool(_ONCE.match(line))
                lines.append("" if _ONCE.match(line) or _WRAPPING.match(line) else line)
        if once:
            guard = f"TUNEWRIGHT_INCLUDED_{self.files.index(path)}"
            lines = [f"#ifndef {guard}", f"#define {guard}", *lines, "#endif"]
        return "\n".join(lines)

    def _find(self, name: str, beside: Path) -> Path | None:
        header = self._find_header(name, [beside, *self._folders])
        if header is None:
            self.missing.add(name)
        return header
