"""Reads and writes a ledger's file, and saves what it can of a damaged one."""

import gc
import itertools
import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trial import Epoch, Metrics, Problem, Scope, Status, Trial
from tunewright.ledger.lock import take_lock
from tunewright.ledger.metadata import RunMetadata, ScopeProgress, progress_facts
from tunewright.ledger.rows import (
    FORMAT_VERSION,
    ROW,
    Started,
    columns,
    migration,
    row_of,
    started_of,
    started_row,
    text_of,
    trial_of,
)
from tunewright_kernels.files import atomic_write

FILE_NAME = "ledger.sqlite"
_LOG_SUFFIX = "-wal"
_START = "INSERT OR REPLACE INTO started VALUES (?, ?, ?, ?)"
_ENDS = ("DELETE FROM started WHERE number = ?", "DELETE FROM started_epochs WHERE number = ?")
# No row takes fewer bytes, which bounds the search for rows in a damaged file.
_SMALLEST_ROW = 32
# SQLite's codes that blame the disk or another process, and not what the file holds.
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)
_OUTSIDE_CAUSES = (*_UNWRITABLE, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL)


class Ledger:
    def __init__(self, folder: Path, lock: IO[str] | None) -> None:
        self.folder = folder.absolute()
        self.path = self.folder / FILE_NAME
        self._lock, self._writing = lock, False
        # What was found wrong with the file, if anything was.
        self.damage: str | None = None
        self._held = ExitStack()
        with ExitStack() as on_error, self._explained():
            on_error.enter_context(self._held)
            if lock:
                self._held.enter_context(lock)
            try:
                self._connect(self.path)
            except sqlite3.Error as error:
                if lock or _code(error) not in _UNWRITABLE:
                    raise
                # To read the log of a killed driver, SQLite writes an index beside it.
                scratch = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-")))
                self._connect(self._copy_to(scratch / FILE_NAME))
            if self._version > FORMAT_VERSION:
                raise InputError(
                    f"has format {self._version}, newer than {FORMAT_VERSION}; upgrade tunewright",
                    file=str(self.path),
                )
            on_error.pop_all()

    def _connect(self, path: Path) -> None:
        self._db = sqlite3.connect(
            f"{path.as_uri()}?mode={'rwc' if self._lock else 'ro'}",
            uri=True,
            timeout=30,
            check_same_thread=False,
        )
        self._held.callback(self._db.close)
        # Without it, SQLite reads nothing of a file that was cut short.
        self._db.execute("PRAGMA writable_schema = ON")
        self._version = self._db.execute("PRAGMA user_version").fetchone()[0]

    def _copy_to(self, path: Path) -> Path:
        shutil.copyfile(self.path, path)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{self.path}{_LOG_SUFFIX}", f"{path}{_LOG_SUFFIX}")
        return path

    @classmethod
    def create(cls, folder: Path, facts: dict[str, Any]) -> Self:
        """A run that never recorded a trial is replaced; any other is refused."""
        ledger = cls(folder, take_lock(folder))
        with ExitStack() as on_error:
            on_error.callback(ledger.close)
            with ledger._explained():
                if ledger._has_tables() and ledger._db.execute("SELECT 1 FROM trials").fetchone():
                    raise InputError(
                        f"already holds a run; use `tunewright resume {folder}`, or another folder",
                        file=str(folder),
                    )
                ledger._start_writing()
                ledger._migrate(0)
                ledger.set_facts(**facts)
            on_error.pop_all()
        return ledger

    @classmethod
    def open(cls, folder: Path, *, write: bool = False) -> Self:
        """To write, a damaged file is set aside, and a new one takes what can be read of it."""
        no_run = InputError("holds no run; give the folder that `--out` named", file=str(folder))
        if not (folder / FILE_NAME).is_file():
            raise no_run
        ledger = cls(folder, take_lock(folder) if write else None)
        with ExitStack() as on_error:
            on_error.callback(ledger.close)
            with ledger._explained():
                # The tables and the version are committed together, so this order is safe beside a new run.
                if not ledger._has_tables():
                    raise no_run
                (ledger._version,) = ledger._db.execute("PRAGMA user_version").fetchone()
                if ledger._version < 1:
                    raise sqlite3.DatabaseError("it names no format")
                if write:
                    if not ledger._is_sound():
                        ledger._rebuild()
                    ledger._start_writing()
                    if ledger._version < FORMAT_VERSION:
                        ledger._migrate(ledger._version)
                        ledger._db.commit()
            on_error.pop_all()
        return ledger

    def _migrate(self, version: int) -> None:
        self._db.executescript(migration(version))
        self._version = FORMAT_VERSION

    def _has_tables(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM sqlite_master").fetchone())

    def _is_sound(self) -> bool:
        try:
            return self._db.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if _code(error) in _OUTSIDE_CAUSES:
                raise
            return False

    def _rebuild(self) -> None:
        """Stopped at any point, it leaves either the old file or the whole new one in place."""
        self.facts()
        names = (self.path.with_name(f"{FILE_NAME}.damaged-{count}") for count in itertools.count(1))
        kept = self._copy_to(next(name for name in names if not name.exists()))
        with atomic_write(self.path) as draft:
            with closing(sqlite3.connect(draft)) as new:
                new.executescript(migration(0))
                new.executemany("INSERT INTO facts VALUES (?, ?)", self._db.execute("SELECT * FROM facts"))
                rows = (row for row, _ in self._readable(log=True))
                count = new.executemany(f"INSERT OR IGNORE INTO {ROW}", rows).rowcount
                new.executemany(_START, map(started_row, self.started()))
                new.commit()
            self._db.close()
            Path(f"{self.path}{_LOG_SUFFIX}").unlink(missing_ok=True)
        self._connect(self.path)
        self.damage = (
            f"{self.path} was damaged, and is kept as {kept.name}. "
            f"{count} records could be read; the search goes on from those."
        )

    def _start_writing(self) -> None:
        # A commit then survives the death of the process, at no cost of a disk flush per trial.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        self._writing, self._file_status = True, self.path.stat()

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(self.path.stat(), self._file_status)
        except (FileNotFoundError, NotADirectoryError):
            return False

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """SQLite would go on writing to a file that was deleted, as a move to another disk does."""
        try:
            with self._explained(), self._db:
                yield
        finally:
            self._require_in_place()

    def _require_in_place(self) -> None:
        with self._explained():
            is_in_place = self._is_in_place()
        if not is_in_place:
            raise TunewrightError(
                f"{self.folder} was moved or deleted while the search ran, so the search stops. "
                "If it was moved, go on with `tunewright resume` and the folder's new place"
            ) from None

    def close(self) -> None:
        if self._writing and self._is_in_place():
            # Folding the log back leaves one file, which is readable in a read-only folder.
            with suppress(sqlite3.Error):
                self._db.executescript("PRAGMA busy_timeout = 1000; PRAGMA journal_mode = DELETE;")
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def facts(self) -> dict[str, Any]:
        with self._explained():
            # A damaged row can hold any type.
            return {name: json.loads(str(value)) for name, value in self._db.execute("SELECT * FROM facts")}

    def set_facts(self, **facts: Any) -> None:
        with self._transaction():
            self._write_facts(facts)

    def _write_facts(self, facts: dict[str, Any]) -> None:
        rows = [(name, json.dumps(value, default=list)) for name, value in facts.items()]
        self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def metadata(self) -> RunMetadata:
        return RunMetadata.of(self.facts())

    def record(self, changes: RunMetadata) -> None:
        """Writes the fields that were given, and keeps the others."""
        self.set_facts(**changes.facts())

    def record_with(
        self, changes: RunMetadata, *, started: Sequence[Started] = (), finished: Sequence[Trial] = ()
    ) -> None:
        """Like `record`, in one commit with the trials that those facts speak of."""
        with self._transaction():
            self._write_facts(changes.facts())
            self._db.executemany(_START, map(started_row, started))
            self._db.executemany(f"INSERT INTO {ROW}", [row_of(trial, 0) for trial in finished])

    def record_progress(self, scope: Scope, changes: ScopeProgress) -> None:
        self.set_facts(**progress_facts(scope, changes))

    def numbers(self) -> set[int]:
        with self._explained():
            return {number for (number,) in self._db.execute("SELECT number FROM trials")}

    def status_counts(self) -> dict[Status, int]:
        """As the trials first ended."""
        query = "SELECT status, count(*) FROM trials WHERE round = 0 GROUP BY status"
        with self._explained():
            counts = dict(self._db.execute(query))
        return {status: counts.get(status.value, 0) for status in Status}

    def start(self, trial: Started) -> None:
        """Records that it has been handed out, so that it runs again if the driver stops before its end."""
        with self._explained(), self._db:
            self._db.execute(_START, started_row(trial))

    def withdraw(self, number: int) -> None:
        """Forgets a started trial that is not going to run."""
        with self._transaction():
            self._end([number])

    def _end(self, numbers: Sequence[int]) -> None:
        for number, statement in itertools.product(numbers, _ENDS):
            self._db.execute(statement, (number,))

    def add_epochs(self, number: int, epochs: Sequence[Epoch]) -> None:
        """Of a started trial. They take the place of those that it had from the first of them on."""
        with self._transaction():
            self._db.execute(
                "DELETE FROM started_epochs WHERE number = ? AND epoch >= ?", (number, epochs[0].number)
            )
            rows = [(number, epoch.number, json.dumps(epoch.metrics)) for epoch in epochs]
            self._db.executemany("INSERT INTO started_epochs VALUES (?, ?, ?)", rows)

    def epochs(self, number: int) -> list[Metrics]:
        """Of a started trial."""
        query = "SELECT metrics FROM started_epochs WHERE number = ? ORDER BY epoch"
        with self._explained():
            return [json.loads(metrics) for (metrics,) in self._salvaged(query, number)]

    def started(self) -> list[Started]:
        """The trials that are running, or were when their driver stopped."""
        trials = []
        with self._explained():
            for row in self._salvaged("SELECT * FROM started ORDER BY number") if self._version > 1 else ():
                try:
                    trials.append(started_of(*row))
                except (ValueError, TypeError) as error:
                    self._note_damage(error)
        return trials

    def add(self, trial: Trial) -> None:
        if trial.error:  # it may have failed because its folder went away
            self._require_in_place()
        self._insert([trial], round_number=0)

    def add_finalists(self, trials: Sequence[Trial]) -> None:
        """Records new timings of recorded trials, made side by side."""
        with self._explained():
            (last_round,) = self._db.execute("SELECT max(round) FROM trials").fetchone()
        self._insert(trials, last_round + 1)

    def _insert(self, trials: Sequence[Trial], round_number: int) -> None:
        with self._transaction():
            self._db.executemany(f"INSERT INTO {ROW}", [row_of(trial, round_number) for trial in trials])
            self._end([trial.number for trial in trials])

    def trials(
        self, device_kind: str | None = None, problem: Problem | None = None, *, logs: bool = True
    ) -> list[Trial]:
        """In the order they finished, each with its latest timing; of one problem if that is given."""
        scope = ("device_kind = ? AND problem = ?", (device_kind, text_of(problem))) if problem else ()
        trials: dict[int, Trial] = {}
        latest_rounds: dict[tuple[str, str], tuple[int, list[int]]] = {}
        with self._explained(), _without_collecting():
            for (number, round_number, kind, problem_text, *_), trial in self._readable(*scope, log=logs):
                trials[number] = replace(trial, log=trials[number].log) if number in trials else trial
                if latest_rounds.get((kind, problem_text), (None,))[0] != round_number:
                    latest_rounds[kind, problem_text] = (round_number, [])
                latest_rounds[kind, problem_text][1].append(number)
        # A round of finalists stands only until another trial of its problem is run.
        for round_number, numbers in latest_rounds.values():
            if round_number:
                trials.update({number: replace(trials[number], finalist=True) for number in numbers})
        return list(trials.values())

    def trial(self, number: int) -> Trial | None:
        """As it first ended."""
        with self._explained():
            found = list(self._readable("number = ? AND round = 0", (number,), log=True))
        return found[0][1] if found else None

    def with_logs(self, trials: Iterable[Trial]) -> list[Trial]:
        """For trials that were read without."""
        query = "SELECT log FROM trials WHERE number = ? AND round = 0"
        with self._explained():
            return [
                replace(trial, log="".join(log for (log,) in self._salvaged(query, trial.number)))
                for trial in trials
            ]

    def _readable(
        self, condition: str = "1", values: Sequence[Any] = (), *, log: bool
    ) -> Iterator[tuple[Sequence[Any], Trial]]:
        query = f"SELECT id, {columns(self._version, log=log)} FROM trials WHERE {condition}"
        for row in self._rows(query, values):
            try:
                trial = trial_of(self.folder, *row)
            except (ValueError, TypeError) as error:
                self._note_damage(error)
            else:
                yield row, trial

    def _rows(self, query: str, values: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """Past a damaged page, each row is looked up on its own."""
        last = 0
        try:
            for last, *row in self._db.execute(f"{query} ORDER BY id", values):  # noqa: B007
                yield row
        except sqlite3.DatabaseError as error:
            self._note_damage(error)
            ends = self._salvaged("SELECT max(id) FROM trials")
            bound = (
                sum(path.stat().st_size for path in self.path.parent.glob(f"{FILE_NAME}*")) // _SMALLEST_ROW
            )
            for row_id in range(last + 1, min([bound, *(end for (end,) in ends if end)]) + 1):
                yield from (row for _, *row in self._salvaged(f"{query} AND id = ?", *values, row_id))

    def _salvaged(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            self._note_damage(error)
            return []

    def _note_damage(self, error: Exception) -> None:
        if _code(error) in _OUTSIDE_CAUSES:
            raise error
        self.damage = self.damage or f"{self.path} is damaged ({error}), so trials may be missing here."

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
            if isinstance(error, OSError) or _code(error) in _OUTSIDE_CAUSES:
                raise TunewrightError(
                    f"{self.path}: {error}; what was recorded is kept. Check the disk's space and "
                    f"permissions, then go on with `tunewright resume {self.path.parent}`"
                ) from None
            raise InputError(f"is damaged ({error}); restore it from a copy", file=str(self.path)) from None


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Trials hold no cycles, and Python would search them for some again and again as they pile up."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _code(error: Exception) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
