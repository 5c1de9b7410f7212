"""Reads what `search.prior` names: earlier run folders and recorded tables."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.core.objective import Objective, comparison_groups
from tunewright.core.parameters import is_number
from tunewright.core.score import Prior
from tunewright.core.trial import Problem, Trial
from tunewright.formats.files import warn_about
from tunewright.formats.recorded import Recorded, read_recorded
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger import Ledger

MAX_PRIORS = 32
_SHAPES_PER_CAMPAIGN = 3
_SHOWN_NAMES = 8


class Priors:
    def __init__(self, paths: Sequence[Path], objective: Objective | None = None) -> None:
        """Each is ranked by `objective` if it has that metric, and else by its own."""
        if len(paths) > MAX_PRIORS:
            raise InputError(f"may name {MAX_PRIORS} runs or tables, not {len(paths)}; keep the most alike")
        self._sources = {path: _read(path, objective) for path in dict.fromkeys(paths)}

    def warn_of_useless(self, parameters: Collection[str]) -> None:
        """Names each that cannot steer a search over these parameters, and why."""
        for path, source in self._sources.items():
            own = {name: None for _, prior in source for params in prior.params for name in params}
            if all(cost is None for _, prior in source for cost in prior.costs):
                warn_about(path, "this prior has no effect, as none of its trials succeeded")
            elif own.keys().isdisjoint(parameters):
                warn_about(
                    path,
                    f"this prior has no effect, as it shares no parameter with the search: it has "
                    f"{_some(own)}, and the search has {_some(parameters)}; give them the same names",
                )

    def about(self, problem: Problem | None = None) -> list[Prior]:
        """Of a campaign, only the shapes nearest to `problem` speak."""
        return [
            prior
            for source in self._sources.values()
            for _, prior in sorted(source, key=lambda part: _distance(part[0], problem))[
                :_SHAPES_PER_CAMPAIGN
            ]
        ]


def priors_of(definition: Search) -> Priors:
    try:
        priors = Priors([definition.folder / name for name in definition.options.prior], definition.objective)
    except InputError as error:
        raise InputError(str(error), "search.prior", definition.origin) from None
    if definition.options.prior:
        # A space that cannot be made is reported by whoever plans the search.
        with suppress(InputError):
            priors.warn_of_useless(_parameters(definition))
    return priors


def _parameters(definition: Search) -> list[str]:
    problems = definition.problems() if definition.has_shapes else [definition.problem()]
    one_each = {problem.operation if problem else None: problem for problem in problems}
    spaces = (definition.space({} if problem else None, problem)[0] for problem in one_each.values())
    return list(dict.fromkeys(name for space in spaces for name in space.names))


def _some(names: Collection[str]) -> str:
    return ", ".join([*names][:_SHOWN_NAMES]) + ", ..." * (len(names) > _SHOWN_NAMES)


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
        values, direction = recorded.values, _direction(recorded, path, objective)
    goal = Objective("value", direction)
    return [(None, Prior(recorded.params, [value and goal.cost({"value": value}) for value in values]))]


def _direction(recorded: Recorded, path: Path, objective: Objective | None) -> str:
    """Which way the file's `value` points, where it lacks the search's metric by name."""
    if recorded.known_direction or not objective:
        return recorded.direction
    if objective.metric == "value":
        return objective.direction
    if not recorded.from_peer:
        return recorded.direction
    better = "higher" if objective.direction == "maximize" else "lower"
    warn_about(
        path, f"has no `{objective.metric}`, so its main result stands for that, and {better} is better"
    )
    return objective.direction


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
