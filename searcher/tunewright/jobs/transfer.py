"""Moves a run's folder through the Jobs API, whose jobs return nothing but their output."""

import base64
import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from tunewright.jobs.bundle import add_ledger, run_files
from tunewright.ledger import FILE_NAME as LEDGER_NAME

MAX_FETCH_BYTES = 10 * 10**9
_DATA, _END = "tunewright-data:", "tunewright-end:"
# Well below the 4 MB that a message from the dashboard may have.
_LINE_BYTES = 2**18


class _Lines(io.RawIOBase):
    def __init__(self, output: IO[str]) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._output.write(f"{_DATA}{base64.b64encode(part := data[:_LINE_BYTES]).decode()}\n")
        return len(part)


def print_run(run: Path, facts: dict[str, Any], output: IO[str]) -> None:
    """As a zip archive, and then `facts` with the names of the files that were `left` out."""
    left = []
    with (
        io.BufferedWriter(_Lines(output), _LINE_BYTES) as stream,
        zipfile.ZipFile(
            stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as packed,
    ):
        # First, so that every trial which it records has all its files.
        add_ledger(packed, run / LEDGER_NAME, LEDGER_NAME)
        total = 0
        for name, size in sorted(run_files(run).items(), key=lambda file: file[1]):
            if (total := total + size) > MAX_FETCH_BYTES or os.fsencode(name).decode(
                errors="replace"
            ) != name:
                left.append(name)
                continue
            with suppress(FileNotFoundError):  # a running trial has replaced it
                packed.write(run / name, name)
    print_answer(facts | {"left": left}, output)


def print_answer(answer: dict[str, Any], output: IO[str]) -> None:
    print(_END + json.dumps(answer), file=output, flush=True)


class Answered(Exception):
    """Carries the answer with which a job's output ends."""


class Receiver:
    """Takes a job's output in pieces of any size, and writes the archive in it to a file."""

    def __init__(self, archive: IO[bytes] | None = None) -> None:
        self._archive, self._unfinished = archive, ""
        self.last_remark = ""

    def take(self, text: str) -> None:
        """Raises Answered at the end."""
        for line in self._whole_lines(text):
            if line.startswith(_END):
                raise Answered(json.loads(line.removeprefix(_END)))
            if line.startswith(_DATA) and self._archive:
                self._archive.write(base64.b64decode(line.removeprefix(_DATA)))
            elif line.strip():
                self.last_remark = line

    def _whole_lines(self, text: str) -> Iterator[str]:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        return iter(lines)
