"""A trial's folder, and how its files travel between machines."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tunewright_kernels.files import atomic_write

TRIALS_NAME, LOG_NAME, REPEATS_NAME = "trials", "log", "repeats"


def trial_folder(run: Path, number: int, repeat: int = 0) -> Path:
    folder = run / f"{TRIALS_NAME}/{number}"
    return folder / REPEATS_NAME / str(repeat) if repeat else folder


def stop_request(run: Path, number: int) -> Path:
    """The file through which another process asks the driver to end a trial."""
    return run / TRIALS_NAME / f"{number}.stop"


def written_files(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """All but the log, by relative name. A link to a file counts as that file."""
    for parent, _, names in os.walk(folder):
        for name in names:
            path = Path(parent, name)
            with suppress(OSError):  # the trial may be replacing it
                if path != folder / LOG_NAME and path.is_file():
                    yield str(path.relative_to(folder)), path.stat()


def remove_written_files(folder: Path) -> None:
    for path in folder.glob("*"):
        if path.is_dir() and not path.is_symlink():
            if path.name == REPEATS_NAME and folder.parent.name == TRIALS_NAME:
                for repeat in path.iterdir():  # each has a log of its own
                    if not repeat.is_symlink():
                        remove_written_files(repeat)
                continue
            shutil.rmtree(path, ignore_errors=True)
        elif path.name != LOG_NAME:
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Parcel:
    """What brings one copy of a trial's folder up to date with another."""

    # By relative name. None is a file that was deleted.
    files: dict[str, bytes | None] = field(default_factory=dict)
    more_log: bytes = b""
    # Says where the files are that were too large to send, if any were.
    warning: str | None = None

    @classmethod
    def of(cls, folder: Path) -> "Parcel":
        return cls({name: (folder / name).read_bytes() for name, _ in written_files(folder)})

    def unpack(self, folder: Path) -> None:
        """Each file is replaced whole, and the deleted ones go last, so a checkpoint is never lacking."""
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / LOG_NAME).open("ab") as log:
            log.write(self.more_log)
        for name, content in self.files.items():
            if content is not None:
                _clear_the_way(folder, name)
                with atomic_write(folder / name) as draft:
                    draft.write_bytes(content)
        for name, content in self.files.items():
            if content is None and (folder / name).is_file():
                (folder / name).unlink()
                with suppress(OSError):  # up to the first that is not empty, which the log's is not
                    os.removedirs((folder / name).parent)


def _clear_the_way(folder: Path, name: str) -> None:
    """A trial may put a file where it had a folder, or the other way round."""
    for parent in Path(name).parents:
        if (folder / parent).is_file():
            (folder / parent).unlink()
    if (folder / name).is_dir():
        shutil.rmtree(folder / name)
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
