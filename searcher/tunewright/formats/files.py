"""Reads and writes a user's files, with errors that name the file and the cause."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright_kernels.files import atomic_write


def read_bytes(path: Path, limit: int, remedy: str) -> bytes:
    """The content, unpacked if the name ends in `.gz`. `remedy` is the advice for one past `limit`."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if path.stat().st_size <= limit:
            with opener(path, "rb") as file:
                if len(content := file.read(limit + 1)) <= limit:
                    return content
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot be read ({reason}); check the path and the file", file=str(path)) from None
    raise InputError(f"holds more than {limit:,} bytes; {remedy}", file=str(path))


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
