"""A trainable with its files, in a form that reaches a worker with no shared file system."""

import hashlib
import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import cloudpickle

from tunewright.core.errors import InputError
from tunewright.core.trainable import DeviceWish, Trainable
from tunewright.core.trial import canonical
from tunewright.executors.own_modules import NotingPickler
from tunewright_kernels.user_cache import cache_path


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
    # The source of each uninstalled module that a callable needs, by its import root and its path there.
    modules: dict[tuple[str, str], bytes] = field(default_factory=dict)
    device_wish: DeviceWish | None = None

    @classmethod
    def of(cls, trainable: Trainable, folder: Path, hashes: dict[str, str], timeout: float | None) -> Self:
        pickler = NotingPickler(pickled := io.BytesIO())
        try:
            pickler.dump(trainable)
        except (TypeError, cloudpickle.pickle.PicklingError) as error:
            raise InputError(
                f"cannot be sent to a worker ({error}); create that object inside the function", "trainable"
            ) from None
        import_paths = [str(Path(path).absolute()) for path in sys.path]
        sources = pickler.sources()
        return cls(pickled.getvalue(), folder, hashes, import_paths, timeout, sources, trainable.device_wish)

    def with_its_modules(self) -> Self:
        """On a machine that lacks the modules' sources, or has others, imports find copies."""
        originals = {Path(*place): source for place, source in self.modules.items()}
        if all(path.is_file() and path.read_bytes() == source for path, source in originals.items()):
            return self
        copies = {name: source for (_, name), source in self.modules.items()}
        root = _cache_folder({name: hashlib.sha256(source).hexdigest() for name, source in copies.items()})
        _write_at_once(root, copies, Path())
        return replace(self, import_paths=[str(root), *self.import_paths])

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
        files = {path.removeprefix("/"): content for path, content in contents.items()}
        _write_at_once(root, files, self.folder.relative_to("/"))
        return root

    def _cached_root(self) -> Path:
        return _cache_folder([str(self.folder), self.hashes])


def _cache_folder(key: object) -> Path:
    return cache_path("files") / hashlib.sha256(canonical(key).encode()).hexdigest()[:32]


def _write_at_once(root: Path, files: Mapping[str, bytes], working_folder: Path) -> None:
    root.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=root.parent))
    (staging / working_folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).write_bytes(content)
    try:
        staging.rename(root)
    except OSError:
        # Another worker on this machine was first.
        shutil.rmtree(staging)
