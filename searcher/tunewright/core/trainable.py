"""What a trainable implements.

A `Trainable` is built on the driver from the search file's settings. It checks them, imports
nothing heavy and is pickled to each worker. There `open` gives the `Evaluator`, which lives in
a killable child process and serves many trials.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunewright.core.errors import InputError
from tunewright.core.trial import Job, Metrics, Params, Problem, Trial, TrialFailure
from tunewright_kernels.tuning_space import TuningSpace

# Every trial's process imports this module, and these would double the time that it takes to start.
if TYPE_CHECKING:
    from tunewright.core.listed_space import ListedSpace
    from tunewright.core.objective import Objective
    from tunewright.core.options import Resources
    from tunewright.core.validation import Section

DeviceDescription = dict[str, Any]
# The metrics that a kernel, and a served model, are timed by.
TIME, LATENCY = "time_ms", "latency_ms"
SpaceSpec = TuningSpace


def hardware_of(device: DeviceDescription) -> str:
    """Equal, within a machine, for devices that disturb each other's timings."""
    return "cpu" if device["type"] == "cpu" else device.get("card") or device["id"]


class UnsupportedProblem(InputError):
    """A sound problem that this device cannot run: it is too big, or of a type that the device lacks."""


class Misdescribed(InputError):
    """A mistake in the search file that only a worker can see. It ends the search, and costs no trial."""

    # Other configurations to try first. If one is free of the mistake, only this trial's result is wrong.
    witnesses: Sequence[Job] = ()


@dataclass(frozen=True)
class Outline:
    """What is known of a built-in without settings, data or a device: for `list` and the JSON Schema."""

    settings: type[Section]
    objective: Mapping[str, str]
    space: Mapping[str, Any] = field(default_factory=dict)
    # The settings that `space` may name too.
    searchable: Sequence[str] = ()
    other_parameters: bool = True
    other_settings: bool = False
    # What the space and the objective depend on.
    space_note: str = ""
    objective_note: str = ""


@dataclass(frozen=True)
class DeviceWish:
    """What a trainable that times kernels asks of its device."""

    # An id as the whole machine numbers its devices, or part of a name.
    choice: str | None = None
    backend: str | None = None


@dataclass(frozen=True)
class Placement:
    """What a worker holds. An assigned GPU is the only one that its process can see."""

    cpus: int
    gpus: float = 0
    # "gpu" or "cpu" where the search file asks for one; None takes the best in sight.
    device_type: str | None = None
    root: Path = Path("/")
    # The one to time kernels on, as the whole machine lists it. None takes the best in sight.
    device: DeviceDescription | None = None

    def path(self, original: Path) -> Path:
        """Where this worker has the file or folder that the driver knows as `original`."""
        return self.root / original.relative_to("/")


class Evaluator(ABC):
    # Its process is replaced between trials once it has grown by this much.
    growth_limit_mb: float | None = None
    # Whether other processes should `compile` its jobs' `compilations` ahead of their trials.
    compiles_ahead = False

    @abstractmethod
    def evaluate(self, job: Job) -> Any:
        """A number, a dict of metrics, or an iterator over such dicts, one per epoch."""

    def describe_device(self) -> DeviceDescription | None:
        """The device that its trials time kernels on, if they do."""
        return None

    def set_up(self, job: Job) -> None:  # noqa: B027
        """Makes the inputs and the reference of the job's problem. An error here ends the search."""

    def compilations(self, jobs: Sequence[Job]) -> list[Any]:
        """The distinct binaries that these jobs need and that no earlier job did."""
        return []

    def compile(self, compilation: Any) -> None:  # noqa: B027
        """Puts one of those in the cache on disk. It is called in other processes, side by side."""

    def compare(self, jobs: Sequence[Job]) -> list[Metrics | TrialFailure]:
        """Times the jobs again, interleaved, so that drift of the machine hits all alike."""
        raise NotImplementedError(f"{type(self).__name__} has no `compare`")


