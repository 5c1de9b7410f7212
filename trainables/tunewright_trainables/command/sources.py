"""Finds the user's files among a command's words, and those that a Python script needs."""

import ast
import itertools
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright.core.user_code import FunctionReference, may_be_provided

KEY = "settings.run"
# Other files that a command names may be its outputs, which must not be hashed.
_SCRIPTS = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".pl", ".rb", ".r", ".jl", ".lua", ".jar"}
_CONFIGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin"}
_PYTHON = re.compile(r"python[\d.]*")
_CONFIG_FOLDER_FLAGS = ("--config-path", "-cp", "--config-dir", "-cd")
_EXECUTABLE_STARTS = (b"#!", b"\x7fELF")


class Sources:
    """Raises InputError for a program or a script that cannot be run."""

    def __init__(self, run: Sequence[str], folder: Path) -> None:
        self._run, self._folder = list(run), folder
        # The user's own files, by their place in `run`.
        self._named = dict(self._scripts_and_configs())
        if program := self._own_program():
            self._named[0] = program
        # Kept, so that the packages which they name travel with the trainable.
        self._modules = list(self._python_modules())
        python = {path for reference in self._modules for path in reference.files()}
        entry_points = [(path, call) for path in sorted(python) for call in _hydra_calls(path)]
        self.uses_hydra = bool(entry_points)
        configs = (path for each in self._config_folders(entry_points) for path in _configs_in(each))
        self.files = sorted({*self._named.values(), *python, *configs})

    def run_on(self, placement: Placement) -> list[str]:
        """The command's words on a worker, which may have only copies of the files."""
        run, has_copies = list(self._run), placement.root != Path("/")
        for at, path in self._named.items():
            if has_copies or at == 0:
                run[at] = run[at].removesuffix(_file_name(run[at])) + str(placement.path(path))
        if has_copies:
            _make_programs_executable(placement.root)
        if not shutil.which(run[0]):
            if run[0] not in ("python", "python3"):
                raise InputError(f"`{run[0]}` is not installed on this worker's machine", KEY)
            run[0] = sys.executable
        return run

    def _own_program(self) -> Path | None:
        name = self._run[0]
        if "/" not in name and (name in ("python", "python3") or shutil.which(name)):
            return None
        path = self._folder / name
        if not os.path.isfile(path):  # noqa: PTH113 (a name may be too long)
            if re.fullmatch(r"[\w.-]+", name) and may_be_provided(name):
                return None
            remedy = "give each word as an item of its own" if " " in name else "check its name"
            raise InputError(f"`{name}` is no program on the PATH or in {self._folder}; {remedy}", KEY)
        if not os.access(path, os.X_OK):
            raise InputError(
                f"`{name}` is not executable; use `chmod +x`, or name its interpreter first", KEY
            )
        if path.suffix.lower() in _SCRIPTS and not _is_program(path):
            raise InputError(f"`{name}` does not start with a `#!` line; name its interpreter first", KEY)
        is_installed = _PYTHON.fullmatch(path.name) or str(path.parent) in os.get_exec_path()
        return None if is_installed and "/" in name else path.resolve()

    def _scripts_and_configs(self) -> Iterator[tuple[int, Path]]:
        for at, word in enumerate(self._run[1:], 1):
            path = self._folder / _file_name(word)
            suffix, is_first = path.suffix.lower(), all(each.startswith("-") for each in self._run[1:at])
            is_script = is_first and suffix in _SCRIPTS and self._run[at - 1] != "-m"
            if os.path.isfile(path):  # noqa: PTH113 (a word may be too long for a name)
                if suffix in _SCRIPTS | _CONFIGS or _is_program(path, [b"#!"]):
                    yield at, path.resolve()
            elif is_script and re.fullmatch(r"[\w./][\w./-]*", word) and not shutil.which(word):
                raise InputError(f"`{word}` does not exist; paths start at {self._folder}", KEY)

    def _python_modules(self) -> Iterator[FunctionReference]:
        for path in self._named.values():
            if path.suffix == ".py":
                yield FunctionReference(path.stem, "", path.parent, path, KEY)
        for flag, module in zip(self._run, self._run[1:], strict=False):
            if flag == "-m" and all(part.isidentifier() for part in module.split(".")):
                yield FunctionReference(module, "", None, None, KEY)
                stem = self._folder.joinpath(*module.split("."))
                for source in filter(Path.is_file, (stem / "__main__.py", stem.with_suffix(".py"))):
                    yield FunctionReference(module, "", self._folder, source, KEY)

    def _config_folders(self, entry_points: Sequence[tuple[Path, ast.Call]]) -> Iterator[Path]:
        words = [part for word in self._run for part in word.split("=", 1)]
        given = [name for flag, name in itertools.pairwise(words) if flag in _CONFIG_FOLDER_FLAGS]
        for script, call in entry_points:
            keywords = {each.arg: each.value for each in call.keywords}
            node = keywords.get("config_path") or next(iter(call.args), ast.Constant("."))
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield script.parent / node.value
            yield from (base / name for name in given for base in (script.parent, self._folder))


def _file_name(word: str) -> str:
    return word.partition("=")[2] if word.startswith("-") else word


def _is_program(path: Path, starts: Sequence[bytes] = _EXECUTABLE_STARTS) -> bool:
    with path.open("rb") as file:
        return file.read(4).startswith(tuple(starts))


def _make_programs_executable(root: Path) -> None:
    """Copies come without their permissions."""
    for path in root.rglob("*"):
        if path.is_file() and _is_program(path):
            path.chmod(path.stat().st_mode | 0o100)


def _hydra_calls(script: Path) -> Iterator[ast.Call]:
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "hydra.main":
            yield node


def _configs_in(folder: Path) -> Iterator[Path]:
    """It may be the whole project, so this leaves out search files, environments and what runs write."""
    for parent, folders, names in os.walk(folder.resolve()):
        if {"ledger.sqlite", "pyvenv.cfg", ".hydra"}.intersection([*names, *folders]):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in ("wandb", "mlruns")]
        for path in (Path(parent, name) for name in names if name.endswith(".yaml")):
            if path.is_file() and not re.search(rb"(?mi)^trainable *:", path.read_bytes()):
                yield path
