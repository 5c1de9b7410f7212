"""A trial: what is asked of a worker, and what came of it."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from tunewright.core.trial_files import trial_folder
from tunewright.core.values import canonical as canonical  # the first release had it here
from tunewright.core.values import listed

Params = dict[str, Any]
Metrics = dict[str, Any]
_MAX_ERROR_LENGTH = 2_000


class Status(StrEnum):
    OK = "ok"
    PRUNED = "pruned"
    INVALID = "invalid"
    BUILD_FAILED = "build_failed"
    WRONG_RESULT = "wrong_result"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CRASHED = "crashed"
    LOST = "lost"
    STOPPED = "stopped"


class TrialFailure(Exception):
    """Raised in a trial to end it with a particular status and no traceback."""

    def __init__(self, status: Status, message: str, log: str = "", *, restart: bool = False) -> None:
        """`restart` asks for a new process, as this one's memory or device is damaged."""
        super().__init__(message)
        self.restart = restart
        self.status = status
        self.log = log


@dataclass(frozen=True)
class Problem:
    """The work a kernel is timed on."""

    operation: str
    dtype: str
    sizes: dict[str, int]

    def __str__(self) -> str:
        return f"{self.operation} {self.dtype} {'x'.join(map(str, self.sizes.values()))}".rstrip()

    def __hash__(self) -> int:
        return hash((self.operation, self.dtype, frozenset(self.sizes.items())))


@dataclass(frozen=True)
class Scope:
    """The trials that compete in one ranking. For a model, that is all of them."""

    device_kind: str | None = None
    problem: Problem | None = None

    def __str__(self) -> str:
        return f"{self.problem} on {self.device_kind}"


@dataclass(frozen=True)
class Job:
    """One configuration to evaluate."""

    params: Params
    seed: int = 0
    problem: Problem | None = None
    best_so_far: float | None = None
    # The trial's, and above 0 which of its repeats this is. Without a number it has no folder.
    number: int | None = None
    repeat: int = 0


@dataclass(frozen=True)
class Outcome:
    status: Status
    metrics: Metrics = field(default_factory=dict)
    error: str | None = None
    log: str = ""
    epochs: list[Metrics] = field(default_factory=list)
    seconds: float = 0.0
    # Whether it began with files in its folder. `epochs` has only those since then.
    from_checkpoint: bool = False

    @classmethod
    def of_failure(cls, error: BaseException, seconds: float = 0.0) -> "Outcome":
        status, log, text = Status.FAILED, "", f"{type(error).__name__}: {text_of(error)}"
        if isinstance(error, TrialFailure):
            status, log, text = error.status, error.log, text_of(error)
        return cls(status, error=storable(text[:_MAX_ERROR_LENGTH]), log=storable(log), seconds=seconds)


def storable(text: str) -> str:
    """Without lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"


@dataclass(frozen=True)
class Epoch:
    """What a running trial has just yielded. The first is number 1."""

    number: int
    metrics: Metrics


@dataclass(frozen=True)
class Epochs:
    """What a running trial has reported since it was last heard from."""

    # How many came before these since it last started.
    first: int
    metrics: list[Metrics]
    from_checkpoint: bool = False


@dataclass(frozen=True)
class Trial:
    """A finished trial, as the ledger holds it."""

    number: int
    params: Params
    status: Status
    metrics: Metrics
    error: str | None = None
    log: str = ""
    epochs: list[Metrics] = field(default_factory=list)
    seconds: float = 0.0
    finished_at: float = 0.0
    worker: str = ""
    problem: Problem | None = None
    device_kind: str | None = None
    # Whether its metrics come from the closing, interleaved comparison of the fastest kernels.
    finalist: bool = False
    # The entries of `require` that it does not meet.
    missed: tuple[str, ...] = ()
    run_folder: Path = field(default=Path(), compare=False, repr=False)

    @property
    def dir(self) -> Path:
        """Has what it wrote, and its whole `log`. A trial that neither wrote nor printed has none."""
        return trial_folder(self.run_folder, self.number)

    @property
    def ok(self) -> bool:
        return self.status is Status.OK

    @property
    def scope(self) -> Scope:
        return Scope(self.device_kind, self.problem)

    @property
    def remark(self) -> str:
        """Why it cannot be the best, or nothing."""
        if self.error:
            return self.error
        if self.status is Status.PRUNED:
            return f"stopped after epoch {len(self.epochs)}"
        return f"misses {'; '.join(self.missed)}" if self.missed else ""

    def record(self) -> dict[str, Any]:
        """The JSON form that commands print."""
        record = {
            "number": self.number,
            "params": listed(self.params),
            "status": self.status.value,
            "metrics": self.metrics,
            "error": self.error,
            "seconds": self.seconds,
            "worker": self.worker,
        }
        extras = {
            "problem": self.problem and asdict(self.problem),
            "device": self.device_kind,
            "finalist": self.finalist,
            "missed": list(self.missed),
            "epochs": self.epochs,
            "log": self.log,
        }
        return record | {name: value for name, value in extras.items() if value}


def describe(values: dict[str, Any]) -> str:
    """Parameters or metrics on one line."""
    return " ".join(
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )
