"""The `replay` trainable: recorded results stand in for the device."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from tunewright.core.errors import InputError, suggest
from tunewright.core.listed_space import ListedSpace
from tunewright.core.trainable import Evaluator, Outline, Placement, Trainable
from tunewright.core.trial import Job, Metrics, Status, TrialFailure
from tunewright.core.validation import Section, validate
from tunewright.formats.recorded import Recorded, read_recorded


class _Settings(Section):
    file: str = Field(description="A table, a Kernel Tuner cache, KTT's output or T4 results.")
    parameters: list[str] | None = Field(
        None, description="A table's columns that are parameters. Default: those before its results."
    )


class Replay(Trainable):
    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self._settings = validate(_Settings, settings, "settings")
        self.settings = settings
        self._path = (folder / self._settings.file).resolve()
        self.recorded_table = Path(self._settings.file).name
        if not self._path.is_file():
            raise InputError(f"`{self._settings.file}` is no file; paths start at {folder}", "settings.file")
        # The search's metrics other than `value`, which tell a table's results from its parameters.
        self._named: list[str] = []
        self._recorded: Recorded | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recorded": None}  # a worker gets the file itself

    @property
    def objective(self) -> Mapping[str, str]:  # type: ignore[override]
        return {self._read(self._path).direction: "value"}

    @classmethod
    def outline(cls) -> Outline:
        return Outline(
            _Settings,
            Trainable.objective,
            space_note="The space depends on the data: it is the file's rows, which `space` may narrow.",
            objective_note="It is maximized if the file says that higher is better.",
        )

    def files(self) -> list[Path]:
        return [self._path]

    def listed_space(self, metrics: Sequence[str]) -> ListedSpace:
        if (named := [name for name in metrics if name != "value"]) != self._named:
            self._named, self._recorded = named, None
        recorded = self._read(self._path)
        for name in named:
            if name not in recorded.metrics:
                remedy = suggest(name, recorded.metrics)
                raise InputError(f"{self._path.name} has no metric `{name}`; {remedy}", "objective")
        return recorded.space()

    def open(self, placement: Placement) -> Evaluator:
        return _ReplayEvaluator(self._read(placement.path(self._path)))

    def _read(self, path: Path) -> Recorded:
        if self._recorded is None:
            self._recorded = read_recorded(path, self._named, self._settings.parameters)
        return self._recorded


class _ReplayEvaluator(Evaluator):
    def __init__(self, recorded: Recorded) -> None:
        self._recorded = recorded

    def evaluate(self, job: Job) -> Metrics:
        outcome = self._recorded.outcome_at(self._recorded.space().encode(job.params))
        if outcome.status is not Status.OK:
            # A pruned trial's last result is not replayed, and without one it counts as failed.
            status = Status.FAILED if outcome.status is Status.PRUNED else outcome.status
            raise TrialFailure(status, str(outcome.error))
        return outcome.metrics
