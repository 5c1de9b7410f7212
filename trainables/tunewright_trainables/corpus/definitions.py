"""Splits preprocessed source into its functions, types and constants, and recognises copies."""

import hashlib
import re
from collections.abc import Iterator

from tunewright_trainables.corpus.vocabulary import OPENCL_WORDS

_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_STRUCTURE = re.compile(rf"{_LITERAL}|^#.*$|[{{}};]", re.MULTILINE)
_LEXEME = re.compile(rf"{_LITERAL}|\.?\d[\w.]*|\w+|\S")
_PHRASE_LEXEMES = 12
_KERNEL = re.compile(r"\b(?:__)?kernel\b[^{;]*\{(.*)", re.DOTALL)


def split_definitions(code: str) -> Iterator[str]:
    """Each whole definition at the top level, with no indentation and no empty lines."""
    start = depth = 0
    is_function = False
    for mark in _STRUCTURE.finditer(code):
        if mark[0] == "{":
            if depth == 0:
                head = code[start : mark.start()].rstrip()
                is_function = head.endswith(")") and not re.search(r"=|\btypedef\b", head)
            depth += 1
        elif mark[0] == "}":
            depth -= 1
        if depth == 0 and (mark[0][0] in ";#" or (mark[0] == "}" and is_function)):
            lines = (" ".join(line.split()) for line in code[start : mark.end()].split("\n"))
            if (definition := "\n".join(filter(None, lines))) != ";":
                yield definition + "\n"
            start = mark.end()


def is_useful_kernel(definition: str) -> bool:
    """Whether it is a kernel that assigns to something or calls something."""
    kernel = _KERNEL.search(definition)
    return bool(kernel and re.search(r"=|\+\+|--|\w\s*\(", kernel[1]))


def phrases(definition: str) -> set[int]:
    """A hash of each run of lexemes that is too long to recur by chance. An edited copy keeps most."""
    lexemes = _LEXEME.findall(definition)
    starts = range(len(lexemes) - _PHRASE_LEXEMES + 1)
    return {hash(tuple(lexemes[start : start + _PHRASE_LEXEMES])) for start in starts}


def fingerprint(definition: str) -> str:
    """Equal for definitions that differ only in layout, in names and in numbers."""
    names: dict[str, str] = {}

    def neutral(lexeme: str) -> str:
        if re.match(r"\.?\d", lexeme):
            return "0"
        if lexeme in OPENCL_WORDS or not lexeme.isidentifier():
            return lexeme.removeprefix("__")
        return names.setdefault(lexeme, f"${len(names)}")

    return hashlib.sha256(" ".join(map(neutral, _LEXEME.findall(definition))).encode()).hexdigest()
