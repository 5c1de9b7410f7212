"""A script's kernel source, as text, files or a function, and the language that it is in."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright_kernels.backends import BACKENDS
from tunewright_trainables.kernels.includes import Source

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?', re.DOTALL)
_MARKS = {
    "cuda": re.compile(r"\b__global__\b"),
    "opencl": re.compile(r"\b__kernel\b|\bkernel\s+(?:void|__attribute__)\b"),
}


def parts_of(source: Any) -> list[str | Path]:
    """Each is a text, or the path of a file."""
    parts = list(source) if isinstance(source, list | tuple) else [source]
    if not parts or not all(isinstance(part, str | os.PathLike) for part in parts):
        raise InputError(
            f"should be text, a path, a list of those or a function, not {source!r:.80}", "source"
        )
    return [part if _is_code(part) else Path(part).absolute() for part in parts]


def _is_code(part: Any) -> bool:
    return isinstance(part, str) and not re.fullmatch(r"[^\n;{}#]+\.\w+", part)


def code_of(parts: Sequence[str | Path]) -> str:
    """Without comments and strings."""
    texts = (part if isinstance(part, str) else Source(part, []).text for part in parts)
    return _COMMENT_OR_STRING.sub(" ", "\n".join(texts))


def language_of(code: str, given: Any) -> str:
    if given is not None:
        if str(given).lower() not in BACKENDS:
            raise InputError(f"unknown language `{given}`; {suggest(given, BACKENDS)}", "language")
        return str(given).lower()
    found = [name for name, mark in _MARKS.items() if mark.search(code)]
    if len(found) != 1:
        marks = "both `__kernel` and `__global__`" if found else "neither `__kernel` nor `__global__`"
        other = "" if found else ". For C and other languages, see the trainable `python_kernel`"
        raise InputError(f'has {marks}; say language="opencl" or language="cuda"{other}', "source")
    return found[0]


def declared_names(code: str, entry: str, macros: Sequence[str]) -> list[str] | None:
    """Of the kernel's arguments, if they are written out plainly and in one way only."""
    name = re.escape(re.sub(r"<.*", "", entry).rpartition("::")[2].strip())
    found = set()
    for listed in re.findall(rf"\bvoid\s+(?:\w+\s*\([^()]*\)\s*)?{name}\s*\(([^()#]*)\)\s*\{{", code):
        declarations = re.sub(r"<[^<>]*>|\[[^\[\]]*\]", " ", listed).split(",")
        names = [re.search(r"[\w*&][\s*&]+([A-Za-z_]\w*)\s*$", each) for each in declarations]
        found.add(tuple(each[1] if each else "" for each in names))
    unclear = {"", *macros, *re.findall(r"#\s*define\s+(\w+)", code)}
    return list(*found) if len(found) == 1 and unclear.isdisjoint(*found) else None
