"""Where Tunewright keeps what it can make again."""

import os
from pathlib import Path


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def cache_path(kind: str) -> Path:
    return cache_home() / "tunewright" / kind
