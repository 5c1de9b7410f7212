"""The user's packages that a trainable imports, which other machines are not expected to have."""

import importlib.util
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tunewright.core.errors import InputError
from tunewright.core.projects import carried_packages, files_of, module_in, source_folders
from tunewright.core.user_code import imported_by, is_users_own, sources_along

# A larger package travels as the modules that are imported from it, without its data.
MAX_PACKAGE_BYTES = 50_000_000


@dataclass(frozen=True)
class OwnPackages:
    # The folder or file of each.
    places: list[Path] = field(default_factory=list)
    # The sources that import statements lead to, each with the folder that it is imported from.
    reached: dict[Path, Path] = field(default_factory=dict)

    @classmethod
    def find(cls, modules: Iterable[str], files: Iterable[Path], folder: Path) -> Self:
        """Those of `modules`, those that the Python sources among `files` lie in or import, and so on."""
        scripts = [path for path in files if path.suffix == ".py"]
        folders = dict.fromkeys([folder, *(script.parent for script in scripts)])
        roots = list(dict.fromkeys(root for each in folders for root in source_folders(each)))
        pending = list(modules)
        for script in scripts:
            root = next((root for root in roots if script.is_relative_to(root)), script.parent)
            pending += _imported_by(script, root)
            if root in roots:
                pending.append(".".join(script.relative_to(root).with_suffix("").parts))
        places: dict[str, Path | None] = {}
        reached: dict[Path, Path] = {}
        carried = carried_packages(folder)
        while pending:
            name = (module := pending.pop()).partition(".")[0]
            if name not in places:
                places[name] = carried.get(name) or _place_of(name, roots)
            if place := places[name]:
                for source in sources_along(module, place.parent):
                    if source not in reached:
                        reached[source] = place.parent
                        pending += _imported_by(source, place.parent)
        return cls(sorted(filter(None, places.values())), reached)

    def files(self) -> set[Path]:
        return {*self.reached, *(path for place in self.places for path in _files_if_small(place))}


def _imported_by(source: Path, root: Path) -> Iterator[str]:
    with suppress(InputError):  # it may be data, or never be imported
        yield from imported_by(source, root, "trainable")


def _place_of(name: str, roots: Sequence[Path]) -> Path | None:
    if name in sys.stdlib_module_names or not name.isidentifier() or name == "__main__":
        return None
    found = None
    with suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(name)) and spec.origin and spec.has_location:
            source = Path(spec.origin).absolute()
            if not is_users_own(name, source):
                return None
            found = source.parent if spec.submodule_search_locations else source
    return module_in(roots, name) or (found if found and found.stem == name else None)


def _files_if_small(place: Path) -> list[Path]:
    files, size = [], 0
    with suppress(OSError):
        for path in files_of(place):
            if (size := size + path.stat().st_size) > MAX_PACKAGE_BYTES:
                return []
            path.open("rb").close()
            files.append(path)
        return files
    return []
