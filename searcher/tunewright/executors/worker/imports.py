"""Watches the imports in a trial's process."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from tunewright.core.code_digest import code_digest
from tunewright.core.user_code import is_users_own
from tunewright.executors.worker.messages import Imported
from tunewright.executors.worker.surroundings import Surroundings


class Imports:
    """Tells of the user's modules, and keeps an import in one trial from deciding another's result."""

    def __init__(self, tell: Callable[[Imported], None]) -> None:
        self._tell = tell
        self._began_at = time.time()
        self._folder = Path.cwd()
        # None until the trainable is open.
        self.surroundings: Surroundings | None = None
        self._is_nested = self._is_affected = False
        self._affected: list[str] = []

    def watch(self) -> None:
        """At the loaders, since `sys.modules` lacks a module that was loaded by its path."""
        self._folder = Path.cwd()
        for loader in (SourceFileLoader, ExtensionFileLoader):
            loader.exec_module = self._watched(loader.exec_module)  # type: ignore[method-assign, assignment]

    def forget_affected(self) -> None:
        """A module of the user's that was imported under a trial's own variables or path is imported anew."""
        while self._affected:
            module = sys.modules.pop(name := self._affected.pop(), None)
            package, _, attribute = name.rpartition(".")
            if module and getattr(sys.modules.get(package), attribute, None) is module:
                delattr(sys.modules[package], attribute)

    def _watched(self, execute: Callable[[Any, ModuleType], None]) -> Callable[[Any, ModuleType], None]:
        def exec_module(loader: Any, module: ModuleType) -> None:
            with self._importing():
                if is_users_own(loader.name, path := Path(loader.path)):
                    self._report(path.absolute())
                    if self._is_affected and isinstance(loader, SourceFileLoader):
                        self._affected.append(loader.name)
                execute(loader, module)

        return exec_module

    @contextmanager
    def _importing(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        if self._is_nested or not (is_main and self.surroundings):
            yield
            return
        self._is_nested, self._is_affected = True, self.surroundings.would_affect_an_import()
        try:
            with self.surroundings.keeping_changes():
                yield
        finally:
            self._is_nested = self._is_affected = False

    def _report(self, path: Path) -> None:
        """Not what a trial or a framework has generated: just now, or earlier in a hidden cache."""
        with suppress(OSError):
            is_new = self._began_at <= path.stat().st_mtime <= time.time()
            own_folders = (each for each in path.resolve().parents if not self._folder.is_relative_to(each))
            if not (is_new or any(folder.name.startswith(".") for folder in own_folders)):
                self._tell(Imported(path.resolve(), code_digest(path)))
