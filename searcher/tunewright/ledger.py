"""A run's record: one SQLite file, which only the driver writes and anyone may read meanwhile."""

import fcntl
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any, Self

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trial import Problem, Status, Trial

FORMAT_VERSION = 1
FILE_NAME = "ledger.sqlite"
_LOCK_NAME = "driver.lock"

# Rows are only ever added. A finalist's new timing is a row with its trial's number and a round above 0.
_SCHEMA = f"""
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


class Ledger:
    def __init__(self, folder: Path, lock: IO[str] | None) -> None:
        self.path = folder.absolute() / FILE_NAME
        self._lock = lock
        with self._explained():
            self._db = sqlite3.connect(
                f"{self.path.as_uri()}?mode={'rwc' if lock else 'ro'}", uri=True, timeout=30
            )
            self._version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if self._version > FORMAT_VERSION:
            raise InputError(
                f"has format {self._version}, newer than {FORMAT_VERSION}; upgrade tunewright",
                file=str(self.path),
            )

    @classmethod
    def create(cls, folder: Path, facts: dict[str, Any]) -> Self:
        """A run that never recorded a trial is replaced; any other is refused."""
        ledger = cls(folder, _take_lock(folder))
        with ledger._explained():
            if ledger._version and ledger._db.execute("SELECT 1 FROM trials").fetchone():
                ledger.close()
                raise InputError(
                    f"already holds a run; use `tunewright resume {folder}`, or another folder",
                    file=str(folder),
                )
            ledger._start_writing()
            ledger._db.executescript(_SCHEMA)
            ledger.set_facts(**facts)
        return ledger

    @classmethod
    def open(cls, folder: Path, *, write: bool = False) -> Self:
        no_run = InputError("holds no run; give the folder that `--out` named", file=str(folder))
        if not (folder / FILE_NAME).is_file():
            raise no_run
        ledger = cls(folder, _take_lock(folder) if write else None)
        if not ledger._version:
            ledger.close()
            raise no_run
        if write:
            with ledger._explained():
                ledger._start_writing()
        return ledger

    def _start_writing(self) -> None:
        # A commit then survives the death of the process, at no cost of a disk flush per trial.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")

    def close(self) -> None:
        if self._lock:
            # Folding the log back leaves one file, which is readable in a read-only folder.
            with suppress(sqlite3.Error):
                self._db.executescript("PRAGMA busy_timeout = 1000; PRAGMA journal_mode = DELETE;")
            self._lock.close()
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def facts(self) -> dict[str, Any]:
        with self._explained():
            return {name: json.loads(value) for name, value in self._db.execute("SELECT * FROM facts")}

    def set_facts(self, **facts: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in facts.items()]
        with self._explained(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def numbers(self) -> set[int]:
        with self._explained():
            return {number for (number,) in self._db.execute("SELECT number FROM trials")}

    def add(self, trial: Trial) -> None:
        self._insert([trial], round_number=0)

    def add_finalists(self, trials: Sequence[Trial]) -> None:
        """Records new timings of recorded trials, made side by side."""
        with self._explained():
            (last_round,) = self._db.execute("SELECT max(round) FROM trials").fetchone()
        self._insert(trials, last_round + 1)

    def _insert(self, trials: Sequence[Trial], round_number: int) -> None:
        rows = [
            (
                *(trial.number, round_number, trial.device_kind, _problem_text(trial.problem)),
                *(json.dumps(trial.params), trial.status.value, json.dumps(trial.metrics), trial.error),
                *(trial.log, json.dumps(trial.epochs), trial.seconds, trial.finished_at, trial.worker),
            )
            for trial in trials
        ]
        with self._explained(), self._db:
            self._db.executemany(f"INSERT INTO trials VALUES (NULL{', ?' * 13})", rows)

    def trials(self, device_kind: str | None = None, problem: Problem | None = None) -> list[Trial]:
        """In the order they finished, each with its latest timing; of one problem if that is given."""
        query, values = "SELECT * FROM trials ORDER BY id", ()
        if problem:
            query = "SELECT * FROM trials WHERE device_kind = ? AND problem = ? ORDER BY id"
        trials: dict[int, Trial] = {}
        latest_rounds: dict[tuple[str, str], tuple[int, list[int]]] = {}
        with self._explained():
            rows = self._db.execute(query, (device_kind, _problem_text(problem)) if problem else values)
            for _, number, round_number, kind, problem_text, *result in rows:
                trials[number] = _read_trial(number, kind, problem_text, result)
                if latest_rounds.get((kind, problem_text), (None,))[0] != round_number:
                    latest_rounds[kind, problem_text] = (round_number, [])
                latest_rounds[kind, problem_text][1].append(number)
        # A round of finalists stands only until another trial of its problem is run.
        for round_number, numbers in latest_rounds.values():
            if round_number:
                trials.update({number: replace(trials[number], finalist=True) for number in numbers})
        return list(trials.values())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise TunewrightError(
                f"{self.path}: {error}; what was recorded is kept. Check the disk's space and permissions"
            ) from None
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise InputError(f"is damaged ({error}); restore it from a copy", file=str(self.path)) from None


def _problem_text(problem: Problem | None) -> str | None:
    return json.dumps(asdict(problem)) if problem else None


def _read_trial(number: int, kind: str | None, problem: str | None, result: Sequence[Any]) -> Trial:
    params, status, metrics, error, log, epochs, seconds, finished_at, worker = result
    return Trial(
        *(number, json.loads(params), Status(status), json.loads(metrics), error, log, json.loads(epochs)),
        *(seconds, finished_at, worker, Problem(**json.loads(problem)) if problem else None, kind),
    )


def _take_lock(folder: Path) -> IO[str]:
    """The system releases it when the driver ends, however that happens."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK_NAME).open("w")
    except OSError as error:
        raise InputError(
            f"cannot be written ({error.strerror}); choose another folder", file=str(folder)
        ) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise InputError("is in use by a running search; wait for it or stop it", file=str(folder)) from None
    return lock
