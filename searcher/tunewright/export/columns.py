"""A run's trials as named columns, which the CSV export and the data frame share."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from tunewright.core.trial import Trial
from tunewright.export.results import Results

# The cell of a trial that has no such value, as opposed to a value of None.
ABSENT: Any = object()
_GROUPS = ("trial", "problem", "sizes", "params", "metrics", "outcome", "require", "layout")
_USERS_GROUPS = ("sizes", "params", "metrics")
_ALWAYS = (("trial", "number"), ("trial", "status"), ("outcome", "seconds"), ("outcome", "error"))
# A group, and a name in it.
_Key = tuple[str, str]


@dataclass(frozen=True)
class Column:
    group: str
    # No other column has it.
    name: str
    cells: list[Any]


def trial_columns(results: Results) -> list[Column]:
    count = len(results.trials)
    cells = {key: [ABSENT] * count for key in _ALWAYS}
    for row, trial in enumerate(results.trials):
        for key, value in _cells(trial).items():
            if key not in cells:
                cells[key] = [ABSENT] * count
            cells[key][row] = value
    first = next((name for group, name in cells if group == "metrics"), None)
    if first is not None and first not in [goal.metric for goal in results.objective.goals]:
        # Nothing else would show `replay` where the parameters end.
        cells["layout", "first_metric"] = [first] * count
    keys = sorted(cells, key=lambda key: _GROUPS.index(key[0]))
    names = distinct_names(keys)
    return [Column(key[0], names[key], cells[key]) for key in keys]


def distinct_names(keys: list[_Key]) -> dict[_Key, str]:
    """A parameter or a metric that shares its name gets its group in front. So does a size named as ours."""
    uses = Counter(name for _, name in keys)
    ours = {name for group, name in keys if group not in _USERS_GROUPS}
    taken, names = set(uses), {}
    for key in keys:
        group, name = key
        if name in ours if group == "sizes" else group in _USERS_GROUPS and uses[name] > 1:
            while name in taken:
                name = f"{group}.{name}"
            taken.add(name)
        names[key] = name
    return names


def _cells(trial: Trial) -> dict[_Key, Any]:
    groups: dict[str, dict[str, Any]] = {
        "trial": {"number": trial.number, "status": trial.status.value},
        "params": trial.params,
        "metrics": trial.metrics,
        "outcome": {"seconds": trial.seconds, "error": trial.error or ABSENT},
        "require": {"missed": "; ".join(trial.missed)} if trial.missed else {},
    }
    if problem := trial.problem:
        groups["problem"] = {
            "device": trial.device_kind,
            "operation": problem.operation,
            "dtype": problem.dtype,
        }
        groups["sizes"] = problem.sizes
    return {(group, name): value for group, values in groups.items() for name, value in values.items()}
