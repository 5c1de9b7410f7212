"""A search file's `runtime_env`: the variables, packages and modules that a trial's process starts with."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_validator

from tunewright.core.errors import InputError
from tunewright.core.projects import files_of
from tunewright.core.user_code import Provider, provided_by
from tunewright.core.validation import Section
from tunewright.executors.installing import installed, site_packages
from tunewright.executors.requirements import Line, local_path, read_requirements
from tunewright.executors.variables import environment
from tunewright_kernels.files import cache_path

_CHOOSES_GPUS = re.compile(
    r"\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK|CUDA_DEVICE_ORDER|ZE_FLAT_DEVICE_HIERARCHY"
)
_USE_PIP, _START_THERE = "list the packages under `pip`", "start Ray in that environment on each node"
_RAYS_OTHER_KEYS = {
    "working_dir": "your code travels by itself, and data goes under `files`",
    "excludes": "only your code and what `files` lists travel",
    "uv": _USE_PIP,
    "conda": f"{_USE_PIP}, or {_START_THERE}",
    **dict.fromkeys(("container", "image_uri", "py_executable"), _START_THERE),
    "worker_process_setup_hook": "do that at the top of your function's file",
    **dict.fromkeys(("config", "java_jars", "nsight", "rocprof_sys", "mpi"), "remove it"),
}


class RuntimeEnv(Section):
    env_vars: dict[str, str] = Field(default_factory=dict, description="Variables for each trial's process.")
    pip: str | list[str] = Field(
        default_factory=list, description="Packages to install on each machine, or a requirements file."
    )
    py_modules: list[str] = Field(
        default_factory=list, description="Folders of packages, .py files and wheels that trials can import."
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_rays_other_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if remedy := _RAYS_OTHER_KEYS.get(str(key).lower()):
                raise InputError(f"of Ray's keys, only env_vars, pip and py_modules work here; {remedy}", key)
        return {key: value for key, value in data.items() if value is not None}

    @field_validator("env_vars", mode="before", json_schema_input_type=dict[str, str | float | bool] | None)
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name, value in given.items():
            if not (isinstance(name, str) and re.fullmatch(r"[^=\0\s]+", name)):
                raise InputError(f"{name!r} is no variable's name; write NAME: value")
            if _CHOOSES_GPUS.fullmatch(name):
                raise InputError(
                    "would let a trial use another's GPU; set `resources.gpus`, "
                    "or set the variable where you start Tunewright or Ray",
                    name,
                )
            if not isinstance(value, str | int | float) or "\0" in str(value):
                raise InputError(f"should be text or a number, not {value!r}", name)
        return {
            name: str(each).lower() if isinstance(each, bool) else str(each) for name, each in given.items()
        }

    @field_validator("pip", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _a_file_or_a_list(cls, given: Any) -> Any:
        if isinstance(given, dict) and list(given) == ["packages"]:  # Ray's longer form
            given = given["packages"]
        entries = given if isinstance(given, list) else [given]
        if not all(isinstance(each, str) and "\0" not in each for each in entries):
            raise ValueError(f"should be a list of requirements or a file's name, not {given!r}")
        return given

    @field_validator("py_modules", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _one_needs_no_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    def located(self, folder: Path) -> "Environment":
        """`folder` is where its relative paths start."""
        requirements = read_requirements(self.pip, folder)
        modules: dict[str, Path] = {}
        for name in self.py_modules:
            path = local_path(name, folder)
            if path.is_file() and path.suffix == ".whl":
                requirements.append(Line("", path, files=(path,)))
            elif path.is_dir() or (path.is_file() and path.suffix == ".py"):
                modules |= _modules_at(path)
            else:
                raise InputError(
                    f"`{name}` is no folder, .py file or wheel; paths start at {folder}",
                    "runtime_env.py_modules",
                )
        return Environment(self.env_vars, requirements, modules)


def _modules_at(path: Path) -> dict[str, Path]:
    """A folder without `__init__.py` may be a package, or a folder of them such as `src`."""
    inside = [] if path.is_file() or (path / "__init__.py").is_file() else sorted(path.iterdir())
    return {path.name: path} | {
        each.name: each
        for each in inside
        if each.stem.isidentifier()
        and each.stem not in sys.stdlib_module_names
        and (each.suffix == ".py" or any(each.glob("**/*.py")))
    }


@dataclass(frozen=True)
class Environment(Provider):
    """A checked `runtime_env`. Its paths are the driver's."""

    variables: Mapping[str, str] = field(default_factory=dict)
    requirements: list[Line] = field(default_factory=list)
    # By the name that its file or folder is imported under.
    modules: Mapping[str, Path] = field(default_factory=dict)

    def files(self) -> set[Path]:
        return {
            *(path for line in self.requirements for path in line.files),
            *(path for module in self.modules.values() for path in files_of(module)),
        }

    @contextmanager
    def providing(self) -> Iterator[None]:
        """Within it, the driver takes the modules for installed, and gets them if it has to import one.

        It has the variables too, as a user's module may read them when it is imported.
        """
        with provided_by(self if self.requirements or self.modules else None), environment(self._expanded()):
            yield

    def _expanded(self) -> dict[str, str]:
        return {
            name: re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], ""), value)
            for name, value in self.variables.items()
        }

    def may_provide(self, name: str) -> bool:
        return bool(self.requirements) or not {name, f"{name}.py"}.isdisjoint(self.modules)

    def import_paths(self, name: str) -> list[Path]:
        if {name, f"{name}.py"}.isdisjoint(self.modules):
            return self.prepare(Path("/"), None).import_paths
        return [self._linked_modules(Path("/"))]

    def prepare(self, root: Path, session: str | None) -> "Prepared":
        """On a machine that has the driver's files under `root`. Raises TunewrightError."""
        variables = self._expanded()
        paths = [self._linked_modules(root)] if self.modules else []
        if not self.requirements:
            return Prepared(variables, paths, None)
        folder = installed(self.requirements, root, {**os.environ, **variables}, session)
        variables["PATH"] = f"{folder / 'bin'}:{variables.get('PATH', os.environ.get('PATH', os.defpath))}"
        return Prepared(variables, [*paths, site_packages(folder)], str(folder / "bin/python"))

    def _linked_modules(self, root: Path) -> Path:
        """A folder of links, since the modules' own folders hold other things that could be imported."""
        targets = {name: root / path.relative_to("/") for name, path in self.modules.items()}
        folder = cache_path("modules") / hashlib.sha256(ascii(targets).encode()).hexdigest()[:32]
        folder.mkdir(parents=True, exist_ok=True)
        for name, target in targets.items():
            with suppress(FileExistsError):
                (folder / name).symlink_to(target)
        return folder


@dataclass(frozen=True)
class Prepared:
    variables: dict[str, str]
    # They come before what is installed.
    import_paths: list[Path]
    interpreter: str | None
