"""Prepares data once for each content and set of options, in the user's cache folder."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tunewright.core.values import canonical
from tunewright_kernels.files import atomic_write, cache_path


def cache_folder(kind: str) -> Path:
    folder = cache_path(kind)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def content_key(files: Iterable[Path], options: Any = None) -> str:
    """Equal for equal contents in the same order and equal JSON `options`, wherever the files lie."""
    digest = hashlib.sha256(canonical(options).encode())
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def prepared(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder that `build` filled for this key. Of racing workers one builds, and the others wait.

    They wait for any build of that `kind`, so `build` itself may prepare only other kinds.
    """
    parent = cache_folder(kind)
    folder = parent / key
    if folder.is_dir():
        return folder
    lock = os.open(parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            for left_by_a_killed_build in parent.glob(".*"):
                shutil.rmtree(left_by_a_killed_build, ignore_errors=True)
            with atomic_write(folder) as draft:
                draft.mkdir()
                build(draft)
    finally:
        os.close(lock)
    return folder
