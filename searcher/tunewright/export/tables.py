"""The best configurations as YAML or JSON, and all trials as CSV."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from tunewright.core.trial import Trial
from tunewright.export.columns import ABSENT, trial_columns
from tunewright.export.results import Results, write_text
from tunewright.formats.yaml import dump_document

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
    return (
        f"'{cell}" if cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS) else cell
    )
