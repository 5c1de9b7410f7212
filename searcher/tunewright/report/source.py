"""One run as the report reads it, with what several sections derive from it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.objective import Objective, comparison_groups
from tunewright.core.trial import Scope, Status, Trial, canonical
from tunewright.formats.yaml import parse_document
from tunewright.report.clock import Clock
from tunewright.report.columns import Column, columns_of


@dataclass(frozen=True)
class Source:
    folder: Path
    facts: dict[str, Any]
    objective: Objective
    # By number. Their logs may be missing until they go through `with_logs`.
    trials: list[Trial]
    with_logs: Callable[[list[Trial]], list[Trial]]
    running: bool = False

    @property
    def is_campaign(self) -> bool:
        return self.facts["command"] == "profile"

    @property
    def goals_in_words(self) -> str:
        return ", ".join(f"{goal.direction} {goal.metric}" for goal in self.objective.goals)

    @cached_property
    def succeeded(self) -> list[Trial]:
        """Those that miss `require` too."""
        return [trial for trial in self.trials if trial.ok]

    @cached_property
    def rankings(self) -> dict[Scope, list[Trial]]:
        """Best first, as `tunewright best` has it. Vendors' libraries take no part."""
        rankings = comparison_groups(self.objective.rank(self.succeeded))
        return dict(sorted(rankings.items(), key=lambda item: min(trial.number for trial in item[1])))

    @property
    def ranked(self) -> list[Trial]:
        """Of a search that is no campaign, and so has one ranking."""
        return next(iter(self.rankings.values()), [])

    @cached_property
    def front(self) -> list[Trial]:
        return self.objective.front(self.ranked) if self.objective.further_goals else []

    @cached_property
    def default(self) -> Trial | None:
        """The trial that ran the default configuration, however it ended."""
        if (params := self.facts.get("default")) is None or self.is_campaign:
            return None
        alike = (trial for trial in self.trials if trial.params == params)
        return next((trial for trial in alike if canonical(trial.params) == canonical(params)), None)

    @cached_property
    def landmarks(self) -> dict[int, str]:
        """The trials that no thinning may drop, by number, with the look that each has in a chart."""
        marks = {self.default.number: "default"} if self.default else {}
        return marks | {ranking[0].number: "best" for ranking in self.rankings.values()}

    @cached_property
    def varied(self) -> list[Column]:
        """The parameters that differ among the successful trials."""
        return [column for column in columns_of([trial.params for trial in self.succeeded]) if column.varies]

    @cached_property
    def space(self) -> dict[str, Any]:
        """As far as the search file spells it."""
        return parse_document(self.facts.get("search", "{}")).get("space") or {}

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.trials)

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
