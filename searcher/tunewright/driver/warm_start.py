"""Reads what `search.prior` names: earlier run folders and recorded tables."""

import math
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.core.objective import Objective, comparison_groups
from tunewright.core.parameters import is_number
from tunewright.core.score import Prior
from tunewright.core.trial import Problem, Trial
from tunewright.formats.recorded import read_recorded
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger import Ledger

MAX_PRIORS = 32
_SHAPES_PER_CAMPAIGN = 3


class Priors:
    def __init__(self, paths: Sequence[Path], objective: Objective | None = None) -> None:
        """Each is ranked by `objective` if it has that metric, and else by its own."""
        if len(paths) > MAX_PRIORS:
            raise InputError(f"may name {MAX_PRIORS} runs or tables, not {len(paths)}; keep the most alike")
        self._sources = [_read(path, objective) for path in dict.fromkeys(paths)]

    def about(self, problem: Problem | None = None) -> list[Prior]:
        """Of a campaign, only the shapes nearest to `problem` speak."""
        return [
            prior
            for source in self._sources
            for _, prior in sorted(source, key=lambda part: _distance(part[0], problem))[
                :_SHAPES_PER_CAMPAIGN
            ]
        ]


def priors_of(definition: Search) -> Priors:
    try:
        return Priors([definition.folder / name for name in definition.options.prior], definition.objective)
    except InputError as error:
        raise InputError(str(error), "search.prior", definition.origin) from None


def _read(path: Path, objective: Objective | None) -> list[tuple[Problem | None, Prior]]:
    if not path.exists():
        raise InputError("does not exist; name a run folder or a recorded table", file=str(path))
    if path.is_dir() or path.name == LEDGER_NAME:
        return _from_run(path if path.is_dir() else path.parent, objective)
    recorded = read_recorded(path, [goal.metric for goal in objective.goals] if objective else [])
    if objective and objective.metric != "value" and objective.metric in recorded.metrics:
        outcomes = map(recorded.outcome_at, recorded.space().rows)
        values = [None if each.error else each.metrics.get(objective.metric) for each in outcomes]
        direction = objective.direction
    else:
        values = recorded.values
        is_ours = objective and objective.metric == "value" and recorded.direction == "minimize"
        direction = objective.direction if objective and is_ours else recorded.direction
    goal = Objective("value", direction)
    return [(None, Prior(recorded.params, [value and goal.cost({"value": value}) for value in values]))]


def _from_run(folder: Path, objective: Objective | None) -> list[tuple[Problem | None, Prior]]:
    with Ledger.open(folder) as ledger:
        own, trials = ledger.metadata().goals, ledger.trials(logs=False)
    trials = sorted(map(own.marked, trials), key=lambda trial: trial.number)
    if not objective or not all(
        is_number(trial.metrics.get(objective.metric)) for trial in trials if trial.ok
    ):
        objective = own
    return [
        (scope.problem, _by_place(group, objective)) for scope, group in comparison_groups(trials).items()
    ]


def _by_place(trials: Sequence[Trial], objective: Objective) -> Prior:
    """Places stand in for costs, so that a finalist leads as it did in its own run. Equal costs share one."""
    goal = objective.goals[0]

    def standing(trial: Trial) -> tuple[float, float]:
        return objective.gap(trial.metrics, trial.params), goal.cost(trial.metrics)

    places: dict[tuple[float, float], int] = {}
    for key in sorted(map(standing, goal.rank(trials)), key=itemgetter(0)):
        places.setdefault(key, len(places))
    costs = [places[standing(trial)] if trial.ok else None for trial in trials]
    return Prior([trial.params for trial in trials], costs)


def _distance(one: Problem | None, other: Problem | None) -> tuple[bool, bool, float]:
    if not (one and other):
        return False, False, 0
    shared = one.sizes.keys() & other.sizes.keys()
    apart = sum(abs(math.log1p(abs(one.sizes[name])) - math.log1p(abs(other.sizes[name]))) for name in shared)
    return one.operation != other.operation, one.dtype != other.dtype, apart
