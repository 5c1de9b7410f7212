"""What the searches of one run share: the ledger, the workers and the trial numbers."""

import itertools
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from tunewright.core.objective import Objective
from tunewright.core.trial import Epoch, Epochs, Job, Outcome, Params, Scope, Trial, describe
from tunewright.core.trial_files import REPEATS_NAME
from tunewright.core.workers import Observer, Task, Workers
from tunewright.ledger import Ledger, Started
from tunewright.ledger.metadata import Origin, RunMetadata
from tunewright.study.curve import Curve


@dataclass
class Session:
    ledger: Ledger
    workers: Workers
    objective: Objective
    seed: int
    observer: Observer = field(default_factory=Observer)
    # The priors' results that hold in a scope, and that this run lacks.
    known: Callable[[Scope], Sequence[tuple[Origin, Trial]]] = lambda _: ()

    def __post_init__(self) -> None:
        self._replaced = self.ledger.metadata().replaced
        taken = self.ledger.numbers()
        self._interrupted = {each.number: each for each in self.ledger.started() if each.number not in taken}
        taken |= self._interrupted.keys()
        # In format 1, interrupted trials left only gaps in the numbers. Those are filled first.
        self._free_numbers = (number for number in itertools.count() if number not in taken)
        self.next_number = next(self._free_numbers)

    def trials(self, scope: Scope) -> list[Trial]:
        """Without their logs, which can outweigh all else, and without those that a retry replaces."""
        recorded = self.ledger.trials(scope.device_kind, scope.problem, logs=False)
        return [self.objective.marked(trial) for trial in recorded if trial.number not in self._replaced]

    def before_repeats(self, trial: Trial) -> Trial:
        """The search saw a finalist's first result, and goes on from that."""
        first = self.objective.was_repeated(trial) and self.ledger.trial(trial.number)
        return self.objective.marked(first) if first else trial

    def take_over(self, scope: Scope) -> None:
        """Records the `known` results as trials of this run, with copies of their files."""
        origins, trials = {}, []
        for origin, theirs in self.known(scope):
            trial = replace(
                theirs,
                number=self.next_number,
                finished_at=time.time(),
                worker="prior",
                run_folder=self.ledger.folder,
            )
            self.next_number = next(self._free_numbers)
            if theirs.dir.is_dir():
                shutil.copytree(theirs.dir, trial.dir, symlinks=True, dirs_exist_ok=True)
                shutil.rmtree(trial.dir / REPEATS_NAME, ignore_errors=True)
            origins[trial.number] = origin
            trials.append(trial)
        if trials:
            taken_over = self.ledger.metadata().taken_over | origins
            self.ledger.record_with(RunMetadata(taken_over=taken_over), finished=trials)
            runs = ", ".join(dict.fromkeys(origin.run for origin in origins.values()))
            self.observer.notice(
                f"Took over {len(trials)} known result{'s' * (len(trials) > 1)} from {runs}, "
                "at no cost to the budget."
            )

    def interrupted(self, scope: Scope) -> list[Started]:
        """The trials that were in flight when an earlier session stopped, and have not started again."""
        return [trial for trial in self._interrupted.values() if trial.scope == scope]

    def finish_interrupted(self, scope: Scope) -> None:
        self.take_over(scope)
        tasks = (self.task_of(trial, None, lambda _: None) for trial in self.interrupted(scope))
        self.workers.run(lambda: next(tasks, None), scope.device_kind)

    def start(self, scope: Scope, params: Params) -> Started:
        """Gives a new trial its number, and records it."""
        self.ledger.start(trial := Started(self.next_number, scope, params))
        self.next_number = next(self._free_numbers)
        return trial

    def task(
        self,
        scope: Scope,
        params: Params,
        best_so_far: float | None,
        on_recorded: Callable[[Trial], None],
        stops_after: Callable[[Epoch], bool] | None = None,
    ) -> Task:
        return self.task_of(self.start(scope, params), best_so_far, on_recorded, stops_after)

    def task_of(
        self,
        started: Started,
        best_so_far: float | None,
        on_recorded: Callable[[Trial], None],
        stops_after: Callable[[Epoch], bool] | None = None,
    ) -> Task:
        """Its result is recorded before anything else hears of it."""
        number, scope, params = started
        was_interrupted = self._interrupted.pop(number, None)
        curve = Curve(self.ledger.epochs(number) if was_interrupted else [], self.objective)

        def on_epochs(new: Epochs) -> bool:
            self.ledger.add_epochs(number, epochs := curve.extend(new))
            return bool(stops_after and list(map(stops_after, epochs))[-1])

        def record(outcomes: list[Outcome], worker: str) -> None:
            outcome = self.objective.judge(curve.completed(outcomes[0]), params)
            trial = Trial(
                *(
                    number,
                    params,
                    outcome.status,
                    outcome.metrics,
                    outcome.error,
                    outcome.log,
                    outcome.epochs,
                ),
                *(outcome.seconds, time.time(), worker, scope.problem, scope.device_kind),
                run_folder=self.ledger.folder,
            )
            self.ledger.add(trial)
            trial = self.objective.marked(trial)
            on_recorded(trial)
            self.observer.trial(trial)

        return Task(
            f"trial {number}: {describe(params)}",
            [Job(params, self.seed, scope.problem, best_so_far, number)],
            record,
            on_epochs=on_epochs,
            pausing=stops_after is not None,
        )
