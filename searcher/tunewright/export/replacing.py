"""Says so when an export takes the place of another run's profiles."""

import logging
from pathlib import Path

from tunewright_kernels.profiles import Entry


def is_from_another_run(old: Entry, new: Entry) -> bool:
    """An entry that does not name its run may be anybody's, unless nothing of it is lost."""
    if old.origin and new.origin:
        return old.origin != new.origin or old.kernel != new.kernel
    return old.model_dump(exclude={"origin"}) != new.model_dump(exclude={"origin"})


def describe(entry: Entry) -> str:
    search = f" from a run of the search `{entry.origin.search}`" if entry.origin else ""
    return f"the entry for {entry.operation} {entry.dtype} on {entry.device_kind}{search}"


def warn_of_replacing(path: Path, replaced: str) -> None:
    logging.getLogger(__name__).warning(
        "warning: %s: this export replaced %s. To keep both, export each run to a file of its own.",
        path,
        replaced,
    )
