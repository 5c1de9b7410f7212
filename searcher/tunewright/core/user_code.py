"""Finds a user's function or class and the neighbouring files that it imports, and loads it."""

import ast
import importlib
import importlib.util
import inspect
import sys
import sysconfig
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from tunewright.core.errors import InputError, TunewrightError, suggest
from tunewright.core.projects import carried_packages, import_root, module_in, source_folders
from tunewright.core.trainable import Placement

# The source of each file that was loaded by its path, to notice an edit within one process.
_LOADED: dict[Path, bytes] = {}
_OUR_PACKAGES = {"tunewright", "tunewright_trainables", "tunewright_kernels"}


class Provider(ABC):
    """Has modules that are not installed on the driver."""

    @abstractmethod
    def may_provide(self, name: str) -> bool: ...

    @abstractmethod
    def import_paths(self, name: str) -> list[Path]:
        """Where this machine can import that top-level module from, once it has been put there."""


_provider: ContextVar[Provider | None] = ContextVar("provider", default=None)


@contextmanager
def provided_by(provider: Provider | None) -> Iterator[None]:
    token = _provider.set(provider)
    try:
        yield
    finally:
        _provider.reset(token)


def may_be_provided(name: str) -> bool:
    """Whether workers may get a module or program of that name from the search's `runtime_env`."""
    provider = _provider.get()
    return bool(provider and provider.may_provide(name))


@dataclass(frozen=True)
class FunctionReference:
    module: str
    name: str
    # Where the module is imported from and its source; both None for an installed module.
    root: Path | None
    source: Path | None
    key: str
    # Where the packages of the user's project lie, installed or not.
    project: tuple[Path, ...] = ()

    @classmethod
    def parse(cls, text: str, folder: Path, key: str, kind: str = "function") -> Self:
        """`text` is FILE.py:FUNCTION or MODULE:FUNCTION, under `key` in the search file. Runs no code."""
        module, _, name = (part.strip() for part in text.rpartition(":"))
        if not module or not name.isidentifier():
            raise InputError(
                f"`{text}` names no {kind}; write FILE.py:{kind.upper()} or MODULE:{kind.upper()}", key
            )
        root: Path | None
        if module.endswith(".py"):
            source: Path | None = (folder / module).resolve()
            assert source
            if not source.is_file():
                raise InputError(f"`{module}` does not exist; paths start at {folder}", key)
            root = import_root(source.parent) if _imports_relatively(source, key) else source.parent
            module = ".".join(source.relative_to(root).with_suffix("").parts)
        else:
            root, source = _locate(module, folder, key, kind)
        if source:
            _require_definition(source, name, key, kind)
        project = _project_roots(folder) + (_project_roots(source.parent) if source else ())
        return cls(module, name, root, source, key, project)

    def files(self) -> list[Path]:
        if not (self.root and self.source):
            return []
        found = {self.source, *sources_along(self.module, self.root)}
        pending = list(found)
        while pending:
            for module in imported_by(pending.pop(), self.root, self.key):
                new = set(sources_along(module, self.root)) - found
                found |= new
                pending += new
        return sorted(found)

    def load(self, placement: Placement) -> Callable[..., Any]:
        return getattr(self.load_module(placement), self.name)

    def load_here(self) -> Any:
        """Loads it on the driver, where whatever importing it raises is an InputError."""
        with blaming_user_code(f"importing {self.source.name if self.source else self.module}", self.key):
            return self._load_with_provided(_provider.get(), [])

    def _load_with_provided(self, provider: Provider | None, tried: list[str]) -> Any:
        """Nothing is installed on the driver unless an import fails without it."""
        try:
            return self.load(Placement(cpus=1))
        except ModuleNotFoundError as error:
            missing = (error.name or "").partition(".")[0]
            if missing in tried or not (provider and provider.may_provide(missing)):
                raise
        paths = list(map(str, provider.import_paths(missing)))
        sys.path[:0] = paths
        try:
            return self._load_with_provided(provider, [*tried, missing])
        finally:
            sys.path[:] = [path for path in sys.path if path not in paths]

    def is_subclass_in_source(self) -> bool:
        """Whether its file defines it as a class that has a base."""
        nodes = _parse(self.source, self.key).body if self.source else []
        return any(isinstance(node, ast.ClassDef) and node.name == self.name and node.bases for node in nodes)

    def load_module(self, placement: Placement) -> ModuleType:
        sys.path += [path for path in map(str, map(placement.path, self.project)) if path not in sys.path]
        if not (self.root and self.source):
            return importlib.import_module(self.module)
        root = str(placement.path(self.root))
        sys.path[:] = [root, *(path for path in sys.path if path != root)]
        if self.source == self.root / f"{self.module}.py":
            return _import_file(self.module, placement.path(self.source))
        return importlib.import_module(self.module)


def is_installed(module: str, source: Path) -> bool:
    """Whether that module is Python's, ours or in `site-packages`, and so is on every node."""
    return (
        module.partition(".")[0] in _OUR_PACKAGES
        or not {"site-packages", "dist-packages"}.isdisjoint(source.parts)
        or source.is_relative_to(_standard_library())
    )


