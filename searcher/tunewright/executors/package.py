"""A trainable with its files, in a form that reaches a worker with no shared file system."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cloudpickle

from tunewright.core.errors import InputError
from tunewright.core.trainable import Trainable
from tunewright.core.trial import canonical


def hash_files(paths: Iterable[Path]) -> dict[str, str]:
    hashes = {}
    for path in paths:
        with path.open("rb") as file:
            hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


@dataclass(frozen=True)
class Package:
    trainable: bytes
    folder: Path
    hashes: dict[str, str]
    import_paths: list[str]
    timeout: float | None

    @classmethod
    def of(cls, trainable: Trainable, folder: Path, hashes: dict[str, str], timeout: float | None) -> Self:
        try:
            pickled = cloudpickle.dumps(trainable)
        except (TypeError, cloudpickle.pickle.PicklingError) as error:
            raise InputError(
                f"cannot be sent to a worker ({error}); create that object inside the function", "trainable"
            ) from None
        return cls(pickled, folder, hashes, [str(Path(path).absolute()) for path in sys.path], timeout)

    def contents(self) -> dict[str, bytes]:
        return {path: Path(path).read_bytes() for path in self.hashes}

    def find_root(self) -> Path | None:
        """The folder under which this machine has the files: `/` if it has the originals."""
        paths = [Path(path) for path in self.hashes]
        if (
            self.folder.is_dir()
            and all(path.is_file() for path in paths)
            and hash_files(paths) == self.hashes
        ):
            return Path("/")
        return self._cached_root() if self._cached_root().is_dir() else None

    def unpack(self, contents: Mapping[str, bytes]) -> Path:
        root = self._cached_root()
        root.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=root.parent))
        (staging / self.folder.relative_to("/")).mkdir(parents=True, exist_ok=True)
        for original, content in contents.items():
            path = staging / Path(original).relative_to("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        try:
            staging.rename(root)
        except OSError:
            # Another worker on this machine was first.
            shutil.rmtree(staging)
        return root

    def _cached_root(self) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        digest = hashlib.sha256(canonical([str(self.folder), self.hashes]).encode()).hexdigest()
        return cache / "tunewright" / "files" / digest[:32]
