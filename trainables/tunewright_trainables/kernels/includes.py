"""Joins a kernel source and the headers it includes into one text, which needs no files to compile."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from tunewright.core.errors import InputError

MAX_CHARACTERS = 10_000_000
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")


class Source:
    """An include that is not found stays as it is: it may be the compiler's own, or in a dead branch."""

    def __init__(self, path: Path, include_folders: Sequence[Path]) -> None:
        self._folders = [path.parent, *include_folders]
        self._characters = 0
        self.files: list[Path] = []
        self.text = self._expand(path, ())

    def _expand(self, path: Path, parents: tuple[Path, ...]) -> str:
        try:
            # A stray byte in a comment is harmless, and elsewhere the compiler points at it.
            text = path.read_text(encoding="utf-8-sig", errors="replace")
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
        name = json.dumps(path.name)
        lines, once = [f"#line 1 {name}"], False
        code = _COMMENT_OR_STRING.sub(
            lambda found: found[0] if found[0][0] == '"' else "\n" * found[0].count("\n") or " ", text
        )
        for number, line in enumerate(code.split("\n"), 1):
            header = (include := _INCLUDE.match(line)) and self._find(include[1], path.parent)
            if header:
                inner = "" if header in (*parents, path) else self._expand(header, (*parents, path))
                lines += [inner, f"#line {number + 1} {name}"]
            else:
                once = once or bool(_ONCE.match(line))
                lines.append("" if _ONCE.match(line) else line)
        if once:
            guard = f"TUNEWRIGHT_INCLUDED_{self.files.index(path)}"
            lines = [f"#ifndef {guard}", f"#define {guard}", *lines, "#endif"]
        return "\n".join(lines)

    def _find(self, name: str, beside: Path) -> Path | None:
        return next(
            ((folder / name).resolve() for folder in (beside, *self._folders) if (folder / name).is_file()),
            None,
        )
