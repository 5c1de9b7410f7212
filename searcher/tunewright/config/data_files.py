"""The files that a search file's `files` stands for."""

import os
from collections.abc import Iterator
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.ledger import FILE_NAME as LEDGER_NAME


def data_files(names: list[str], folder: Path) -> Iterator[Path]:
    for name in names:
        path = (folder / name).resolve()
        if not path.exists():
            raise InputError(f"`{name}` does not exist; paths start at {folder}", "files")
        if path.is_file():
            yield path
        for parent, folders, files in os.walk(path):
            # These change as the search runs.
            folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
            if LEDGER_NAME in files:
                folders.clear()
            else:
                yield from filter(Path.is_file, (Path(parent, name) for name in files))
