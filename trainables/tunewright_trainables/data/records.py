"""Streams `opcode|disassembly` records from text files and ELF binaries, in constant memory."""

import contextlib
import itertools
import re
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright_trainables.data import elf

# Hexadecimal digits in lower case, and assembly text.
Record = tuple[str, str]
MAX_OPCODE_BYTES = 32
MAX_TEXT_LENGTH = 160
HEADER = "opcode|disassembly"
_MAX_LINE_LENGTH = 4096
_OPCODE = re.compile(r"(?:[0-9a-f]{2})+")


def read_records(path: Path) -> Iterator[Record]:
    try:
        with path.open("rb") as file:
            is_binary = file.read(len(elf.MAGIC)) == elf.MAGIC
        yield from elf.read_instructions(path) if is_binary else _read_lines(path)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=str(path)) from None


def distinct(records: Iterable[Record], limit: int | None) -> Iterator[Record]:
    """The first record of each opcode, until there are `limit`. Nothing after the last one is read."""
    with scratch_database() as database:
        database.execute("CREATE TABLE seen (opcode TEXT PRIMARY KEY) WITHOUT ROWID")
        insert = "INSERT OR IGNORE INTO seen VALUES (?)"
        yield from itertools.islice(
            (record for record in records if database.execute(insert, record[:1]).rowcount), limit
        )


def scratch_database() -> contextlib.closing[sqlite3.Connection]:
    """A database without a name lives in a temporary file, of which SQLite keeps 2 MB in memory."""
    return contextlib.closing(sqlite3.connect(""))


def _read_lines(path: Path) -> Iterator[Record]:
    found = False
    # A byte that is not UTF-8 is replaced, and then refused with its line number.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""), 1):
            try:
                record = _parse(line)
            except ValueError as error:
                raise InputError(f"line {number}: {error}", file=str(path)) from None
            if record:
                found = True
                yield record
    if not found:
        raise InputError(
            f"has no records; write `{HEADER}` lines, or make them with `tunewright disassemble`",
            file=str(path),
        )


def _parse(line: str) -> Record | None:
    if len(line) == _MAX_LINE_LENGTH:
        raise ValueError(f"has {_MAX_LINE_LENGTH} characters or more; put one record on each line")
    opcode, bar, text = line.partition("|")
    opcode, text = "".join(opcode.split()).lower(), " ".join(text.split())
    if not (opcode or text) or opcode.startswith("#") or f"{opcode}|{text.lower()}" == HEADER:
        return None
    if not bar:
        raise ValueError(f"{line.strip()[:40]!r} has no `|`; write UTF-8 lines such as `4889e5|mov rbp,rsp`")
    if not _OPCODE.fullmatch(opcode):
        raise ValueError(f"the opcode {opcode[:40]!r} is not pairs of hexadecimal digits, such as `4889e5`")
    if len(opcode) > 2 * MAX_OPCODE_BYTES:
        raise ValueError(f"the opcode has more than {MAX_OPCODE_BYTES} bytes; give one instruction a line")
    if not 0 < len(text) <= MAX_TEXT_LENGTH:
        raise ValueError(f"the disassembly has {len(text)} characters; give 1 to {MAX_TEXT_LENGTH}")
    if not (text.isascii() and text.isprintable()):
        raise ValueError(f"the disassembly {text!r} is not printable ASCII; correct or delete the line")
    return opcode, text
