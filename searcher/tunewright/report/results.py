"""A run's results as the report reads them, with what several sections derive from them."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.groups import ungrouped
from tunewright.core.objective import Objective, comparison_groups
from tunewright.core.trial import Scope, Status, Trial
from tunewright.core.values import canonical
from tunewright.export.results import Results, with_lists
from tunewright.report.columns import Column, Levels, columns_of, levels_of
from tunewright.study.course import Course, course_of

_SHORTEST_PAUSE_SECONDS = 10.0
# Where the strategy or a worker's restart regularly takes long, that is the search's own time.
_USUAL_GAPS_IN_A_PAUSE = 10


class Clock:
    """A run's own time: seconds since its first trial began, without the pauses before each resume."""

    def __init__(
        self, trials: Sequence[Trial], sessions: Sequence[float] = (), taken_over: Container[int] = ()
    ) -> None:
        """`sessions` has each known start and resume. Trials that were `taken_over` took no time here."""
        self._taken_over = taken_over
        starts, ends = self._wall_times(trials)
        order = np.argsort(starts)
        starts, busy_until = starts[order], np.maximum.accumulate(ends[order])
        gaps = np.maximum(starts[1:] - busy_until[:-1], 0)
        session = np.searchsorted(sessions, busy_until)
        # Before the first known session, only its length tells a pause from a slow stretch.
        usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 1 else 0
        is_long = gaps > max(_SHORTEST_PAUSE_SECONDS, _USUAL_GAPS_IN_A_PAUSE * usual)
        is_pause = np.where(session[1:] > 0, np.diff(session) > 0, is_long)
        self._resumed_at = starts[1:][is_pause]
        # What to subtract from the wall clock in each session.
        self._offsets = np.cumsum([starts[0] if len(starts) else 0, *gaps[is_pause]])
        self.pauses: np.ndarray = self._resumed_at - self._offsets[1:]
        self.guesses_pauses = bool((is_pause & (np.diff(session) == 0)).any())
        self.paused_seconds = float(gaps[is_pause].sum())
        self.seconds = float(busy_until[-1] - self._offsets[-1]) if len(starts) else 0.0

    def spans(self, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
        """When each began and ended."""
        starts, ends = self._wall_times(trials)
        offsets = self._offsets[np.searchsorted(self._resumed_at, starts, side="right")]
        return starts - offsets, ends - offsets

    def _wall_times(self, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
        ends = np.array([trial.finished_at for trial in trials], dtype=float)
        return ends - [0 if trial.number in self._taken_over else trial.seconds for trial in trials], ends


class ReportedResults(Results):
    def __init__(
        self,
        folder: Path,
        facts: dict[str, Any],
        objective: Objective,
        trials: list[Trial],
        with_logs: Callable[[list[Trial]], list[Trial]],
        running: bool = False,
    ) -> None:
        """`trials` are in the order of their numbers, and may lack their logs until `with_logs` adds them."""
        self.objective, self.with_logs, self.running = objective, with_logs, running
        trials = with_lists(trials)
        self.succeeded = [trial for trial in trials if trial.ok]
        groups = comparison_groups(objective.rank(self.succeeded)).items()
        # Best first, as `tunewright best` has it. Vendors' libraries take no part.
        self.rankings = dict(sorted(groups, key=lambda group: min(trial.number for trial in group[1])))
        super().__init__(folder, facts, trials, [ranking[0] for ranking in self.rankings.values()])

    @property
    def is_campaign(self) -> bool:
        return self.metadata.is_campaign

    @property
    def course(self) -> Course:
        return course_of(self.metadata, len(self.trials), running=self.running)

    @property
    def goals_in_words(self) -> str:
        goals = ", ".join(f"{goal.direction} {goal.metric}" for goal in self.objective.goals)
        return f"{goals} at the best epoch" if self.objective.at_best else goals

    @property
    def ranked(self) -> list[Trial]:
        """Of a search that is no campaign, and so has one ranking."""
        return next(iter(self.rankings.values()), [])

    @cached_property
    def failed_scopes(self) -> dict[Scope, list[Trial]]:
        """The shapes on which none of our kernels worked, with their trials."""
        groups = comparison_groups(self.trials).items()
        return {scope: trials for scope, trials in groups if not any(trial.ok for trial in trials)}

    @cached_property
    def front(self) -> list[Trial]:
        return self.objective.front(self.ranked) if self.objective.further_goals else []

    @cached_property
    def default(self) -> Trial | None:
        """The trial that ran the default configuration, however it ended."""
        if (params := self.metadata.default) is None or self.is_campaign:
            return None
        alike = (trial for trial in self.trials if trial.params == params)
        return next((trial for trial in alike if canonical(trial.params) == canonical(params)), None)

    @cached_property
    def landmarks(self) -> dict[int, str]:
        """The trials that no thinning may drop, by number, with the look that each has in a chart."""
        marks = {self.default.number: "default"} if self.default else {}
        return marks | {trial.number: "best" for trial in self.winners}

    @cached_property
    def varied(self) -> list[Column]:
        """The parameters that differ among the successful trials."""
        return [column for column in columns_of([trial.params for trial in self.succeeded]) if column.varies]

    def levels(self, parameter: Column) -> Levels:
        return levels_of(parameter, ungrouped(self.metadata.document.get("space") or {}).get(parameter.name))

    @cached_property
    def clock(self) -> Clock:
        # Earlier releases recorded only when the latest session began.
        sessions = self.metadata.sessions or [*filter(None, [self.metadata.sitting_began_at])]
        return Clock(self.trials, sessions, self.metadata.taken_over)

    @cached_property
    def outcomes(self) -> Counter[str]:
        return Counter(map(outcome_of, self.trials))

    def values(self, trials: Iterable[Trial]) -> np.ndarray:
        """In the first goal."""
        return np.array([trial.metrics[self.objective.metric] for trial in trials], dtype=float)

    @property
    def sign(self) -> int:
        return self.objective.sign


def outcome_of(trial: Trial) -> str:
    """The statuses in four groups, each with its colour."""
    if trial.ok:
        return "missed" if trial.missed else "ok"
    return "pruned" if trial.status is Status.PRUNED else "failed"
