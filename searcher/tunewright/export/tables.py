"""The best configurations as YAML or JSON, and all trials as CSV or a pandas DataFrame."""

import csv
import io
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunewright.core.nesting import flattened
from tunewright.core.trial import Status, Trial
from tunewright.export.results import Results
from tunewright.formats.files import write_text
from tunewright.formats.yaml import dump_document

if TYPE_CHECKING:
    import pandas as pd

# The cell of a trial that has no such value, as opposed to a value of None.
ABSENT: Any = object()
_GROUPS = ("trial", "problem", "sizes", "params", "metrics", "outcome", "require", "history", "layout")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_USERS_GROUPS = ("sizes", "params", "metrics")
_ALWAYS = (("trial", "number"), ("trial", "status"), ("outcome", "seconds"), ("outcome", "error"))
# A group, and a name in it.
_Key = tuple[str, str]


@dataclass(frozen=True)
class TrialColumn:
    group: str
    # No other column has it.
    name: str
    cells: list[Any]


def trial_columns(results: Results) -> list[TrialColumn]:
    count = len(results.trials)
    cells = {key: [ABSENT] * count for key in _ALWAYS}
    for row, trial in enumerate(results.trials):
        for key, value in _cells(trial, results.metadata.replaced.get(trial.number)).items():
            if key not in cells:
                cells[key] = [ABSENT] * count
            cells[key][row] = value
    first = next((name for group, name in cells if group == "metrics"), None)
    if first is not None and first not in [goal.metric for goal in results.objective.goals]:
        # Nothing else would show `replay` where the parameters end.
        cells["layout", "first_metric"] = [first] * count
    keys = sorted(cells, key=lambda key: _GROUPS.index(key[0]))
    names = distinct_names(keys)
    return [TrialColumn(key[0], names[key], cells[key]) for key in keys]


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


def _cells(trial: Trial, replaced_by: int | None) -> dict[_Key, Any]:
    groups: dict[str, dict[str, Any]] = {
        "trial": {"number": trial.number, "status": trial.status.value},
        "params": trial.params,
        "metrics": flattened(trial.metrics),
        "outcome": {"seconds": trial.seconds, "error": trial.error or ABSENT},
        "require": {"missed": "; ".join(trial.missed)} if trial.missed else {},
        "history": {} if replaced_by is None else {"replaced_by": replaced_by},
    }
    if problem := trial.problem:
        groups["problem"] = {
            "device": trial.device_kind,
            "operation": problem.operation,
            "dtype": problem.dtype,
        }
        groups["sizes"] = problem.sizes
    return {(group, name): value for group, values in groups.items() for name, value in values.items()}


def write_yaml(results: Results, path: Path) -> None:
    write_text(path, dump_document(_best_configs(results)))


def write_json(results: Results, path: Path) -> None:
    write_text(path, json.dumps(_best_configs(results), indent=2) + "\n")


def _best_configs(results: Results) -> dict[str, Any]:
    heading = {
        name: getattr(results.metadata, name) for name in ("name", "trainable", "objective", "settings")
    }
    if results.metadata.is_campaign:
        return heading | {"best": list(map(_summary, results.winners))}
    best = heading | _summary(results.winners[0])
    if len(results.objective.goals) == 1:
        return best
    front = results.objective.front(trial for trial in results.trials if not trial.missed)
    return best | {"front": list(map(_summary, front))}


def _summary(trial: Trial) -> dict[str, Any]:
    kept = ("number", "problem", "device", "params", "metrics")
    return {key: value for key, value in trial.record().items() if key in kept}


def write_csv(results: Results, path: Path) -> None:
    table = trial_columns(results)
    rows = zip(*(column.cells for column in table), strict=True)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_as_text(column.name) for column in table)
    writer.writerows(["" if cell is ABSENT else _as_text(cell) for cell in row] for row in rows)
    write_text(path, text.getvalue())


def _as_text(cell: Any) -> str:
    if not isinstance(cell, str):
        return json.dumps(cell)
    # The apostrophe keeps a spreadsheet from running the text as a formula.
    return f"'{cell}" if _FORMULA.match(cell) else cell


def to_dataframe(results: Results) -> "pd.DataFrame":
    import pandas as pd

    # These keep their types when they hold no value.
    own_types = {
        ("trial", "number"): "int64",
        ("trial", "status"): pd.CategoricalDtype([status.value for status in Status]),
        ("outcome", "seconds"): "float64",
        ("outcome", "error"): "string",
    }
    series = {}
    for column in trial_columns(results):
        if column.group != "layout":
            cells = [None if cell is ABSENT else cell for cell in column.cells]
            dtype = own_types.get((column.group, column.name)) or _dtype(cells)
            series[column.name] = pd.Series(cells, dtype=dtype)
    return pd.DataFrame(series)


def _dtype(cells: list[Any]) -> str:
    """One that changes no value. Left to itself, pandas makes floats of whole numbers with a gap."""
    types = set(map(type, cells))
    has_gaps = type(None) in types
    types.discard(type(None))
    if types == {bool}:
        return "boolean" if has_gaps else "bool"
    if types == {str}:
        return "string"
    largest = max((abs(cell) for cell in cells if type(cell) is int), default=0)
    if types == {int} and largest < 2**63:
        return "Int64" if has_gaps else "int64"
    return "float64" if types <= {int, float} and largest <= 2**53 else "object"