def is_users_own(module: str, source: Path) -> bool:
    """Whether it is not installed, not even in a folder of its own as by `pip install --target`."""
    return not is_installed(module, source) and not any(
        each.name in _installed_in(each.parent) for each in (source, *source.parents)
    )


@cache
def _standard_library() -> Path:
    return Path(sysconfig.get_path("stdlib"))


@cache
def _installed_in(folder: Path) -> set[str]:
    """The files and folders that an installer has put there."""
    names: set[str] = set()
    with suppress(OSError):
        for record in folder.glob("*.dist-info/RECORD"):
            lines = record.read_text(errors="replace").splitlines()
            names.update(line.partition(",")[0].partition("/")[0] for line in lines)
    return names - {"", ".."}


@contextmanager
def blaming_user_code(action: str, key: str) -> Iterator[None]:
    """Turns what a user's code raises on the driver into an InputError that says where."""
    try:
        yield
    except TunewrightError:
        raise
    except (Exception, SystemExit) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(last.filename).name}, line {last.lineno}"
        raise InputError(f"{action} raised {type(error).__name__}: {error} ({place})", key) from error


def require_subclass(given: Any, bases: tuple[type, ...], key: str) -> Any:
    """`given`, if it derives from one of `bases` and defines all their abstract methods."""
    name = getattr(given, "__name__", repr(given))
    if not (isinstance(given, type) and issubclass(given, bases)):
        wanted = " or ".join(f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in bases)
        raise InputError(f"`{name}` must be a subclass of {wanted}", key)
    if inspect.isabstract(given):
        missing = ", ".join(f"`{method}`" for method in sorted(vars(given)["__abstractmethods__"]))
        raise InputError(f"`{name}` lacks {missing}; define each as a method", key)
    return given


def _import_file(stem: str, path: Path) -> ModuleType:
    """By path, since the file's name may be taken (`random.py`) or no identifier (`v1.2.py`)."""
    source, alias = path.read_bytes(), f"_user_{stem}"
    imported = [name for name in (stem, alias) if getattr(sys.modules.get(name), "__file__", "") == str(path)]
    if imported and _LOADED.setdefault(path, source) == source:
        return sys.modules[imported[0]]
    name = imported[0] if imported else alias if stem in sys.modules else stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From the text, as a cached .pyc can hide an edit made within the same second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    _LOADED[path] = source
    if name == alias or not stem.isidentifier() or PathFinder.find_spec(stem, sys.path[1:]):
        # Under that name, a worker would import nothing or another module.
        cloudpickle.register_pickle_by_value(module)
    return module


def _locate(module: str, folder: Path, key: str, kind: str) -> tuple[Path | None, Path | None]:
    if all(part.isidentifier() for part in module.split(".")):
        stem = folder.joinpath(*module.split("."))
        for source in (stem / "__init__.py", stem.with_suffix(".py")):
            if source.is_file():
                return folder, source
        if may_be_provided(module.partition(".")[0]) or _can_be_imported(module.split(".")):
            return None, None
        inner, _, last = module.rpartition(".")
        if module_in((root.joinpath(*inner.split(".")) for root in _project_roots(folder)), last):
            return None, None
    raise InputError(
        f"no module `{module}` is installed or lies in {folder}; for a file, write FILE.py:{kind.upper()}",
        key,
    )


def _project_roots(folder: Path) -> tuple[Path, ...]:
    return (*(place.parent for place in carried_packages(folder).values()), *source_folders(folder))


def _imports_relatively(source: Path, key: str) -> bool:
    return any(isinstance(node, ast.ImportFrom) and node.level for node in _parse(source, key).body)


def _can_be_imported(parts: Sequence[str]) -> bool:
    spec = importlib.util.find_spec(parts[0])
    for part in parts[1:]:
        if spec and spec.submodule_search_locations is not None:
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec is not None


def _parse(source: Path, key: str) -> ast.Module:
    try:
        return ast.parse(source.read_bytes(), str(source))
    except (SyntaxError, ValueError, OSError) as error:
        raise InputError(f"{source.name} cannot be read as Python: {error}; correct it", key) from None


def _require_definition(source: Path, name: str, key: str, kind: str) -> None:
    functions, others = [], set()
    for node in ast.walk(_parse(source, key)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            functions.append(node.name)
        elif isinstance(node, ast.alias):
            others.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            others.add(node.id)
    if name not in functions and not others & {name, "*"}:
        remedy = suggest(name, functions) if functions else "define it"
        raise InputError(f"{source.name} has no {kind} `{name}`; {remedy}", key)


def imported_by(source: Path, root: Path, key: str) -> Iterator[str]:
    package = source.parent.relative_to(root).parts
    for node in ast.walk(_parse(source, key)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            yield from (".".join([*base, *filter(None, [node.module]), alias.name]) for alias in node.names)


def sources_along(module: str, root: Path) -> Iterator[Path]:
    """The files under `root` that importing `a.b.c` runs."""
    for part in module.split("."):
        yield from filter(Path.is_file, (root / f"{part}.py", root / part / "__init__.py"))
        root /= part
