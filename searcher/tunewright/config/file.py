"""Changes to a search file's keys, given on the command line or in Python."""

import errno
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_validator

from tunewright.core.errors import InputError
from tunewright.core.groups import is_group, ungrouped
from tunewright.core.options import EarlyStopping, Resources, TrialOptions
from tunewright.core.parameters import ENTRY_KEYS
from tunewright.core.validation import Section, case_folded
from tunewright.core.values import listed
from tunewright.executors.runtime_env import RuntimeEnv
from tunewright.formats.yaml import parse_document, plain
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger.metadata import ASK_AND_TELL, CALLABLE
from tunewright.strategies.loading import name_of
from tunewright.strategies.options import SearchOptions
from tunewright.trackers.options import TrackerOptions


@contextmanager
def error_context(origin: str | None) -> Iterator[None]:
    """Within it, an InputError that names no file names `origin`."""
    try:
        yield
    except InputError as error:
        error.file = error.file or origin
        raise
    except OSError as error:
        if error.errno not in (errno.ENAMETOOLONG, errno.EACCES):
            raise
        raise InputError(f"{error.filename}: {error.strerror}; check the path", file=origin) from None


class SearchFile(Section):
    name: str | None = Field(None, description="Names the search. Default: the file's stem.")
    trainable: str | list[str] | dict[str, str] = Field(
        description="What is evaluated: a built-in's name, FILE.py:FUNCTION or {class: FILE.py:CLASS}."
    )
    settings: dict[str, Any] = Field(
        default_factory=dict,
        description="The trainable's fixed inputs. `tunewright list NAME` shows a built-in's.",
    )
    files: list[str] = Field(
        default_factory=list, description="Data files and folders that a function reads."
    )
    space: dict[str, Any] = Field(
        default_factory=dict, description="The parameters. Entries replace or add to a built-in's."
    )
    constraints: list[Any] = Field(
        default_factory=list,
        description="Expressions over parameters and settings. A violation is never run.",
    )
    objective: Any = Field(None, description="The metrics to minimize or maximize. Default: the trainable's.")
    require: Any = Field(
        None, description="Expressions over results. A violation is recorded, but is never the best."
    )
    search: SearchOptions = Field(SearchOptions(), description="The strategy, and when the search ends.")
    resources: Resources = Field(Resources(), description="What each trial gets.")
    trial: TrialOptions = Field(TrialOptions(), description="Limits on one trial.")
    trackers: TrackerOptions = Field(TrackerOptions(), description="Where each trial is also logged.")
    runtime_env: RuntimeEnv = Field(RuntimeEnv(), description="Variables, packages and modules for trials.")
    shapes: Any = Field(None, description="For `tunewright profile`: a level, a CSV file or a list of sizes.")
    max_profiles: int | None = Field(
        default=None,
        ge=1,
        strict=True,
        description="For `tunewright profile`: the most to keep for each operation and type.",
    )
    sampled_shapes: int | None = Field(
        default=None,
        ge=0,
        le=5_000,
        strict=True,
        description="For `tunewright profile`: the most untuned shapes to time profiles on. Default: 400.",
    )

    @model_validator(mode="before")
    @classmethod
    def _an_empty_section_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}

    @field_validator("space")
    @classmethod
    def _a_group_is_its_members(cls, space: dict[str, Any]) -> dict[str, Any]:
        return ungrouped(space)

    @field_validator("name", mode="before", json_schema_input_type=str | float)
    @classmethod
    def _a_number_is_a_name(cls, name: Any) -> Any:
        return str(name) if isinstance(name, int | float) else name

    @field_validator("trainable", mode="before")
    @classmethod
    def _one_name_or_several(cls, value: Any) -> Any:
        if isinstance(value, dict):
            value = case_folded(value, ["class"])
            if list(value) != ["class"] or not isinstance(value["class"], str):
                raise ValueError(f"as a mapping, should be {{class: FILE.py:CLASS}}, not {value!r}")
            return value
        names = value if isinstance(value, list) else [value]
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(f"should be a name or a list of built-in kernels, not {value!r}")
        return value

    @field_validator("files", "constraints", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_needs_no_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


# The trainables that hand their values on to a function of the user's, though they name no file.
_CALLERS = (CALLABLE, ASK_AND_TELL, "timeit")
# Stands for any name that the user chose.
_NAME = "*"
_OWN_KEYS: dict[str, Any] = {
    **dict.fromkeys(SearchFile.model_fields),
    "space": {_NAME: dict.fromkeys(ENTRY_KEYS)},
    "objective": dict.fromkeys(("minimize", "maximize", "at")),
    "search": dict.fromkeys(SearchOptions.model_fields)
    | {"early_stopping": dict.fromkeys(EarlyStopping.model_fields)},
    "resources": dict.fromkeys(Resources.model_fields),
    "trial": dict.fromkeys(TrialOptions.model_fields),
    "runtime_env": dict.fromkeys(RuntimeEnv.model_fields),
}


def in_own_case(value: Any, path: Sequence[str] = ()) -> tuple[list[str], Any]:
    """The path to a part of a search file, and that part, with the file's own keys in lower case."""
    own, spelt = _OWN_KEYS, []
    if len(path) > 2 and path[0].lower() == "space":  # the steps between name a parameter and its groups
        is_option = path[-1].lower() in ENTRY_KEYS and not isinstance(value, dict)
        spelt = ["space", *path[1:-1], path[-1].lower() if is_option else path[-1]]
        return spelt, _folded_within(value, _OWN_KEYS["space"][_NAME], spelt)
    for key in path:
        spelt.append(key.lower() if key.lower() in own else key)
        own = _inside(own, spelt[-1])
    return spelt, _folded_within(value, own, spelt)


def _inside(own: dict[str, Any], key: str) -> dict[str, Any]:
    return own.get(key) or own.get(_NAME) or {}


def _folded_within(value: Any, own: dict[str, Any], path: list[str]) -> Any:
    if not (own and isinstance(value, dict)):
        return value
    if own is _OWN_KEYS["space"][_NAME] and is_group(value):
        own = _OWN_KEYS["space"]
    return {
        key: _folded_within(part, _inside(own, key), [*path, str(key)])
        for key, part in case_folded(value, own, ".".join(path)).items()
    }


# What tools, editors and desktops leave in a folder.
_CACHE_FOLDERS = {"__pycache__", "__MACOSX"}
_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\.[_#].*|\..*\.sw[a-p]|\.~lock\..*|~\$.*|#.*#|.*~")


def is_litter(path: Path) -> bool:
    """Whether a file that lies in a folder of data is no part of that data."""
    return bool(_LITTER.fullmatch(path.name)) or not _CACHE_FOLDERS.isdisjoint(path.parts)


def data_files(names: list[str], folder: Path) -> Iterator[Path]:
    for name in names:
        path = (folder / name).resolve()
        if not path.exists():
            raise InputError(f"`{name}` does not exist; paths start at {folder}", "files")
        if path.is_file():
            yield path
        for parent, folders, files in os.walk(path):
            # These change as the search runs.
            folders[:] = [name for name in folders if name not in _CACHE_FOLDERS and not name.startswith(".")]
            if LEDGER_NAME in files:
                folders.clear()
            else:
                paths = (Path(parent, name) for name in files)
                yield from (each for each in paths if each.is_file() and not is_litter(each))


def parse_assignment(text: str) -> tuple[str, Any]:
    """`search.seed=2`, as given to --set."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"`{text}` is not KEY=VALUE; write it as in search.seed=2", "--set")
    try:
        return key.strip(), parse_document(value, typed=True)
    except InputError as error:
        raise InputError(error.message, f"--set {key}") from None


def _strategy_named(value: Any, key: Any) -> Any:
    """A class as `search.strategy` becomes the text that a run can store."""
    path = str(key).lower()
    if path == "search" and isinstance(value, Mapping):
        return {name: _strategy_named(part, f"search.{name}") for name, part in value.items()}
    return name_of(value) if path == "search.strategy" and isinstance(value, type) else value


def _path(key: str, document: Mapping[str, Any]) -> list[str]:
    """The steps of a key such as `space.model.width.step`, where a name may hold dots itself."""
    words = key.split(".")
    lowered = [word.lower() for word in words]
    if lowered[0] == "space" and len(words) > 2:
        return [words[0], *_path_in_space(words[1:], document.get("space"))]
    if lowered[:2] == ["search", "start"] and len(words) > 3:
        space, search = document.get("space"), document.get("search")
        names = list(ungrouped(space)) if isinstance(space, Mapping) else []
        if words[2] not in names or ".".join(words[2:]) in names:
            start = search.get("start") if isinstance(search, Mapping) else None
            return [*words[:2], *_path_in_start(words[2:], start)]
    if lowered[0] == "settings" and ".".join(words[1:]) in _keys(document.get("settings")):
        return [words[0], ".".join(words[1:])]
    return words


def _path_in_space(words: list[str], space: Any) -> list[str]:
    name = ".".join(words)
    if len(words) == 1 or name in _keys(space):
        return [name]
    if words[0] in _keys(space) and is_group(space[words[0]]):
        return [words[0], *_path_in_space(words[1:], space[words[0]])]
    return [".".join(words[:-1]), words[-1]] if words[-1].lower() in ENTRY_KEYS else [name]


def _path_in_start(words: list[str], start: Any) -> list[str]:
    name = ".".join(words)
    if name not in _keys(start) and words[0] in _keys(start) and isinstance(start[words[0]], Mapping):
        return [words[0], *_path_in_start(words[1:], start[words[0]])]
    return [name]


def _keys(section: Any) -> list[Any]:
    return list(section) if isinstance(section, Mapping) else []


def with_overrides(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, with the search file's own keys in lower case."""
    _, result = in_own_case(plain({key: _strategy_named(part, key) for key, part in document.items()}))
    for key, given in overrides.items():
        (*sections, last), value = in_own_case(plain(_strategy_named(given, key), key), _path(key, result))
        target = result
        for section in sections:
            if target.get(section) is None:
                target[section] = {}
            target = target[section]
            if not isinstance(target, dict):
                raise InputError(f"`{section}` has no keys; set it as a whole", f"--set {key}")
        target[last] = value
    # The limits hold for the whole, too.
    return _with_lists(plain(result))


def _with_lists(document: dict[str, Any]) -> dict[str, Any]:
    """Tuples and ranges stay only in the values that a user's own code gets."""
    result, trainable = listed(document), document.get("trainable", ASK_AND_TELL)
    names_code = isinstance(trainable, str) and (":" in trainable or trainable.lower() in _CALLERS)
    if not (names_code or isinstance(trainable, dict)):
        return result
    if isinstance(settings := document.get("settings"), dict):
        result["settings"] = settings
    if isinstance(space := document.get("space"), dict):
        result["space"] = {name: _entry_with_lists(entry) for name, entry in space.items()}
    return result


def _entry_with_lists(entry: Any) -> Any:
    if isinstance(entry, dict):
        return {key: _entry_with_lists(part) for key, part in entry.items()}
    return list(entry) if isinstance(entry, tuple | range) else entry
