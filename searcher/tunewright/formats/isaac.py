"""Reads a database in ISAAC's layout, its own or one that we exported, and predicts as ISAAC does."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from tunewright.core.errors import InputError
from tunewright.formats.files import json_text, reading_text
from tunewright_kernels.expressions import parse

VERSION = "1.0"
MAX_BYTES = 500_000_000
WORKSPACE_LIMIT = 1_000_000
ABSENT = -1  # the code of a parameter that a profile lacks

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_Float32 = Annotated[float, Field(ge=-_LARGEST_FLOAT32, le=_LARGEST_FLOAT32)]


@dataclass(frozen=True)
class IsaacTemplate:
    size_names: tuple[str, ...]
    profile_length: int
    # The workspace is these sizes times the number at this position of a profile, unless that is 1.
    split_position: int | None = None
    workspace_sizes: tuple[str, ...] = ()


TEMPLATES = {
    "elementwise_1d": IsaacTemplate(("n",), 3),
    "reduce_1d": IsaacTemplate(("n",), 3, 2),
    "elementwise_2d": IsaacTemplate(("m", "n"), 5),
    **{f"reduce_2d_{axis}": IsaacTemplate(("m", "n"), 5, 3, ("m",)) for axis in ("rows", "cols")},
    **{
        f"gemm_{layout}": IsaacTemplate(("m", "n", "k"), 10, 4, ("m", "n"))
        for layout in ("nn", "nt", "tn", "tt")
    },
}


class Tree(BaseModel):
    """Arrays indexed by node. The root is node 0, and a leaf's children are -1."""

    children_left: list[int] = Field(min_length=1)
    children_right: list[int]
    feature: list[FiniteFloat]
    threshold: list[_Float32]
    value: list[list[_Float32]]

    def predict(self, sizes: np.ndarray) -> np.ndarray:
        node = 0
        while self.children_left[node] != -1:
            goes_left = sizes[int(self.feature[node])] <= np.float32(self.threshold[node])
            node = self.children_left[node] if goes_left else self.children_right[node]
        return np.array(self.value[node], np.float32)

    def check(self, size_count: int, profile_count: int) -> None:
        if len({len(column) for _, column in self}) > 1:
            raise ValueError("a tree's arrays differ in length")
        seen, pending = {0}, [0]
        while pending:
            node = pending.pop()
            if self.children_left[node] == -1:
                if len(self.value[node]) != profile_count:
                    raise ValueError(f"leaf {node} needs a value for each of the {profile_count} profiles")
                continue
            if self.feature[node] not in range(size_count):
                raise ValueError(f"node {node} splits on size {self.feature[node]:g}, which does not exist")
            for child in (self.children_left[node], self.children_right[node]):
                if child not in range(len(self.feature)):
                    raise ValueError(f"node {node} leads to node {child}, which does not exist")
                if child in seen:
                    raise ValueError(f"node {node} leads to node {child} again, so the tree may be cyclic")
                seen.add(child)
                pending.append(child)


class Legend(BaseModel):
    """What an entry that we exported adds, under the key `tunewright`, so that it can be read back."""

    device_kind: str
    size_names: tuple[str, ...]
    parameters: list[str | None]
    """The name of each position of a profile; None for padding."""
    codes: dict[str, list[Any]] = {}
    """For a parameter that is not always an integer, the values that its numbers stand for."""
    constraints: tuple[str, ...] = ()
    constants: dict[str, Any] = {}

    def decode(self, profile: list[int] | str) -> dict[str, Any]:
        if isinstance(profile, str):
            return {"vendor": profile}
        if len(profile) != len(self.parameters):
            raise ValueError(f"the profile {profile} needs {len(self.parameters)} numbers")
        params = {}
        for name, number in zip(self.parameters, profile, strict=True):
            if name is None:
                continue
            if name not in self.codes:
                params[name] = number
            elif number in range(len(self.codes[name])):
                params[name] = self.codes[name][number]
            elif number != ABSENT:
                raise ValueError(f"{name} has no value with the code {number}")
        return params

    @model_validator(mode="after")
    def _constraints_parse(self) -> Self:
        for text in self.constraints:
            parse(text)
        return self


class StoredEntry(BaseModel):
    profiles: list[list[int] | str] = Field(min_length=1)
    predictor: list[Tree] = []
    tunewright: Legend | None = None


