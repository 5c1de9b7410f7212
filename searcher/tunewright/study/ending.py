"""What ends a search before its trials are used up: its time, its target and its patience."""

import time

from tunewright.core.objective import no_worse
from tunewright.core.options import SearchOptions
from tunewright.core.score import Score
from tunewright.core.trial import Trial, describe
from tunewright.study.session import Scope, Session

NOTICEABLE_GAIN = 0.02
_SECONDS_BETWEEN_SAVES = 1.0


class Clock:
    """A search's running time over all its sittings. Starting the workers is no part of it."""

    def __init__(self, session: Session, scope: Scope) -> None:
        self._ledger, self._fact = session.ledger, f"seconds {scope}" if scope.problem else "seconds"
        self._before = self._saved = self._ledger.facts().get(self._fact, 0.0)
        self._since: float | None = None

    @property
    def seconds(self) -> float:
        return self._before + (0 if self._since is None else time.monotonic() - self._since)

    def note(self, trial: Trial) -> None:
        if self._since is None:
            self._since = time.monotonic() - trial.seconds
        if self.seconds - self._saved >= _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        self._saved = self.seconds
        self._ledger.set_facts(**{self._fact: self._saved})


class Ending:
    def __init__(self, session: Session, scope: Scope, options: SearchOptions, patience: int | None) -> None:
        self._objective, self._options = session.objective, options
        self._patience = options.patience or patience
        # Timings are noisy, so the last percent is no improvement.
        self._margin = NOTICEABLE_GAIN if scope.problem else 0.0
        self._leaders: list[Score] = []
        self._on_target: Trial | None = None
        self.clock = Clock(session, scope)
        self.trials_without_gain = 0

    def learn(self, trial: Trial, score: Score | None) -> None:
        self.trials_without_gain += 1
        if score is None:
            return
        if self._patience and self._improves(score):
            self.trials_without_gain = 0
        objective, target = self._objective, self._options.target
        judged = target is not None and not score.shortfall and self._on_target is None
        if judged and score.costs[0] <= objective.cost({objective.metric: target}):
            self._on_target = trial

    def reason(self, running: int = 0) -> str | None:
        """Why no further trial should start, if so. Running trials count against the patience."""
        if trial := self._on_target:
            value = describe({self._objective.metric: trial.metrics[self._objective.metric]})
            return f"trial {trial.number} reached `search.target` ({self._options.target:g}) with {value}"
        if self._is_out_of_time():
            return f"`search.time` ({self._options.time:g} s) is used up"
        if self._patience and self.trials_without_gain + running >= self._patience:
            source = " (`search.patience`)" if self._options.patience else ""
            return f"no improvement in the last {self.trials_without_gain} of its trials{source}"
        return None

    def is_final(self) -> bool:
        """Whether it has ended in a way that no further result can undo."""
        return self._on_target is not None or self._is_out_of_time()

    def _is_out_of_time(self) -> bool:
        return self._options.time is not None and self.clock.seconds >= self._options.time

    def _improves(self, score: Score) -> bool:
        """Whether it comes nearer to the requirements, or extends the front."""
        if any(_covers(leader, score) for leader in self._leaders):
            return False
        handicapped = Score(score.shortfall, tuple(cost + self._margin * abs(cost) for cost in score.costs))
        noticeable = not any(_covers(leader, handicapped) for leader in self._leaders)
        self._leaders = [score, *(leader for leader in self._leaders if not _covers(score, leader))]
        return noticeable


def _covers(one: Score, other: Score) -> bool:
    if one.shortfall != other.shortfall:
        return one.shortfall < other.shortfall
    return no_worse(one.costs, other.costs)