class Trainable(ABC):
    """Raises InputError, with a key such as `settings.folds`, for whatever the user got wrong."""

    settings: dict[str, Any]
    objective: Mapping[str, str] = {"minimize": "value"}
    # The metrics it reports, where they are known before it runs.
    metrics: Sequence[str] | None = None
    timeout: float | None = None
    # How the name of what `write_model` writes must end: "" for any name, None if it has no model.
    model_suffix: str | None = None
    # None if it times no kernels.
    device_wish: DeviceWish | None = None
    # The metric that it times on a device, which it then has to itself. The best trials are timed again.
    timed_metric: str | None = None
    # The fields of a `timing.Method`. A resumed run puts back those that it began with.
    timing_method: Mapping[str, Any] = {}
    # Those of its `metrics` that the search's objective and requirements name.
    judged_metrics: Set[str] = frozenset()
    # The names under `space` that are groups of parameters.
    groups: tuple[str, ...] = ()
    # The search's objective, for one that has to pick its metrics out of other output.
    searched_for: Objective | None = None
    # Whether a trial may report epochs, and so be stopped early.
    has_epochs = True
    # The name of the table whose results it gives, if it measures nothing itself.
    recorded_table: str | None = None

    @classmethod
    def outline(cls) -> Outline:
        from tunewright.core.validation import Section

        return Outline(Section, cls.objective, other_settings=True)

    def files(self) -> list[Path]:
        """The absolute paths of its sources and data, to be hashed and sent to the workers."""
        return []

    def default_space(self) -> SpaceSpec:
        return SpaceSpec()

    def space_on(
        self, device: DeviceDescription | None, problem: Problem | None, given: Mapping[str, Any]
    ) -> SpaceSpec:
        """Its space for that device and problem. `given` is the search file's `space`."""
        return self.default_space()

    def epochs(self, params: Params) -> int | None:
        """How many a trial runs if it is not stopped, where that is known beforehand."""
        return None

    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem | None:
        """What a kernel is timed on."""
        return None

    def variants(self) -> list[KernelTrainable]:
        """One kernel for each operation and type that the search file lists."""
        return []

    def variant(self, problem: Problem) -> KernelTrainable:
        """The one among them whose problem this is."""
        return self.variants()[0]

    def why_unmeasured(self, device: DeviceDescription, metric: str) -> str | None:
        """Why that device cannot give one of its `metrics`."""
        return None

    def listed_space(self, metrics: Sequence[str]) -> ListedSpace | None:
        """The only configurations that it can evaluate, if so limited, in a search for `metrics`."""
        return None

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:  # noqa: B027
        """Refuses an entry of the user's `space`, given its choices or the ends of its range."""

    def check_names(self, parameters: Iterable[str]) -> None:  # noqa: B027
        """Refuses settings that refer to a parameter which the space lacks."""

    def check_together(self, varied: Mapping[str, Sequence[Any]]) -> None:  # noqa: B027
        """Refuses parameters and settings that do not suit each other. `varied` is as below."""

    def check_resources(self, resources: Resources, varied: Mapping[str, Sequence[Any]]) -> None:  # noqa: B027
        """Refuses resources that do not suit it. `varied` has each parameter's choices or range's ends."""

    def result_files(self, trials: Sequence[Trial]) -> dict[str, str]:
        """Texts by file name, which the driver writes to the run's folder as the search ends."""
        return {}

    def write_model(self, params: Params, seed: int, path: Path, placement: Placement) -> None:
        """Trains that configuration and writes it to `path`, which does not exist, as a file or a folder."""
        raise InputError("has no model to export", "trainable")

    @abstractmethod
    def open(self, placement: Placement) -> Evaluator: ...


class ServedTrainable(Trainable):
    """A model that is timed on kernels. It has a device to itself, which shapes its space."""

    device_wish: DeviceWish | None = DeviceWish()
    timed_metric = LATENCY

    def space_on(
        self, device: DeviceDescription | None, problem: Problem | None, given: Mapping[str, Any]
    ) -> SpaceSpec:
        return self.device_space(device, given)

    @abstractmethod
    def device_space(self, device: DeviceDescription | None, given: Mapping[str, Any]) -> SpaceSpec:
        """`device` is as for a kernel, and `given` is the search file's `space`."""


class KernelEvaluator(Evaluator):
    # `kind` is equal for devices whose timings may compete; `id` is unique within a machine.
    device: DeviceDescription
    compiles_ahead = True

    def describe_device(self) -> DeviceDescription:
        return self.device

    @abstractmethod
    def compare(self, jobs: Sequence[Job]) -> list[Metrics | TrialFailure]: ...


class KernelTrainable(Trainable):
    """A timed kernel: it has a device to itself, and its space depends on that device."""

    objective: Mapping[str, str] = {"minimize": TIME}
    timeout: float | None = 60
    device_wish: DeviceWish | None = DeviceWish()
    timed_metric = TIME
    has_epochs = False

    def space_on(
        self, device: DeviceDescription | None, problem: Problem | None, given: Mapping[str, Any]
    ) -> SpaceSpec:
        assert problem
        return self.device_space(device, problem)

    def variants(self) -> list[KernelTrainable]:
        return [self]

    @property
    def source(self) -> dict[str, Any] | None:
        """What a profiles file must carry to run it. None for a kernel that `Library` has built in."""
        return None

    @property
    def operation(self) -> str:
        return self.problem().operation

    @property
    def size_names(self) -> Sequence[str]:
        """The sizes that are not worked out from others."""
        return [name for name, size in self.settings.get("sizes", {}).items() if not isinstance(size, str)]

    def takes(self, size_names: Set[str]) -> bool:
        """Whether a shape with these sizes, in lower case, is meant for this kernel."""
        return True

    @abstractmethod
    def problem(self, shape: Mapping[str, Any] | None = None) -> Problem:
        """The problem in the settings, with the sizes in `shape` in place of theirs."""

    @abstractmethod
    def device_space(self, device: DeviceDescription | None, problem: Problem) -> SpaceSpec:
        """The space on `device`. To check a file with: for None, on this machine's; for {}, on any."""

    def why_unsupported(self, device: DeviceDescription | None, problem: Problem) -> str | None:
        """The message of the UnsupportedProblem that `device_space` raises, if it does."""
        try:
            self.device_space(device, problem)
        except UnsupportedProblem as error:
            return error.message
        return None

    def vendor_profiles(self, device: DeviceDescription, problem: Problem) -> list[Params]:
        """The libraries on that device that may compete in a campaign, each as `{"vendor": NAME}`."""
        return []

    @abstractmethod
    def open(self, placement: Placement) -> KernelEvaluator: ...
