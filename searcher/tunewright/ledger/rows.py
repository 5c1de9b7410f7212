"""The ledger's format: its tables, and a trial as a row."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from tunewright.core.trial import Params, Problem, Scope, Status, Trial
from tunewright.core.values import fits_json, tagged, untagged

FORMAT_VERSION = 2
ROW = f"trials VALUES (NULL{', ?' * 14})"

# Rows are only ever added. A finalist's new timing is a row with its trial's number and a round above 0.
_FORMAT_1 = """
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
"""
# `tagged_params` is null where `params`, which is plain JSON, says it all.
# A trial is in `started` from when it is handed out until the commit that adds its result.
# So long, its epochs are in `started_epochs`.
_FORMAT_2 = """
ALTER TABLE trials ADD COLUMN tagged_params TEXT;
CREATE TABLE started (
    number INTEGER PRIMARY KEY,
    device_kind TEXT,
    problem TEXT,
    tagged_params TEXT NOT NULL
);
CREATE TABLE started_epochs (
    number INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    metrics TEXT NOT NULL,
    PRIMARY KEY (number, epoch)
) WITHOUT ROWID;
"""
_as_json = json.JSONEncoder(default=list).encode
_STEPS = (_FORMAT_1, _FORMAT_2)


def migration(version: int) -> str:
    """The script that brings a file of that format up to date. From 0, it empties the file first.

    It leaves its transaction open, so that the tables and what they first hold are committed together.
    """
    tables = () if version else ("facts", "trials", "started", "started_epochs")
    drops = "".join(f"DROP TABLE IF EXISTS {table};" for table in tables)
    return f"BEGIN; {drops} {''.join(_STEPS[version:])} PRAGMA user_version = {FORMAT_VERSION};"


def columns(version: int, *, log: bool) -> str:
    """The arguments of `trial_of`, from a file of that format."""
    return (
        f"number, round, device_kind, problem, params, status, metrics, error, {'log' if log else repr('')}, "
        f"epochs, seconds, finished_at, worker, {'tagged_params' if version > 1 else 'NULL'}"
    )


class Started(NamedTuple):
    """A trial that has no result yet."""

    number: int
    scope: Scope
    params: Params


def started_row(trial: Started) -> tuple[Any, ...]:
    scope = trial.scope
    return trial.number, scope.device_kind, text_of(scope.problem), json.dumps(tagged(trial.params))


def started_of(number: int, kind: str | None, problem: str | None, params: str) -> Started:
    return Started(int(number), Scope(kind, _problem_of(problem)), dict(untagged(json.loads(params))))


def row_of(trial: Trial, round_number: int) -> tuple[Any, ...]:
    return (
        *(trial.number, round_number, trial.device_kind, text_of(trial.problem)),
        *(_as_json(trial.params), trial.status.value, json.dumps(trial.metrics), trial.error),
        *(trial.log, json.dumps(trial.epochs), trial.seconds, trial.finished_at, trial.worker),
        None if fits_json(trial.params) else json.dumps(tagged(trial.params)),
    )


def text_of(problem: Problem | None) -> str | None:
    return json.dumps(asdict(problem)) if problem else None


def _problem_of(text: str | None) -> Problem | None:
    return Problem(**json.loads(text)) if text else None


def trial_of(
    run: Path, number: int, _round: int, kind: str | None, problem: str | None, *result: Any
) -> Trial:
    params, status, metrics, error, log, epochs, seconds, finished_at, worker, tagged_params = result
    params, metrics, epochs = json.loads(f"[{tagged_params or params},{metrics},{epochs}]")
    return Trial(
        *(int(number), untagged(params) if tagged_params else params, Status(status), metrics, error, log),
        *(epochs, seconds, finished_at, worker, _problem_of(problem), kind),
        run_folder=run,
    )
