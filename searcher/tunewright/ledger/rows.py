"""The ledger's format: its tables, and a trial as a row."""

import json
from dataclasses import asdict
from typing import Any

from tunewright.core.trial import Problem, Status, Trial

FORMAT_VERSION = 1
COLUMNS = (
    "number, round, device_kind, problem, params, status, metrics, error, {log}, epochs, "
    "seconds, finished_at, worker"
)
ROW = f"trials VALUES (NULL{', ?' * 13})"

# Rows are only ever added. A finalist's new timing is a row with its trial's number and a round above 0.
SCHEMA = f"""
BEGIN;
DROP TABLE IF EXISTS facts;
DROP TABLE IF EXISTS trials;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    number INTEGER NOT NULL,
    round INTEGER NOT NULL,
    device_kind TEXT,
    problem TEXT,
    params TEXT NOT NULL,
    status TEXT NOT NULL,
    metrics TEXT NOT NULL,
    error TEXT,
    log TEXT NOT NULL,
    epochs TEXT NOT NULL,
    seconds REAL NOT NULL,
    finished_at REAL NOT NULL,
    worker TEXT NOT NULL,
    UNIQUE (number, round)
);
PRAGMA user_version = {FORMAT_VERSION};
"""


def row_of(trial: Trial, round_number: int) -> tuple[Any, ...]:
    return (
        *(trial.number, round_number, trial.device_kind, text_of(trial.problem)),
        *(json.dumps(trial.params), trial.status.value, json.dumps(trial.metrics), trial.error),
        *(trial.log, json.dumps(trial.epochs), trial.seconds, trial.finished_at, trial.worker),
    )


def text_of(problem: Problem | None) -> str | None:
    return json.dumps(asdict(problem)) if problem else None


def trial_of(number: int, _round: int, kind: str | None, problem: str | None, *result: Any) -> Trial:
    params, status, metrics, error, log, epochs, seconds, finished_at, worker = result
    params, metrics, epochs = json.loads(f"[{params},{metrics},{epochs}]")
    return Trial(
        *(int(number), params, Status(status), metrics, error, log, epochs),
        *(seconds, finished_at, worker, Problem(**json.loads(problem)) if problem else None, kind),
    )
