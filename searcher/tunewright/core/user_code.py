"""Finds a user's function and the neighbouring files it imports, without running any of them."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import Placement


@dataclass(frozen=True)
class FunctionReference:
    module: str
    name: str
    # Where the module is imported from and its source; both None for an installed module.
    root: Path | None
    source: Path | None
    key: str

    @classmethod
    def parse(cls, text: str, folder: Path, key: str) -> Self:
        """`text` is FILE.py:FUNCTION or MODULE:FUNCTION, the value of `key` in the search file."""
        module, _, name = (part.strip() for part in text.rpartition(":"))
        if not module or not name.isidentifier():
            raise InputError(f"`{text}` names no function; write FILE.py:FUNCTION or MODULE:FUNCTION", key)
        root: Path | None
        if module.endswith(".py"):
            source: Path | None = (folder / module).resolve()
            assert source
            if not source.is_file():
                raise InputError(f"`{module}` does not exist; paths start at {folder}", key)
            root, module = source.parent, source.stem
        else:
            root, source = _locate(module, folder, key)
        if source:
            _require_definition(source, name, key)
        return cls(module, name, root, source, key)

    def files(self) -> list[Path]:
        if not (self.root and self.source):
            return []
        found = {self.source, *_sources_along(self.module, self.root)}
        pending = list(found)
        while pending:
            for module in _imports(pending.pop(), self.root, self.key):
                new = set(_sources_along(module, self.root)) - found
                found |= new
                pending += new
        return sorted(found)

    def load(self, placement: Placement) -> Callable[..., Any]:
        return getattr(self.load_module(placement), self.name)

    def load_module(self, placement: Placement) -> ModuleType:
        if self.root:
            sys.path.insert(0, str(placement.path(self.root)))
        if self.source and self.root and self.source == self.root / f"{self.module}.py":
            # By path, since the file's name may be taken (`random.py`) or no identifier (`v1.2.py`).
            name = self.module if self.module not in sys.modules else f"_user_{self.module}"
            spec = importlib.util.spec_from_file_location(name, placement.path(self.source))
            assert spec and spec.loader
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(self.module)
        return module


def _locate(module: str, folder: Path, key: str) -> tuple[Path | None, Path | None]:
    if all(part.isidentifier() for part in module.split(".")):
        stem = folder.joinpath(*module.split("."))
        for source in (stem / "__init__.py", stem.with_suffix(".py")):
            if source.is_file():
                return folder, source
        if _is_installed(module.split(".")):
            return None, None
    raise InputError(
        f"no module `{module}` is installed or lies in {folder}; for a file, write FILE.py:FUNCTION", key
    )


def _is_installed(parts: Sequence[str]) -> bool:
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


def _require_definition(source: Path, name: str, key: str) -> None:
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
        raise InputError(f"{source.name} has no function `{name}`; {remedy}", key)


def _imports(source: Path, root: Path, key: str) -> Iterator[str]:
    package = source.parent.relative_to(root).parts
    for node in ast.walk(_parse(source, key)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            yield from (".".join([*base, *filter(None, [node.module]), alias.name]) for alias in node.names)


def _sources_along(module: str, root: Path) -> Iterator[Path]:
    """The files under `root` that importing `a.b.c` runs."""
    for part in module.split("."):
        yield from filter(Path.is_file, (root / f"{part}.py", root / part / "__init__.py"))
        root /= part
