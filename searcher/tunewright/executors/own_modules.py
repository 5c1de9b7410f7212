"""Finds the uninstalled modules that a pickled callable refers to by name."""

import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import cloudpickle

from tunewright_trainables.user_code import FunctionReference

_ON_EVERY_NODE = {"tunewright", "tunewright_trainables", "tunewright_kernels"}


class NotingPickler(cloudpickle.Pickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._module_names: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        name = obj.__name__ if isinstance(obj, ModuleType) else getattr(obj, "__module__", None)
        if isinstance(name, str):
            self._module_names.add(name)
        return super().reducer_override(obj)

    def sources(self) -> dict[tuple[str, str], bytes]:
        """Of those modules and the neighbours that they import, by import root and path under it."""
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
    installed = (
        name.partition(".")[0] in _ON_EVERY_NODE
        or {"site-packages", "dist-packages"} & set(source.parts)
        or source.is_relative_to(sysconfig.get_path("stdlib"))
    )
    depth = name.count(".") + (source.stem == "__init__")
    if installed or source.suffix != ".py" or not source.is_file() or depth >= len(source.parents):
        return None
    return source.parents[depth], source
