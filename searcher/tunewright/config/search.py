"""A checked search: everything that can be known of it before a worker starts."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tunewright.config import ineffective
from tunewright.config.checks import (
    MAX_GRID_SIZE,
    check_campaign_goals,
    check_goals,
    check_grid,
    check_required_names,
)
from tunewright.config.file import SearchFile, data_files, error_context, with_overrides
from tunewright.config.shapes import Shapes, read_shapes
from tunewright.config.space import constraints_without, foreign_names, merged_space
from tunewright.core.errors import InputError
from tunewright.core.groups import is_group
from tunewright.core.objective import Objective
from tunewright.core.sampling import count, require_a_valid_point, try_constraints
from tunewright.core.space import Space
from tunewright.core.trainable import DeviceDescription, Evaluator, Placement, Trainable
from tunewright.core.trial import Params, Problem
from tunewright.core.validation import case_folded, validate
from tunewright.executors.package import hash_files
from tunewright.formats.yaml import read_document
from tunewright.ledger.metadata import ASK_AND_TELL, CALLABLE
from tunewright.trackers import Tracker
from tunewright_kernels.expressions import satisfies
from tunewright_trainables.registry import load_trainable

# How many shapes of each operation and type have their space checked beforehand.
_CHECKED_SHAPES = 6
_SAMPLED_SHAPES = 400


@dataclass(frozen=True)
class SearchPlan:
    """A search's space on one device and problem."""

    space: Space
    starts: list[Params]
    # The number of valid configurations, where it could be counted.
    size: int | None
    # What gains are measured against: the trainable's untuned configuration, or else `search.start`.
    default: Params | None = None


class _Caller(Trainable):
    """Stands for the program that runs a `Study`'s trials."""

    has_epochs = False

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def open(self, placement: Placement) -> Evaluator:
        raise InputError("is run by its caller; open it with `tunewright.Study`", "trainable")