@dataclass(frozen=True)
class IsaacEntry:
    """Profiles are ISAAC's lists and vendor names, or in our own export our parameters."""

    device_kind: str
    operation: str
    dtype: str
    size_names: tuple[str, ...]
    profiles: Sequence[dict[str, Any] | list[int] | str]
    trees: Sequence[Tree]
    constraints: tuple[str, ...] = ()
    constants: dict[str, Any] = field(default_factory=dict)

    def scores(self, sizes: Mapping[str, int]) -> list[float]:
        """Each profile's prediction, computed in float32, as a fraction of the highest."""
        if len(self.profiles) == 1:
            return [1.0]
        shape = np.array([sizes[name] for name in self.size_names], np.float32)
        total = np.zeros(len(self.profiles), np.float32)
        for tree in self.trees:
            total += tree.predict(shape)
        mean = (total / np.float32(len(self.trees))).astype(float)
        return (mean / mean.max() if mean.max() > 0 else mean).tolist()


def workspace(operation: str, profile: list[int] | str, sizes: Mapping[str, int]) -> int:
    """The elements of temporary memory that one of ISAAC's own profiles needs."""
    template = TEMPLATES[operation]
    if isinstance(profile, str) or template.split_position is None or profile[template.split_position] == 1:
        return 0
    return profile[template.split_position] * math.prod(sizes[name] for name in template.workspace_sizes)


def read_database(path: Path) -> dict[str, Any] | None:
    """None if the file is unreadable, past the limits or of another kind."""
    try:
        with reading_text(path, MAX_BYTES) as file:
            database = json.loads(json_text(file))
    except (ValueError, RecursionError):
        return None
    if not isinstance(database, dict) or "format" in database:
        return None
    if not isinstance(database.get("version"), str) and not database.keys() & TEMPLATES.keys():
        return None
    return database


def entries_of(database: Mapping[str, Any], path: Path) -> list[IsaacEntry]:
    def damaged(place: str, problem: str) -> InputError:
        return InputError(
            f"the ISAAC database is damaged at {place}: {problem}; restore it or export it again",
            file=str(path),
        )

    if (version := database.get("version")) != VERSION:
        raise InputError(
            f"the ISAAC database has version {version!r}; only {VERSION!r} is read", file=str(path)
        )
    entries = []
    for operation, by_dtype in database.items():
        if operation == "version":
            continue
        if not isinstance(by_dtype, dict):
            raise damaged(operation, "it should map each dtype to an entry")
        for dtype, content in by_dtype.items():
            try:
                entries.append(_entry(path.stem, operation, dtype, StoredEntry.model_validate(content)))
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, (operation, dtype, *first["loc"])))
                raise damaged(place, first["msg"].removeprefix("Value error, ")) from None
            except ValueError as error:
                raise damaged(f"{operation}.{dtype}", str(error)) from None
    return entries


def _entry(device_kind: str, operation: str, dtype: str, stored: StoredEntry) -> IsaacEntry:
    trees = stored.predictor
    if legend := stored.tunewright:
        profiles = [legend.decode(profile) for profile in stored.profiles]
        entry = IsaacEntry(
            legend.device_kind,
            operation,
            dtype,
            legend.size_names,
            profiles,
            trees,
            legend.constraints,
            legend.constants,
        )
    elif template := TEMPLATES.get(operation):
        if any(isinstance(each, list) and len(each) < template.profile_length for each in stored.profiles):
            raise ValueError(f"a profile needs {template.profile_length} numbers")
        if any(isinstance(each, list) and min(each) < 0 for each in stored.profiles):
            raise ValueError("a profile has a negative number")
        entry = IsaacEntry(device_kind, operation, dtype, template.size_names, stored.profiles, trees)
    else:
        raise ValueError(f"ISAAC has no template `{operation}`")
    if len(entry.profiles) > 1 and not trees:
        raise ValueError("several profiles need a predictor")
    for tree in trees:
        tree.check(len(entry.size_names), len(entry.profiles))
    largest = (max((abs(each) for node in tree.value for each in node), default=0) for tree in trees)
    if sum(largest) > _LARGEST_FLOAT32 / 2:
        raise ValueError("its trees' values are too large to add up in float32")
    try:
        names = [operation, dtype, entry.size_names, entry.profiles, entry.constraints, entry.constants]
        json.dumps([*names, legend and legend.device_kind], allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise ValueError("it holds text that is not Unicode, or a number that is not finite") from None
    return entry
