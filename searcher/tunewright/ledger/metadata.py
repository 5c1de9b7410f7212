"""What a run records besides its trials: its search, its devices, and how far it has come.

The ledger holds each field as a row of JSON in its table `facts`. A run of an earlier release may lack
any of them, so each has a default.
"""

import shlex
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Params, Problem, Scope
from tunewright.formats.yaml import parse_document
from tunewright_kernels.measurement.timing import UNRECORDED_METHOD

# What a stored search has as its `trainable` for a function that was passed as an object, and in a `Study`.
CALLABLE, ASK_AND_TELL = "<callable>", "<ask and tell>"
FINISHED, INTERRUPTED, CLOSED = "finished", "interrupted", "closed before its end"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")


class KernelRecord(_Record):
    """What an export needs of a kernel besides its timings, so that it needs no source file."""

    constraints: list[str] = Field(default_factory=list)
    constants: dict[str, Any] = Field(default_factory=dict)
    kernel: dict[str, Any] | None = None


class Tuned(_Record):
    """A campaign's finished search of one shape."""

    budget: int | None
    profile: Params | None


class ScopeProgress(_Record):
    """How far the work on one device and shape has come."""

    # Over all sessions. Starting the workers is no part of it.
    seconds: float = 0.0
    tuned: Tuned | None = None
    # How many profiles and trials there were when the profiles were last timed side by side.
    compared: tuple[int, int] | None = None


class Change(_Record):
    """Something that was mended when a run was resumed."""

    # An `edit` may change what results mean. `options` are the budget, the time-out and the like.
    kind: Literal["edit", "space", "options", "retry"]
    what: list[str]
    at: float
    # It holds for the trials from this number on, and for the lower ones that were still `unfinished`.
    from_trial: int
    unfinished: list[int] = Field(default_factory=list)
    # The search's seed from then on, if that changed.
    seed: int | None = None

    def holds_for(self, number: int) -> bool:
        return number >= self.from_trial or number in self.unfinished

    def __str__(self) -> str:
        return f"from trial {self.from_trial}: {'; '.join(self.what)}"


class Origin(_Record):
    """The prior's trial whose result was taken over."""

    run: str
    number: int
    seed: int


