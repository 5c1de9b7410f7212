"""How a search hands out work and tells of its progress, with no word of Ray or terminals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tunewright.core.errors import TunewrightError
from tunewright.core.objective import Objective
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Epochs, Job, Outcome, Status, Trial


@dataclass(frozen=True)
class Task:
    """One job, or with `interleaved` several kernels to be timed against each other."""

    label: str
    jobs: Sequence[Job]
    # Gets an outcome for each job, and the worker's name.
    on_done: Callable[[list[Outcome], str], None]
    interleaved: bool = False
    # Hears of a trial's epochs while it runs, and says whether it should stop there.
    on_epochs: Callable[[Epochs], bool] = field(default=lambda _: False)
    # Whether it may say so. The trial then waits for it after each epoch.
    pausing: bool = False
    # Workers that compile ahead take no more than this many between them, or the strategy would guess blind.
    max_unfinished: int | None = None
    # Whether the search has ended while the task waited behind others. It is then dropped.
    withdrawn: Callable[[], bool] = field(default=lambda: False)


class Workers(Protocol):
    # The URL of the page on which they can be watched.
    dashboard: str | None = None

    def devices(self) -> list[DeviceDescription]:
        """One device of each kind at hand, after waiting for the first worker; none for a model."""
        return []

    def run(self, next_task: Callable[[], Task | None], device_kind: str | None = None) -> None:
        """Keeps the workers busy until `next_task` has nothing and no task is running."""
        raise TunewrightError("there are no workers")

    def meter(self, run: str, recorded: Mapping[Status, int]) -> "Observer":
        """What turns the run's progress into the cluster's metrics, counting on from `recorded`."""
        return Observer()


class Observer:
    """Hears of a search's progress. This one stays silent."""

    def notice(self, text: str) -> None:
        pass

    def workers(self, names: Sequence[str]) -> None:
        """Those that are up, whenever one comes or goes."""

    def imported(self, digests: Mapping[str, str]) -> None:
        """Modules of the user's that a trial's process has imported, before that trial is recorded."""

    def begin(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        pass

    def trial(self, trial: Trial) -> None:
        pass

    def end(self) -> None:
        pass

    def revised(self, best: Trial | None) -> None:
        """After `end`, once the finalists have been measured again."""


class Observers(Observer):
    """Passes all it hears on to its members."""

    def __init__(self, *members: Observer) -> None:
        self.members = list(members)

    def notice(self, text: str) -> None:
        for member in self.members:
            member.notice(text)

    def workers(self, names: Sequence[str]) -> None:
        for member in self.members:
            member.workers(names)

    def imported(self, digests: Mapping[str, str]) -> None:
        for member in self.members:
            member.imported(digests)

    def begin(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        for member in self.members:
            member.begin(title, total, objective, earlier)

    def trial(self, trial: Trial) -> None:
        for member in self.members:
            member.trial(trial)

    def end(self) -> None:
        for member in self.members:
            member.end()

    def revised(self, best: Trial | None) -> None:
        for member in self.members:
            member.revised(best)
