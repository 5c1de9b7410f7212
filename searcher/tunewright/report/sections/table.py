"""Every trial, packed by column for `table.js`, which sorts and filters by the codes alone."""

import base64
import gzip
import json
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from tunewright.core.nesting import flattened
from tunewright.core.trial import Trial
from tunewright.export.tables import distinct_names
from tunewright.formats.yaml import dump_document
from tunewright.report.allowance import Allowance, thinned
from tunewright.report.columns import Column, columns_of
from tunewright.report.results import ReportedResults
from tunewright.report.wording import ABSENT, clipped, excerpt, number

FULL_DIGITS = 6
_FEWER_DIGITS = 4
# What a cell of six digits takes at worst, packed.
_BYTES_PER_FULL_CELL = 8
_MOST_METRICS = 30
_LOGS_AT_ONCE = 100
_USERS_GROUPS = {"parameter": "params", "goal": "metrics", "metric": "metrics"}


@dataclass(frozen=True)
class Table:
    # All are gzipped and in base 64: JSON with the columns' labels, the columns' codes, and JSON with logs.
    text: str
    codes: str
    details: str
    row_count: int
    # Of the parameters, and of the metrics that are no goal.
    digits: int
    # This many trials come with their logs.
    detailed: int
    omitted_metrics: int

    @property
    def size(self) -> int:
        return len(self.text) + len(self.codes) + len(self.details)


def table(results: ReportedResults, allowance: Allowance) -> Table | None:
    if not results.trials:
        return None
    width = max(len(trial.params) + len(flattened(trial.metrics)) for trial in results.trials)
    roomy = len(results.trials) * width * _BYTES_PER_FULL_CELL <= allowance.table_bytes
    details, digits = _leaders_details(results, allowance), FULL_DIGITS if roomy else _FEWER_DIGITS
    room, limit = allowance.table_bytes - len(_pack_details(details)), len(results.trials)
    while True:
        rows = [results.trials[at] for at in thinned(results.trials, limit, {*details, *results.landmarks})]
        text, codes, omitted = _packed(results, rows, digits)
        if (size := len(text) + len(codes)) <= room or not limit:
            break
        limit = max(int(0.9 * limit * room / size), 0)
    lacking = sorted(
        (trial for trial in rows if trial.number not in details), key=lambda trial: not trial.error
    )
    details |= _logs(
        results, lacking, allowance, min(room - size + allowance.log_bytes, 4 * allowance.log_bytes)
    )
    return Table(text, codes, _pack_details(details), len(rows), digits, len(details), omitted)


def _leaders_details(results: ReportedResults, allowance: Allowance) -> dict[int, dict[str, str]]:
    """Of the leading trials first, taking each shape in turn. These also have their exact configurations."""
    leading = [trial for rivals in zip_longest(*results.rankings.values()) for trial in rivals if trial]
    wanted = [*leading[:1], *filter(None, [results.default]), *results.front, *leading, *results.trials]
    chosen = list(islice({trial.number: trial for trial in wanted}.values(), allowance.detailed_trials))
    return {
        trial.number: {"config": dump_document(trial.params), **_output(trial, allowance)}
        for trial in results.with_logs(chosen)
    }


def _logs(
    results: ReportedResults, trials: list[Trial], allowance: Allowance, most_bytes: int
) -> dict[int, dict[str, str]]:
    """Of the first trials, as many as fit once they are packed."""
    logs: dict[int, dict[str, str]] = {}
    for start in range(0, len(trials), _LOGS_AT_ONCE):
        batch = results.with_logs(trials[start : start + _LOGS_AT_ONCE])
        more = {trial.number: _output(trial, allowance) for trial in batch}
        if (most_bytes := most_bytes - len(_pack_details(more))) < 0:
            break
        logs |= more
    return logs


def _output(trial: Trial, allowance: Allowance) -> dict[str, str]:
    texts = {"error": trial.error, "log": trial.log}
    return {name: excerpt(text, allowance.log_characters) for name, text in texts.items() if text}


def _packed(results: ReportedResults, rows: list[Trial], digits: int) -> tuple[str, str, int]:
    """The labels, the codes, and how many metrics they leave out."""
    ranks = {trial.number: at for ranking in results.rankings.values() for at, trial in enumerate(ranking, 1)}
    metrics = {column.name: column for column in columns_of([flattened(trial.metrics) for trial in rows])}
    goals = [metrics.pop(goal.metric) for goal in results.objective.goals if goal.metric in metrics]
    shapes = [Column.of("shape", [str(trial.problem) for trial in rows])] if results.is_campaign else []
    context = [
        Column.of("seconds", [float(f"{trial.seconds:.2g}") for trial in rows]),
        Column.of("worker", [trial.worker for trial in rows]),
        Column.of("device", [trial.device_kind or ABSENT for trial in rows]),
        Column.of("note", [_note(trial, results.metadata.replaced.get(trial.number)) for trial in rows]),
    ]
    groups = {
        "rank": [Column.of("rank", [ranks.get(trial.number, ABSENT) for trial in rows])],
        "trial": [Column.of("trial", [trial.number for trial in rows])],
        "status": [Column.of("status", [trial.status.value for trial in rows])],
        "shape": shapes,
        "goal": goals,
        "parameter": columns_of([trial.params for trial in rows]),
        "metric": list(metrics.values())[:_MOST_METRICS],
        "context": [column for column in context if column.numbers or column.words != [ABSENT]],
    }
    heads, codes = zip(*(_encoded(column, role, digits) for role, column in _named(groups)), strict=True)
    text = json.dumps(heads, separators=(",", ":"))
    # Byte by byte, since the high bytes are mostly zero and then pack to nothing.
    planes = np.array(codes, dtype="<u4").view(np.uint8).reshape(len(codes), len(rows), 4).swapaxes(1, 2)
    return _pack(text.encode()), _pack(planes.tobytes()), max(len(metrics) - _MOST_METRICS, 0)


def _named(groups: dict[str, list[Column]]) -> list[tuple[str, Column]]:
    """Each with its role, and with a name that the filter takes for no other."""
    columns = [(role, column) for role, members in groups.items() for column in members]
    keys = [(_USERS_GROUPS.get(role, role), column.name) for role, column in columns]
    names = distinct_names(keys)
    return [
        (role, replace(column, name=names[key])) for key, (role, column) in zip(keys, columns, strict=True)
    ]


def _encoded(column: Column, role: str, digits: int) -> tuple[dict[str, Any], np.ndarray]:
    """Numbers that round alike share a code, except in a goal, whose order must be exact."""
    numbers = [number(value, FULL_DIGITS if role == "goal" else digits) for value in column.numbers]
    is_new = [role == "goal" or at == 0 or text != numbers[at - 1] for at, text in enumerate(numbers)]
    recoded = np.cumsum([*is_new, *[True] * len(column.words)]) - 1
    numbers = [text for text, new in zip(numbers, is_new, strict=True) if new]
    labels = [*numbers, *map(clipped, column.words)]
    head = {"name": column.name, "role": role, "labels": labels, "numbers": len(numbers)}
    return head, recoded[column.codes]


def _note(trial: Trial, replaced_by: int | None) -> str:
    if replaced_by is not None:
        return f"replaced by trial {replaced_by}: {trial.remark}"
    return trial.remark or ("finalist" if trial.finalist else ABSENT)


def _pack_details(details: dict[int, dict[str, str]]) -> str:
    return _pack(json.dumps(list(details.items()), separators=(",", ":")).encode())


def _pack(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()
