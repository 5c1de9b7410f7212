"""Several runs side by side. Only those that measure the same thing share a ranking."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tunewright.core.objective import Objective
from tunewright.core.values import canonical
from tunewright.report.axes import goal_axis
from tunewright.report.chart import Chart, series_look
from tunewright.report.results import ReportedResults
from tunewright.report.sections.best import Measurement, difference, joint_spread, measured
from tunewright.report.sections.objective import add_best_so_far, empty_charts, improvements

_MOST_CONTESTS = 200
_ROUNDING = 1e-12


class Ground(NamedTuple):
    """What must be the same for two results to be ranked."""

    objective: str
    device_kind: str | None
    shape: str | None
    # A replay's timings are those of the device that the table was recorded on.
    recorded_table: str | None


@dataclass(frozen=True)
class Standing:
    # The run's place among those given.
    run: int
    best: Measurement
    # In words. Empty for the first, and for one that ties with it.
    behind: str


@dataclass(frozen=True)
class Contest:
    ground: Ground
    standings: list[Standing]
    charts: Sequence[Chart]
    # What else differs among its runs: what they measured, and where they were allowed to look.
    caveats: list[str]
    other_ground: list[str]

    @property
    def leaders(self) -> list[int]:
        return [standing.run for standing in self.standings if not standing.behind]


@dataclass(frozen=True)
class Comparison:
    contests: list[Contest]
    contest_count: int
    # The results of each run that is in no contest: none, if none of its trials succeeded.
    apart: dict[int, list[Ground]]
    # The fields of `Ground` that keep results apart, in words.
    differences: list[str]


def comparison(runs: Sequence[ReportedResults]) -> Comparison | None:
    if len(runs) < 2:
        return None
    grounds: dict[Ground, dict[int, Measurement]] = defaultdict(dict)
    for run, results in enumerate(runs):
        for scope, ranking in results.rankings.items():
            shape = str(scope.problem) if scope.problem else None
            ground = Ground(results.goals_in_words, scope.device_kind, shape, _recorded_table(results))
            grounds[ground][run] = measured(results, ranking[0])
    shared = {ground: bests for ground, bests in grounds.items() if len(bests) > 1}
    apart = {
        run: [ground for ground, bests in grounds.items() if run in bests]
        for run in range(len(runs))
        if not any(run in bests for bests in shared.values())
    }
    seen = [{ground[at] for ground in grounds} for at in range(len(Ground._fields))]
    differences = [
        name.replace("_", " ") for name, kinds in zip(Ground._fields, seen, strict=True) if len(kinds) > 1
    ]
    contests = [_contest(runs, *item) for item in list(shared.items())[:_MOST_CONTESTS]]
    return Comparison(contests, len(shared), apart, differences)


def _recorded_table(results: ReportedResults) -> str | None:
    if results.metadata.recorded_table is None:
        return None
    digest = "".join(results.metadata.hashes.values())[:6]
    return f"{Path(results.metadata.recorded_table).name} ({digest})"


def _contest(runs: Sequence[ReportedResults], ground: Ground, bests: dict[int, Measurement]) -> Contest:
    rivals = {run: runs[run] for run in bests}
    objective = next(iter(rivals.values())).objective
    order = sorted(bests, key=lambda run: objective.costs(bests[run].trial.metrics))
    standings = [Standing(run, bests[run], _behind(objective, bests[run], bests[order[0]])) for run in order]
    charts = [] if any(results.is_campaign for results in rivals.values()) else _charts(rivals)
    return Contest(ground, standings, charts, _differing(rivals, _conditions), _differing(rivals, _limits))


def _behind(objective: Objective, best: Measurement, leader: Measurement) -> str:
    """By the first goal in which the measurements tell the two apart."""
    noise = joint_spread(best, leader) or 0
    for goal in objective.goals:
        value, leading = (each.trial.metrics[goal.metric] for each in (best, leader))
        if not math.isclose(value, leading, rel_tol=_ROUNDING, abs_tol=noise):
            return difference(goal, value, leading) + f" in {goal.metric}" * (goal.metric != objective.metric)
        noise = 0
    return ""


def _conditions(results: ReportedResults) -> dict[str, Any]:
    metadata = results.metadata
    return {
        "trainable": metadata.trainable,
        "settings": metadata.settings,
        "require": sorted(map(_normalised, results.objective.require)),
    }


def _limits(results: ReportedResults) -> dict[str, Any]:
    document = results.metadata.document
    constraints = document.get("constraints") or []
    texts = [constraints] if isinstance(constraints, str) else constraints
    return {"constraints": sorted(map(_normalised, texts)), "space": document.get("space") or {}}


def _normalised(expression: Any) -> str:
    return "".join(str(expression).split())


def _differing(
    rivals: dict[int, ReportedResults], facts_of: Callable[[ReportedResults], dict[str, Any]]
) -> list[str]:
    first, *others = map(facts_of, rivals.values())
    return [name for name in first if any(canonical(each[name]) != canonical(first[name]) for each in others)]


def _charts(rivals: dict[int, ReportedResults]) -> Sequence[Chart]:
    runs = list(rivals.values())
    lows = [
        each.sign
        * improvements(np.array([t.number for t in each.ranked]), each.sign * each.values(each.ranked))[1]
        for each in runs
    ]
    charts = empty_charts(runs, goal_axis(runs[0].objective, np.concatenate(lows)))
    for run, results in rivals.items():
        add_best_so_far(charts, results, series_look(run))
    return charts