class Search:
    def __init__(
        self, document: Any, folder: Path, origin: str | None, function: Callable[..., Any] | None = None
    ) -> None:
        """`origin` names the search in errors, and `folder` is where its relative paths start."""
        self.document, self.folder, self.origin = document, folder, origin
        self._warned: set[tuple[str, str]] = set()
        with self.error_context():
            self._file = file = validate(SearchFile, document)
            self.name = file.name or (Path(origin).stem if origin else "search")
            self.options, self.resources = file.search, file.resources
            self.max_profiles: int | None = file.max_profiles
            self.sampled_shapes = _SAMPLED_SHAPES if file.sampled_shapes is None else file.sampled_shapes
            self.environment = file.runtime_env.located(folder)
            with self.environment.providing():
                self.options.load_strategy(folder)
                self.trainable: Trainable = (
                    _Caller(file.settings)
                    if file.trainable == ASK_AND_TELL
                    else load_trainable(function or file.trainable, file.settings, folder)
                )
            self.trial = file.trial
            self.timeout = file.trial.timeout or self.trainable.timeout
            goals = file.objective or self.trainable.objective
            if isinstance(goals, dict) and list(goals) == ["at"]:
                goals = {**self.trainable.objective, **goals}
            self.objective = Objective.parse(goals, file.require, self.trainable.settings, file.space)
            check_goals(self.objective, self.options, self.trainable, str(file.trainable))
            space = case_folded(document, ["space"]).get("space") or {}
            self.trainable.groups = tuple(name for name, spec in space.items() if is_group(spec))
            named = self.objective.names.difference(file.space)
            self.trainable.judged_metrics = named.intersection(self.trainable.metrics or ())
            self.trainable.searched_for = self.objective
            if self.timed and 0 < (self.resources.gpus or 1) < 1:
                raise InputError("a timed kernel cannot share its GPU; use 1", "resources.gpus")
            self.files = sorted(
                {*self.trainable.files(), *data_files(file.files, folder), *self.environment.files()}
            )

    @classmethod
    def load(
        cls,
        source: str | Path | Mapping[str, Any],
        overrides: Mapping[str, Any] | None = None,
        *,
        ask_and_tell: bool = False,
    ) -> "Search":
        """With `ask_and_tell`, it needs no trainable."""

        def completed(document: Mapping[str, Any]) -> dict[str, Any]:
            defaults = {"trainable": ASK_AND_TELL} if ask_and_tell else {}
            return defaults | with_overrides(document, overrides or {})

        if isinstance(source, Mapping):
            source = case_folded(dict(source), ["trainable"])
            given = source.get("trainable")
            given = given.get("class") if isinstance(given, Mapping) else given
            if callable(given):
                return cls(completed({**source, "trainable": CALLABLE}), Path.cwd(), None, given)
            return cls(completed(source), Path.cwd(), None)
        with error_context(str(source)):
            document = read_document(Path(source))
            if not isinstance(document, dict):
                raise InputError(
                    "is not a search file; it needs `trainable:` and `space:` (see `tunewright init`)"
                )
            document = completed(document)
        return cls(document, Path(source).parent.resolve(), str(source))

    @property
    def timed(self) -> bool:
        return self.trainable.timed_metric is not None

    @property
    def repeats(self) -> int:
        """How often each finalist runs again on a fresh seed."""
        return 0 if ineffective.why_not_repeated(self._file, self.trainable) else self.options.repeat_count

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Of its sources and data, by path."""
        return hash_files(self.files)

    def trackers(self) -> list[Tracker]:
        with self.error_context():
            return self._file.trackers.trackers(self.folder)

    def error_context(self) -> Any:
        """Within it, an InputError names this search's file."""
        return error_context(self.origin)

    def problem(self) -> Problem | None:
        """What `run` times a kernel on."""
        self._warn(ineffective.in_a_single_search(self._file))
        with self.error_context():
            return self.trainable.problem()

    def problems(self) -> list[Problem]:
        """What `profile` tunes for: the distinct shapes of every operation and type."""
        problems = list(self._shapes.problems)
        with self.error_context():
            check_campaign_goals(self.objective, self.options)
        return problems

    def weights(self) -> dict[str, float]:
        """How much each problem counts, as a run records it."""
        return dict(self._shapes.weights)

    def why_unsupported(self, device: DeviceDescription | None, problem: Problem) -> str | None:
        """Why the device cannot run the problem at all: its memory, or a type that it lacks."""
        with self.error_context():
            return self.trainable.variant(problem).why_unsupported(device, problem)

    def constraints(self, device: DeviceDescription | None, problem: Problem) -> list[str]:
        """The file's own, less those that name what only its other templates have."""
        foreign = self._foreign_names(device, problem)
        return list(map(str, constraints_without(foreign, self._file.constraints)))

    def settings(self, problem: Problem) -> dict[str, Any]:
        """The settings as constraints see them: with this problem's type and layout, not a list."""
        return self.trainable.variant(problem).settings

    @property
    def has_shapes(self) -> bool:
        return self._file.shapes is not None

    def space(self, device: DeviceDescription | None, problem: Problem | None) -> tuple[Space, list[Params]]:
        """The space, and the trainable's own starting points."""
        file, trainable = self._file, self.trainable
        with self.error_context():
            if listed := trainable.listed_space([goal.metric for goal in self.objective.goals]):
                return listed.narrowed(file.space, file.constraints, trainable.settings), []
            trainable = trainable.variant(problem) if problem else trainable
            foreign, sizes = (self._foreign_names(device, problem), problem.sizes) if problem else (set(), {})
            own = trainable.space_on(device, problem, file.space)
            return merged_space(file, trainable, own, sizes, foreign), list(own.starts)

    def plan(
        self, device: DeviceDescription | None, problem: Problem | None, count_seconds: float = 1
    ) -> SearchPlan:
        space, starts = self.space(device, problem)
        is_grid = self.options.strategy_class.exhaustive
        with self.error_context():
            check_required_names(self.objective, self.trainable, space.names)
            require_a_valid_point(space)
            if is_grid and space.combinations > MAX_GRID_SIZE:
                # Counting can take seconds, and a sample shows most grids that are far too large.
                check_grid(space, try_constraints(space), self.options)
            size = count(space, max(count_seconds, 10) if is_grid else count_seconds)
            if size is None:
                try_constraints(space)
            if is_grid:
                check_grid(space, space.combinations if size is None else size, self.options)
            own = self.options.starts(space.names)
            for key, start in own.items():
                try:
                    space.encode(start)
                except InputError as error:
                    raise InputError(error.message, key) from None
            self._warn(ineffective.in_any_search(self._file, self.trainable, space, size))
        given = [*starts[:1], *own.values()]
        default = next((space.snap(params) for params in given if space.find(params) is not None), None)
        return SearchPlan(space, self.ordered_starts(starts, space), size, default)

    def ordered_starts(self, suggested: Sequence[Params], space: Space) -> list[Params]:
        """The user's own, then those that the trainable suggests, which a grid has no use for."""
        own = list(self.options.starts(space.names).values())
        return own if self.options.strategy_class.exhaustive else [*own, *suggested]

    def allows(self, device: DeviceDescription | None, problem: Problem, params: Params) -> bool:
        """Whether the file's own constraints hold."""
        constraints = self._file.constraints and self.constraints(device, problem)
        return satisfies(constraints, self.settings(problem) | problem.sizes | params)

    def check_all(self, problems: Sequence[Problem | None]) -> None:
        """The quick part of `plan`, on this machine's device, for a sample of the problems that fit it."""
        groups: dict[tuple[str, str] | None, list[Problem | None]] = {}
        for problem in problems:
            groups.setdefault((problem.operation, problem.dtype) if problem else None, []).append(problem)
        for group in groups.values():
            for problem in group[:: math.ceil(len(group) / _CHECKED_SHAPES)]:
                if not (problem and self.why_unsupported(None, problem)):
                    with self.error_context():
                        require_a_valid_point(self.space(None, problem)[0])

    def _warn(self, findings: ineffective.Findings) -> None:
        for finding in findings:
            if finding not in self._warned:
                self._warned.add(finding)
                logging.getLogger(__name__).warning("warning: %s: %s", *finding)

    @cached_property
    def _shapes(self) -> Shapes:
        with self.error_context():
            if not (kernels := self.trainable.variants()):
                raise InputError("only kernels have profiles; use `tunewright run`", "trainable")
            return read_shapes(self._file.shapes, kernels, self.folder)

    def _foreign_names(self, device: DeviceDescription | None, problem: Problem) -> set[str]:
        if len(self.trainable.variants()) == 1 or not (self._file.space or self._file.constraints):
            return set()
        with self.error_context():
            return foreign_names(self.trainable, device, problem, self._shapes.problems)
