"""Says which disk is full, and how to use another."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tunewright.core.errors import TunewrightError
from tunewright_kernels.files import cache_home

# A write that fails takes back what it had written, so a full disk is seldom left with nothing.
_NEARLY_FULL_BYTES = 16 * 2**20


def temporary_folder() -> Path:
    """The one that was asked for. `tempfile` would pass over it if it is full."""
    return Path(os.environ.get("TMPDIR") or "/tmp")


def is_nearly_full(path: Path) -> bool:
    """`path` need not exist yet."""
    for folder in (path, *path.parents):
        with suppress(OSError):
            usage = shutil.disk_usage(folder)
            # Some file systems, such as mounted buckets, give no size at all.
            return usage.total > 0 and usage.free < _NEARLY_FULL_BYTES
    return False


def full_disk_message(error: BaseException) -> str | None:
    """None if the error has another cause."""
    if not isinstance(error, OSError):
        return None
    no_temporary_folder = "No usable temporary directory" in str(error)
    if error.errno not in (errno.ENOSPC, errno.EDQUOT) and not no_temporary_folder:
        return None
    movable = {"XDG_CACHE_HOME": cache_home(), "TMPDIR": temporary_folder()}
    if isinstance(error.filename, str | Path):
        what = Path(error.filename).absolute()
        suspects = {name: folder for name, folder in movable.items() if what.is_relative_to(folder)}
        cause = f"{what} cannot be written ({error.strerror})"
    else:  # a failed write names no file
        suspects = {name: folder for name, folder in movable.items() if is_nearly_full(folder)}
        cause = f"a file cannot be written ({error.strerror})"
    others = "".join(f", or set {name} to another disk than that of {at}" for name, at in suspects.items())
    return f"{cause}; free some space{others}"


def full_compiler_cache() -> TunewrightError | None:
    """PoCL compiles through files in its cache, and blames the kernel when it cannot write them."""
    variable = "POCL_CACHE_DIR" if os.environ.get("POCL_CACHE_DIR") else "XDG_CACHE_HOME"
    if not is_nearly_full(folder := Path(os.environ.get("POCL_CACHE_DIR") or cache_home())):
        return None
    return TunewrightError(
        f"kernels cannot be compiled, because the disk of {folder} is full; "
        f"free some space or set {variable} to another disk, then resume"
    )


@contextmanager
def full_disk_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if message := full_disk_message(error):
            raise TunewrightError(message) from None
        raise
