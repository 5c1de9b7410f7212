"""The user's cache folder, and writing a file so that a reader sees the old one or the new, never a part."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def cache_path(kind: str) -> Path:
    return cache_home() / "tunewright" / kind


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Where to write the file or folder. It takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A temporary folder, because a temporary file would be readable by its owner alone.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
