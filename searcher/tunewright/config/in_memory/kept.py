"""The files that hold a script's sources, arrays and functions, so that other processes can read them."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.user_code import is_users_own

_LOADER = '''"""Loads the function that `tune_source` was given as `{name}`."""

import pickle
from pathlib import Path

{name} = pickle.loads(Path(__file__).with_name("{pickled}").read_bytes())
'''


class KeptFiles:
    """Each method gives the path that its file will have once `write` is called."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # What the loaders read, which a search lists under `files`.
        self.pickles: list[Path] = []
        self._contents: dict[Path, bytes | np.ndarray] = {}

    def text(self, name: str, text: str) -> Path:
        return self._add(name, text.encode(errors="replace"))

    def array(self, name: str, array: np.ndarray) -> Path:
        return self._add(f"{name}.npy", array)

    def function(self, name: str, function: Callable[..., Any]) -> Path:
        """As FILE.py:FUNCTION."""
        try:
            with _own_modules_by_value():
                pickled = cloudpickle.dumps(function)
        except (TypeError, ValueError, cloudpickle.pickle.PicklingError) as error:
            raise InputError(
                f"cannot be sent to a worker ({error}); create that object inside the function", name
            ) from None
        # A process imports a file again only if its text has changed.
        path = self._add(f"{name}-{hashlib.sha256(pickled).hexdigest()[:12]}.pickle", pickled)
        self.pickles.append(path)
        loader = self.text(f"kept_{name}.py", _LOADER.format(name=name, pickled=path.name))
        return Path(f"{loader}:{name}")

    def write(self) -> None:
        for path, content in self._contents.items():
            if isinstance(content, bytes):
                path.write_bytes(content)
            else:
                np.save(path, content)

    def _add(self, name: str, content: bytes | np.ndarray) -> Path:
        self._contents[self.folder / name] = content
        return self.folder / name


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    """Neither a worker nor a later `resume` need be able to import the modules beside the script."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as undo:
        for name, module in list(sys.modules.items()):
            facts = getattr(module, "__dict__", {})
            file = str(facts.get("__file__"))
            is_source = file.endswith(".py") and facts.get("__name__") == name
            if is_source and name not in registered and is_users_own(name, Path(file)):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
