"""Reads a user's file up to a limit, which holds for what a gzipped one unpacks to."""

import gzip
import zlib
from pathlib import Path

from tunewright.core.errors import InputError


def read_bytes(path: Path, limit: int, remedy: str) -> bytes:
    """The file is gzipped if its name ends in `.gz`. `remedy` is for one past the limit."""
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
