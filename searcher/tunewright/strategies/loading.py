"""Finds a user's own strategy by the text that a search file, or a stored run, has for it."""

import sys
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.core.user_code import FunctionReference, require_subclass
from tunewright.strategies import STRATEGIES, Strategy

_KEY = "search.strategy"
# Classes that were passed as objects. One from a notebook or a function can be found in no other way.
_passed: dict[str, type] = {}


def name_of(strategy: type) -> str:
    """The text by which `load_strategy` finds it: from its file in any process, if it has one."""
    for name, built_in in STRATEGIES.items():
        if strategy is built_in:
            return name
    module = strategy.__module__
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    # Importing a script would run its search again.
    is_plain_file = file.name == f"{module}.py" and module != "__main__"
    name = f"{file.absolute() if is_plain_file else module}:{strategy.__qualname__}"
    _passed[name] = strategy
    return name


def strategy_files(name: str, folder: Path) -> list[Path]:
    """Its source, and the neighbours that it imports."""
    return [] if name in STRATEGIES else FunctionReference.parse(name, folder, _KEY, "class").files()


def load_strategy(name: str, folder: Path) -> type[Strategy]:
    return require_subclass(_passed.get(name) or _import(name, folder.absolute()), (Strategy,), _KEY)


def _import(name: str, folder: Path) -> object:
    module, _, attribute = name.rpartition(":")
    if module == "__main__" and hasattr(sys.modules[module], attribute):
        return getattr(sys.modules[module], attribute)
    if module == "__main__" or "<locals>" in attribute:
        raise InputError(
            f"`{name}` was defined in a script or a function; "
            f'pass the class again, as in overrides={{"{_KEY}": {attribute.rpartition(".")[2]}}}',
            _KEY,
        )
    return FunctionReference.parse(name, folder, _KEY, "class").load_here()
