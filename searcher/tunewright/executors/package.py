"""A trainable in a form that reaches a worker with no shared file system.

Its pickle always travels, with the sources of the user's modules that the pickle refers to.
Its files may be large, so they travel only to a machine that lacks them.
"""

import hashlib
import io
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import IO, Any, Self

import cloudpickle

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.options import TrialOptions
from tunewright.core.projects import SOURCES
from tunewright.core.trainable import DeviceWish, Placement, Trainable
from tunewright.core.trial import Status, TrialFailure
from tunewright.core.user_code import FunctionReference, is_installed
from tunewright.core.values import canonical
from tunewright.executors.own_packages import OwnPackages
from tunewright.executors.runtime_env import Environment
from tunewright_kernels.files import atomic_write, cache_path


class _Pickler(cloudpickle.Pickler):
    """Notes the modules that the pickle refers to."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._module_names: set[str] = set()
        # The modules that a search file names, which are imported only on a worker.
        self.named: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        name = obj.__name__ if isinstance(obj, ModuleType) else getattr(obj, "__module__", None)
        if isinstance(name, str):
            self._module_names.add(name)
        # A single file travels as it is. Its name may be that of another project's module.
        if isinstance(obj, FunctionReference) and not (
            obj.root and obj.source == obj.root / f"{obj.module}.py"
        ):
            self.named.add(obj.module)
        return super().reducer_override(obj)

    def own_packages(self, files: Iterable[Path], folder: Path) -> OwnPackages:
        return OwnPackages.find(self._module_names | self.named, files, folder)

    def sources(self) -> dict[tuple[str, str], bytes]:
        """Those of the user's modules among them and of the neighbours that they import, by root and path."""
        sources = {}
        for name in self._module_names:
            if located := _own_source(name):
                root, source = located
                for path in FunctionReference(name, "", root, source, "trainable").files():
                    sources[str(root), str(path.relative_to(root))] = path.read_bytes()
        return sources


def _own_source(name: str) -> tuple[Path, Path] | None:
    """The folder that the module was imported from, and its file."""
    source = Path(getattr(sys.modules.get(name), "__file__", None) or "").absolute()
    installed = is_installed(name, source)
    depth = name.count(".") + (source.stem == "__init__")
    if installed or source.suffix != ".py" or not source.is_file() or depth >= len(source.parents):
        return None
    return source.parents[depth], source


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
    # Names the run to others that time kernels on the same hardware.
    run: str = ""
    # A file in the run's folder. A worker that sees it writes the trials' files straight there.
    run_mark: Path | None = None
    trial: TrialOptions = field(default_factory=TrialOptions)
    environment: Environment = field(default_factory=Environment)
    # The user's packages, and the hashes of their files. These travel too, but may change during the run.
    packages: list[Path] = field(default_factory=list)
    package_hashes: dict[str, str] = field(default_factory=dict)
    # What a trial's process starts with, once a worker has called `on_this_machine`.
    variables: dict[str, str] = field(default_factory=dict)
    interpreter: str | None = None

    @classmethod
    def of(cls, trainable: Trainable, folder: Path, hashes: dict[str, str], timeout: float | None) -> Self:
        pickler = _Pickler(pickled := io.BytesIO())
        try:
            pickler.dump(trainable)
        except (TypeError, cloudpickle.pickle.PicklingError) as error:
            raise InputError(
                f"cannot be sent to a worker ({error}); create that object inside the function", "trainable"
            ) from None
        import_paths = [str(Path(path).absolute()) for path in sys.path]
        sources = pickler.sources()
        own = pickler.own_packages([*map(Path, hashes), *(Path(*place) for place in sources)], folder)
        for path, root in own.reached.items():
            if str(path) not in hashes:
                sources[str(root), str(path.relative_to(root))] = path.read_bytes()
        return cls(
            pickled.getvalue(),
            folder,
            hashes,
            import_paths,
            timeout,
            sources,
            trainable.device_wish,
            packages=own.places,
            package_hashes=hash_files(sorted(path for path in own.files() if str(path) not in hashes)),
        )

    def on_this_machine(self, placement: Placement) -> Self:
        """Ready for a trial's process to open. Raises TrialFailure."""
        try:
            prepared = self.environment.prepare(placement.root, self.run_mark.name if self.run_mark else None)
        except TunewrightError as error:
            raise TrialFailure(Status.FAILED, str(error)) from None
        except OSError as error:
            raise TrialFailure(Status.FAILED, f"`runtime_env` could not be set up: {error}") from None
        roots = list(dict.fromkeys(placement.path(place.parent) for place in self.packages))
        variables = self.variables | prepared.variables
        # Another folder may hold scripts that would hide Python's own modules.
        first = [*prepared.import_paths, *(root for root in roots if root.name == SOURCES)]
        if first or "PYTHONPATH" in variables:
            paths = [*map(str, first), variables.get("PYTHONPATH"), os.environ.get("PYTHONPATH")]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        package = self.with_its_modules()
        return replace(
            package,
            variables=variables,
            interpreter=prepared.interpreter,
            import_paths=[*map(str, roots), *package.import_paths],
            package_hashes={} if placement.root == Path("/") else self.package_hashes,
        )

    def with_its_modules(self) -> Self:
        """On a machine that lacks the modules' sources, or has others, imports find copies."""
        originals = {Path(*place): source for place, source in self.modules.items()}
        if all(path.is_file() and path.read_bytes() == source for path, source in originals.items()):
            return self
        copies = {name: source for (_, name), source in self.modules.items()}
        root = _cache_folder({name: hashlib.sha256(source).hexdigest() for name, source in copies.items()})
        _write_atomically(root, copies, Path())
        return replace(self, import_paths=[str(root), *self.import_paths])

    def contents(self) -> dict[str, bytes]:
        remaining = [path for path in self.package_hashes if Path(path).is_file()]
        return {path: Path(path).read_bytes() for path in (*self.hashes, *remaining)}

    def find_root(self) -> Path | None:
        """The folder under which this machine has the files: `/` if it has the originals."""
        hashes = self.hashes | self.package_hashes
        paths = [Path(path) for path in hashes]
        if self.folder.is_dir() and all(path.is_file() for path in paths) and hash_files(paths) == hashes:
            return Path("/")
        return self._cached_root() if self._cached_root().is_dir() else None

    def unpack(self, contents: Mapping[str, bytes]) -> Path:
        root = self._cached_root()
        files = {path.removeprefix("/"): content for path, content in contents.items()}
        _write_atomically(root, files, self.folder.relative_to("/"))
        return root

    def _cached_root(self) -> Path:
        return _cache_folder([str(self.folder), self.hashes | self.package_hashes])


def _cache_folder(key: object) -> Path:
    return cache_path("files") / hashlib.sha256(canonical(key).encode()).hexdigest()[:32]


def _write_atomically(root: Path, files: Mapping[str, bytes], working_folder: Path) -> None:
    try:
        with atomic_write(root) as staging:
            (staging / working_folder).mkdir(parents=True)
            for name, content in files.items():
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_bytes(content)
    except OSError:
        if not root.is_dir():  # else another worker on this machine was first
            raise
