"""A digest of a source file that is the same for all files that do the same, whatever their comments."""

import ast
import hashlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

KERNEL_SUFFIXES = {".cl", ".clh", ".ocl", ".opencl", ".cu", ".cuh", ".hip", ".c", ".cpp", ".h", ".hpp"}
# A larger file is generated, and parsing it would take long.
_MAX_PARSED_BYTES = 2 * 10**6
_C_PARTS = re.compile(
    rb"""
      (?P<kept> R"(?P<tag>\w{0,16})\( .*? (?: \)(?P=tag)" | \Z )
              | "(?:\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n])*+'? | \#[ \t]*include[ \t]*<[^>\n]*> )
    | (?: \s | //[^\n]* | /\* .*? (?: \*/ | \Z ) )++
    """,
    re.VERBOSE | re.DOTALL,
)
_C_COMMENT = re.compile(rb"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


def code_digest(path: Path) -> str:
    """In Python, layout and docstrings do not count either. What is not understood counts byte for byte."""
    content = path.read_bytes()
    if len(content) <= _MAX_PARSED_BYTES:
        if path.suffix == ".py":
            content = _python_code(content)
        elif path.suffix in KERNEL_SUFFIXES:
            content = _c_code(content)
    return hashlib.sha256(content).hexdigest()


def _python_code(source: bytes) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            return " ".join(_words(ast.parse(source))).encode()
    except (SyntaxError, ValueError, RecursionError):
        return source


def _words(node: Any) -> Iterator[str]:
    """Unlike `ast.dump` it leaves out empty fields, which each version of Python adds to."""
    if isinstance(node, ast.Constant):
        yield ascii(node.value)
    elif isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        for name, field in ast.iter_fields(node):
            items = [each for each in field if not _is_idle(each)] if isinstance(field, list) else [field]
            if items and field is not None:
                yield f"{name}="
                for item in items:
                    yield from _words(item)
        yield ")"
    else:
        yield ascii(node)


def _is_idle(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _c_code(source: bytes) -> bytes:
    def shortened(part: re.Match[bytes]) -> bytes:
        # The end of a line ends a directive, unless it is inside a comment.
        return part["kept"] or (b"\n" if b"\n" in _C_COMMENT.sub(b"", part[0]) else b" ")

    joined = source.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\\\n", b"")
    return _C_PARTS.sub(shortened, joined).strip()
