"""The profiles file: tuned kernel parameters, and the forest that chooses among them for a shape."""

import json
import os
import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, ValidationError, field_validator, model_validator

from ..errors import ProfilesError
from ..expressions import parse, satisfies
from ..files import atomic_write
from .baseline import Baseline
from .forest import Forest, Record
from .kernel_source import KernelArgument as KernelArgument
from .kernel_source import KernelSource as KernelSource

FORMAT: Final = "tunewright-profiles"
VERSION: Final = 2
_MAX_BYTES = 500_000_000
_SAMPLED_SHAPES = 128
_VECTORS_PER_CHOICE = 3
_REMEDY = "write it with `tunewright export DIR --format profiles --to PATH`"


def best_first(scores: Sequence[float]) -> list[int]:
    """Indices by falling score, ties to the lower index."""
    return sorted(range(len(scores)), key=lambda index: -scores[index])


class Origin(Record):
    """The run that an entry came from."""

    search: str
    started_at: float | None = None


class Entry(Record):
    """The profiles of one operation and type on one kind of device."""

    device_kind: str
    device: dict[str, Any] = Field(default_factory=dict)
    operation: str
    dtype: str
    size_names: tuple[str, ...]
    profiles: list[dict[str, Any]] = Field(min_length=1)
    forest: Forest | None = None
    constraints: tuple[str, ...] = ()
    """Expressions over the parameters, sizes and `constants`. A profile that breaks one is not chosen."""
    constants: dict[str, Any] = Field(default_factory=dict)
    kernel: KernelSource | None = None
    """A user's own kernel; None for a built-in one."""
    origin: Origin | None = None
    baseline: Baseline | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.device_kind, self.operation, self.dtype

    def scores(self, sizes: Mapping[str, int]) -> list[float]:
        """Each profile's expected fraction of the best speed. Without a forest they all tie at 1."""
        if missing := [name for name in self.size_names if name not in sizes]:
            raise ProfilesError(
                f"{self.operation} needs the sizes {', '.join(self.size_names)}; add {', '.join(missing)}"
            )
        if self.forest is None:
            return [1.0] * len(self.profiles)
        return self.forest.predict([sizes[name] for name in self.size_names])

    def rank(self, sizes: Mapping[str, int]) -> list[int]:
        """The profiles that the constraints allow, best first, so that a caller can pass over more."""
        return [
            index
            for index in best_first(self.scores(sizes))
            if satisfies(self.constraints, {**self.constants, **sizes, **self.profiles[index]})
        ]

    @field_validator("constraints")
    @classmethod
    def _constraints_parse(cls, constraints: tuple[str, ...]) -> tuple[str, ...]:
        for text in constraints:
            parse(text)
        return constraints

    @model_validator(mode="after")
    def _forest_fits(self) -> Self:
        if len(set(self.size_names)) < len(self.size_names):
            raise ValueError("a size name is repeated")
        if self.forest and self.forest.profile_count != len(self.profiles):
            raise ValueError(
                f"the forest scores {self.forest.profile_count} profiles, but there are {len(self.profiles)}"
            )
        if self.forest and self.forest.sizes_needed > len(self.size_names):
            raise ValueError(
                f"the forest reads {self.forest.sizes_needed} sizes, but there are {len(self.size_names)}"
            )
        return self


class _Vector(Record):
    """A shape, and the profile that a reader must choose for it: null if the constraints allow none."""

    model_config = ConfigDict(title="TestVector")

    sizes: tuple[int, ...]
    index: NonNegativeInt | None


class _StoredEntry(Entry):
    """The profiles of one operation and type on one kind of device, with test vectors."""

    # Vectors exist only in the file, so an entry that is changed in memory cannot carry stale ones.
    model_config = ConfigDict(title="Entry")

    test_vectors: tuple[_Vector, ...] = ()

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(**dict(entry) | {"test_vectors": _sample_vectors(entry)})

    def without_vectors(self) -> Entry:
        return Entry(**{name: value for name, value in self if name != "test_vectors"})

    @model_validator(mode="after")
    def _vectors_hold(self) -> Self:
        for number, vector in enumerate(self.test_vectors):
            if len(vector.sizes) != len(self.size_names):
                raise ValueError(f"test vector {number} needs the sizes {', '.join(self.size_names)}")
            if (chosen := _first_choice(self, vector.sizes)) != vector.index:
                raise ValueError(
                    f"test vector {number} expects profile {vector.index} for the sizes "
                    f"{list(vector.sizes)}, but the entry chooses {chosen}"
                )
        return self


