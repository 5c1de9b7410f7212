"""What the searches of one run share: the ledger, the workers and the trial numbers."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tunewright.core.objective import Objective
from tunewright.core.trial import Epoch, Job, Outcome, Params, Scope, Trial, describe
from tunewright.core.workers import Observer, Task, Workers
from tunewright.ledger import Ledger


@dataclass
class Session:
    ledger: Ledger
    workers: Workers
    objective: Objective
    seed: int
    observer: Observer = field(default_factory=Observer)

    def __post_init__(self) -> None:
        # Trials in flight when a run stopped left gaps in the numbers. Those are filled first.
        taken = self.ledger.numbers()
        self._free_numbers = (number for number in itertools.count() if number not in taken)
        self.next_number = next(self._free_numbers)

    def trials(self, scope: Scope) -> list[Trial]:
        """Without their logs, which can outweigh all else."""
        recorded = self.ledger.trials(scope.device_kind, scope.problem, logs=False)
        return list(map(self.objective.marked, recorded))

    def task(
        self,
        scope: Scope,
        params: Params,
        best_so_far: float | None,
        on_recorded: Callable[[Trial], None],
        stops_after: Callable[[Epoch], bool] | None = None,
    ) -> Task:
        """The next trial, which is recorded before anything else hears of its result."""
        number, self.next_number = self.next_number, next(self._free_numbers)

        def record(outcomes: list[Outcome], worker: str) -> None:
            outcome = self.objective.judge(outcomes[0], params)
            trial = Trial(
                number, params, **vars(outcome), finished_at=time.time(), worker=worker, **vars(scope)
            )
            self.ledger.add(trial)
            trial = self.objective.marked(trial)
            on_recorded(trial)
            self.observer.trial(trial)

        return Task(
            f"trial {number}: {describe(params)}",
            [Job(params, self.seed, scope.problem, best_so_far)],
            record,
            stops_after=stops_after,
        )
