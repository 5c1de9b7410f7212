"""Reads and writes a user's files, with errors that name the file and the cause."""

import functools
import gzip
import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from tunewright.core.errors import InputError
from tunewright_kernels.files import atomic_write

MAX_JSON_VALUES = 30_000_000
_BLOCK = 1 << 20


def too_large(path: Path, limit: int, remedy: str = "give a part of it") -> InputError:
    return InputError(f"holds more than {limit:,} bytes; {remedy}", file=str(path))


@contextmanager
def reading(path: Path, limit: int, remedy: str) -> Iterator[IO[bytes]]:
    """The file, unpacked if its name ends in `.gz`, and seekable. `remedy` is the advice past `limit`."""
    try:
        with path.open("rb") as raw:
            # A pipe can be read only once.
            file: IO[bytes] = raw if path.is_file() else io.BytesIO(raw.read(limit + 1))
            if file.seek(0, io.SEEK_END) > limit:
                raise too_large(path, limit, remedy)
            file.seek(0)
            if path.suffix.lower() == ".gz":
                file = cast("IO[bytes]", gzip.GzipFile(fileobj=file))
                # Seeking unpacks, and keeps nothing.
                if file.seek(limit + 1) > limit:
                    raise too_large(path, limit, remedy)
                file.seek(0)
            yield file
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot be read ({reason}); check the path and the file", file=str(path)) from None


def read_bytes(path: Path, limit: int, remedy: str) -> bytes:
    with reading(path, limit, remedy) as file:
        return file.read()


@contextmanager
def reading_text(path: Path, limit: int, newline: str | None = None) -> Iterator[IO[str]]:
    with (
        reading(path, limit, "give a part of it") as file,
        io.TextIOWrapper(file, encoding="utf-8-sig", newline=newline) as text,
    ):
        try:
            yield text
        except UnicodeDecodeError:
            kind = "CSV UTF-8" if ".csv" in path.name.lower() else "UTF-8"
            raise InputError(f"is not UTF-8 text; save it as {kind}", file=str(path)) from None


def blocks(file: IO[str]) -> Iterator[str]:
    """All of the file, a little at a time, which is then back at its start."""
    file.seek(0)
    yield from iter(lambda: file.read(_BLOCK), "")
    file.seek(0)


def json_text(file: IO[str]) -> str:
    """Parsed values take many times the memory of their text, so they are counted first."""
    if sum(block.count(mark) for block in blocks(file) for mark in ",[{") > MAX_JSON_VALUES:
        raise InputError(f"holds more than {MAX_JSON_VALUES:,} values; give a part of it")
    return file.read()


@functools.cache
def warn_about(path: Path, message: str) -> None:
    """Says it once, however often the file is read."""
    logging.getLogger(__name__).warning("warning: %s: %s", path, message)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns an OSError in the block into an InputError about `path`."""
    try:
        yield
    except OSError as error:
        message = f"cannot be written ({error.strerror}); choose another path"
        raise InputError(message, file=str(path)) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write `path`, which keeps its old content until the new one is whole."""
    with writing(path):
        if path.exists() and not path.is_file():
            yield path  # a pipe or a device, which must not be replaced
        else:
            with atomic_write(path.resolve()) as temporary:
                yield temporary


def write_text(path: Path, text: str) -> None:
    with replacing(path) as target:
        target.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