class _Document(Record):
    """Tuned kernel parameters, and the forests that choose among them."""

    model_config = ConfigDict(title="Tunewright profiles")

    format: Literal["tunewright-profiles"]
    # Version 2 only adds fields, so version 1 is read as it stands and is saved as 2.
    version: Literal[1, 2]
    entries: list[_StoredEntry]


def _first_choice(entry: Entry, sizes: Sequence[int]) -> int | None:
    return next(iter(entry.rank(dict(zip(entry.size_names, sizes, strict=True)))), None)


def _sample_vectors(entry: Entry) -> tuple[_Vector, ...]:
    """Up to `_VECTORS_PER_CHOICE` shapes for each choice that a fixed sample of shapes reaches."""
    rng = random.Random(0)
    largest_exponent = 27 if len(entry.size_names) == 1 else 16
    shapes_by_choice: dict[int | None, dict[tuple[int, ...], None]] = {}
    for number in range(_SAMPLED_SHAPES):
        # Every other shape is of powers of two, which pass constraints on divisibility.
        draw = rng.uniform if number % 2 else rng.randint
        sizes = tuple(round(2 ** draw(0, largest_exponent)) for _ in entry.size_names)
        shapes_by_choice.setdefault(_first_choice(entry, sizes), {})[sizes] = None
    return tuple(
        _Vector(sizes=sizes, index=index)
        for index, shapes in shapes_by_choice.items()
        for sizes in list(shapes)[:_VECTORS_PER_CHOICE]
    )


class ProfileSet:
    """At most one entry for each kind of device, operation and type."""

    def __init__(self, entries: Iterable[Entry] = (), extra_fields: Mapping[str, Any] | None = None) -> None:
        self.entries = list(entries)
        self.extra_fields = dict(extra_fields or {})
        seen = set()
        for entry in self.entries:
            if entry.key in seen:
                raise ProfilesError(
                    f"two entries are for {entry.operation} {entry.dtype} on {entry.device_kind}; remove one"
                )
            seen.add(entry.key)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            if Path(path).stat().st_size > _MAX_BYTES:
                raise ProfilesError(f"the file holds more than {_MAX_BYTES:,} bytes; {_REMEDY}")
            document = _parse(Path(path).read_bytes())
            return cls((entry.without_vectors() for entry in document.entries), document.model_extra)
        except OSError as error:
            raise ProfilesError(
                f"{path}: cannot read the profiles file ({error.strerror}); {_REMEDY}"
            ) from None
        except ProfilesError as error:
            raise ProfilesError(f"{path}: {error}") from None

    def find(self, device_kind: str, operation: str, dtype: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.key == (device_kind, operation, dtype)), None)

    def merged(self, other: "ProfileSet") -> "ProfileSet":
        """Both sets in one. Where they overlap, `other` wins."""
        by_key = {entry.key: entry for entry in (*self.entries, *other.entries)}
        return ProfileSet(by_key.values(), self.extra_fields | other.extra_fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        """A reader sees the old file or the new one, never a part."""
        entries = [_StoredEntry.of(entry) for entry in self.entries]
        document = _Document(format=FORMAT, version=VERSION, entries=entries, **self.extra_fields)
        try:
            with atomic_write(Path(path).resolve()) as draft, draft.open("w", encoding="utf-8") as file:
                print(document.model_dump_json(), file=file, flush=True)
                os.fsync(file.fileno())
        except OSError as error:
            raise ProfilesError(
                f"{path}: cannot write the profiles file ({error.strerror}); choose another path"
            ) from None


def json_schema() -> dict[str, Any]:
    """The content of profiles.schema.json."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_Document.model_json_schema()}


def _parse(content: bytes) -> _Document:
    try:
        header = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ProfilesError(f"the file is truncated or is not JSON ({error}); {_REMEDY}") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ProfilesError(f"this is not a profiles file; {_REMEDY}")
    # The version comes first: a newer file may differ in any other way.
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise ProfilesError(f"the version must be a whole number from 1, not {version!r}; {_REMEDY}")
    if version > VERSION:
        raise ProfilesError(
            f"the file has version {version}, newer than this release reads ({VERSION}); upgrade Tunewright"
        )
    try:
        return _Document.model_validate_json(content, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the text"
        problem = first["msg"].removeprefix("Value error, ")
        raise ProfilesError(f"the file is damaged at {place}: {problem}; {_REMEDY}") from None
