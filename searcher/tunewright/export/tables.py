"""The best configurations as YAML or JSON, and all trials as CSV."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from tunewright.core.plain_yaml import dump_document
from tunewright.core.trial import Trial
from tunewright.export.results import Results, write_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_yaml(results: Results, path: Path) -> None:
    write_text(path, dump_document(_best_configs(results)))


def write_json(results: Results, path: Path) -> None:
    write_text(path, json.dumps(_best_configs(results), indent=2) + "\n")


def _best_configs(results: Results) -> dict[str, Any]:
    heading = {name: results.facts[name] for name in ("name", "trainable", "objective", "settings")}
    if results.facts["command"] == "profile":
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
    rows = [_cells(trial) for trial in results.trials]
    groups = ("trial", "problem", "params", "metrics", "outcome", "require", "layout")
    metrics = [name for trial in results.trials for name in trial.metrics]
    if metrics and metrics[0] not in [goal.metric for goal in results.objective.goals]:
        # Nothing else would show `replay` where the parameters end.
        rows = [row | {("layout", "first_metric"): metrics[0]} for row in rows]
    columns = sorted(
        dict.fromkeys(column for row in rows for column in row), key=lambda column: groups.index(column[0])
    )
    names = [name for _, name in columns]
    header = [
        f"{group}.{name}" if names.count(name) > 1 and group in ("params", "metrics") else name
        for group, name in columns
    ]
    text = io.StringIO()
    table = [header, *([row.get(column, "") for column in columns] for row in rows)]
    csv.writer(text).writerows([_as_text(cell) for cell in row] for row in table)
    write_text(path, text.getvalue())


def _cells(trial: Trial) -> dict[tuple[str, str], Any]:
    problem = trial.problem
    groups: dict[str, dict[str, Any]] = {
        "trial": {"number": trial.number, "status": trial.status.value},
        "problem": {
            "device": trial.device_kind,
            "operation": problem.operation,
            "dtype": problem.dtype,
            **problem.sizes,
        }
        if problem
        else {},
        "params": trial.params,
        "metrics": trial.metrics,
        "outcome": {"seconds": trial.seconds, "error": trial.error or ""},
        "require": {"missed": "; ".join(trial.missed)} if trial.missed else {},
    }
    return {(group, name): value for group, values in groups.items() for name, value in values.items()}


def _as_text(cell: Any) -> str:
    if not isinstance(cell, str):
        return json.dumps(cell)
    # The apostrophe keeps a spreadsheet from running the text as a formula.
    return (
        f"'{cell}" if cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS) else cell
    )