class RunMetadata(_Record):
    # The search.
    name: str = ""
    command: Literal["run", "profile"] = "run"
    search: str = "{}"
    trainable: Any = None
    settings: dict[str, Any] | None = None
    objective: dict[str, Any] | None = None
    strategy: str | None = None
    # What `early_stopping: true` meant when the run began.
    stopping_rule: str = "asha"
    seed: int = 0
    # The table that a replay took its results from.
    recorded_table: str | None = None
    # The fields of a `timing.Method`.
    timing_method: dict[str, Any] = Field(default_factory=dict)

    # Its files: where relative paths start, where the run was, and the search file as it was written.
    folder: str = "."
    run_folder: str | None = None
    file: str | None = None
    file_search: str | None = None
    # Of sources and data by path, and of tables of shapes by the name that the search uses.
    hashes: dict[str, str] = Field(default_factory=dict)
    shape_tables: dict[str, str] = Field(default_factory=dict)
    # Digests that ignore comments, by path: of those sources, and of the user's modules that trials imported.
    code_hashes: dict[str, str] = Field(default_factory=dict)
    imported: dict[str, str] = Field(default_factory=dict)
    # Of the pickle of a trainable that was passed as an object, while every session had the same.
    callable_digest: str | None = None

    # Where it runs.
    executor: str = "ray"
    address: str | None = None
    dashboard: str | None = None
    workers: list[str] = Field(default_factory=list)
    devices: list[DeviceDescription] = Field(default_factory=list)
    versions: dict[str, str] = Field(default_factory=dict)

    # Its plan: the trials to run, and the configuration that gains are measured against.
    total: int | None = None
    default: Params | None = None
    shape_count: int | None = None
    max_profiles: int | None = None
    # Read these through `weight` and `kernel_record`.
    weights: dict[str, float] = Field(default_factory=dict)
    entries: dict[str, KernelRecord] = Field(default_factory=dict)
    # For `verify`, by device kind and `kernel_key`: the `code_digest` and `pace_ms` of a `Baseline`.
    conditions: dict[str, dict[str, Any]] = Field(default_factory=dict)
    # What a campaign's profiles gave on awkward sizes: the fields of each `SizeCheck`.
    size_checks: list[dict[str, Any]] = Field(default_factory=list)

    # Its course. A session is one start or resume. Earlier releases recorded only when the latest began.
    started_at: float | None = None
    sessions: list[float] | None = None
    sitting_began_at: float = 0.0
    # FINISHED, or why the latest session stopped. None while it runs, and if it was killed outright.
    ending: str | None = None
    gave_up: bool = False

    # How it was mended, oldest first.
    changes: list[Change] = Field(default_factory=list)
    # By the number of each retry, that of the trial which it replaces.
    retries: dict[int, int] = Field(default_factory=dict)
    # The settings that have become parameters, with the value that trials without them had.
    former_values: dict[str, Any] = Field(default_factory=dict)
    # By number, the trials that a prior had run already.
    taken_over: dict[int, Origin] = Field(default_factory=dict)

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> Self:
        """From the ledger's rows."""
        if facts.get("trainable") == "replay":  # earlier releases named its table only in the settings
            facts = {"recorded_table": (facts.get("settings") or {}).get("file"), **facts}
        try:
            return cls.model_validate(facts)
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise InputError(f"the run's record of `{name}` is damaged; restore it from a copy") from None

    def facts(self) -> dict[str, Any]:
        """The rows of the fields that were given."""
        return self.model_dump(exclude_unset=True)

    def has(self, field: str) -> bool:
        """Whether the release that wrote this run recorded it."""
        return field in self.model_fields_set

    @property
    def is_campaign(self) -> bool:
        return self.command == "profile"

    @cached_property
    def document(self) -> dict[str, Any]:
        """The search file as it runs, overrides included."""
        document: dict[str, Any] = parse_document(self.search)
        return document

    @cached_property
    def goals(self) -> Objective:
        """The objective, with the search's requirements."""
        spec = self.objective or {"minimize": "time_ms" if self.entries else "value"}
        return Objective.parse(
            spec, self.document.get("require"), self.settings, self.document.get("space") or ()
        )

    @cached_property
    def replaced(self) -> dict[int, int]:
        """By the number of each trial that was retried, that of its retry."""
        return {old: new for new, old in self.retries.items()}

    def edits_after(self, number: int) -> list[Change]:
        """The accepted edits that this trial ran without."""
        return [each for each in self.changes if each.kind == "edit" and not each.holds_for(number)]

    def seed_of(self, number: int) -> int:
        """The search's seed when this trial ran."""
        if origin := self.taken_over.get(number):
            return origin.seed
        seeds = [each.seed for each in self.changes if each.seed is not None and each.holds_for(number)]
        return seeds[-1] if seeds else self.seed

    def resume_command(self, folder: str | Path) -> str:
        """What a user types to go on with the run."""
        if self.trainable == CALLABLE:
            return f"tunewright.resume({str(folder)!r}, trainable=...)"
        if self.trainable == ASK_AND_TELL:
            return f"tunewright.Study(..., out={str(folder)!r})"
        return f"tunewright resume {shlex.quote(str(folder))}"

    def weight(self, problem: Problem) -> float:
        return self.weights.get(problem_key(problem), 1.0)

    def kernel_record(self, problem: Problem) -> KernelRecord:
        return self.entries[kernel_key(problem)]

    def progress(self, scope: Scope) -> ScopeProgress:
        rows = {field: _progress_key(field, scope) for field in ScopeProgress.model_fields}
        stored = self.model_extra or {}
        return ScopeProgress(**{field: stored[key] for field, key in rows.items() if key in stored})

    @property
    def method(self) -> dict[str, Any]:
        """The whole timing method. What the run does not record is as it was before that field."""
        former = asdict(UNRECORDED_METHOD)
        if unknown := sorted(self.timing_method.keys() - former.keys()):
            raise InputError(
                f"the run was timed with `{unknown[0]}`, which this version lacks; upgrade Tunewright"
            )
        return former | self.timing_method

    def method_on(self, device: DeviceDescription) -> dict[str, Any]:
        """What of the method bears on that device's times."""
        if device.get("type") == "gpu":
            return self.method | {"cache": self.method["cache"] or "cold"}
        return {"cache": self.method["cache"] or "warm"}


def view_command(folder: Path) -> str:
    return f"tunewright view {shlex.quote(str(folder))}"


def progress_facts(scope: Scope, progress: ScopeProgress) -> dict[str, Any]:
    """The rows of the fields that were given."""
    given = progress.model_dump(exclude_unset=True)
    return {_progress_key(field, scope): value for field, value in given.items()}


# These keys are part of the ledger's format. They are only ever made, and never taken apart.


def kernel_key(problem: Problem) -> str:
    return f"{problem.operation} {problem.dtype}"


def problem_key(problem: Problem) -> str:
    return f"{kernel_key(problem)} {'x'.join(map(str, problem.sizes.values()))}"


def _progress_key(field: str, scope: Scope) -> str:
    return f"{field} {problem_key(scope.problem)} on {scope.device_kind}" if scope.problem else field
