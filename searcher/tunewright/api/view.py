"""A run's report, rebuilt when it is asked for and the run has changed."""

import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from tunewright.api.run import Run
from tunewright.ledger import FILE_NAME, Ledger, is_running
from tunewright.report import render
from tunewright.report.server import Edition
from tunewright.study.course import Course, course_of

# After a build it rests for this many times the CPU time that took, to leave the machine to the search.
_REST_FACTOR = 3


class LiveReport:
    def __init__(self, folder: Path) -> None:
        """Raises InputError if the folder holds no run."""
        self._folder = folder
        self._lock = threading.Lock()
        self._course: tuple[list[object], Course] | None = None
        self._build(self._state())
        # The first build was slowed by imports.
        self._rests_until = 0.0

    def latest(self) -> Edition:
        with self._lock:
            if time.monotonic() >= self._rests_until and (state := self._state()) != self._built_from:
                self._build(state)
            return self._edition

    def course(self) -> Course:
        """It waits for no build."""
        if is_running(self._folder):
            return Course.RUNNING
        state = self._state()
        if self._course is None or self._course[0] != state:
            with Ledger.open(self._folder) as ledger:
                found = course_of(ledger.metadata(), len(ledger.numbers()), running=is_running(self._folder))
            self._course = state, found
        return self._course[1]

    def _build(self, state: list[object]) -> None:
        began, tag = time.process_time(), f'"{uuid.uuid4().hex}"'
        page = render([Run(self._folder).report_source()], edition=tag)
        self._edition, self._built_from = Edition(page.encode(errors="backslashreplace"), tag), state
        self._rests_until = time.monotonic() + _REST_FACTOR * (time.process_time() - began)

    def _state(self) -> list[object]:
        """It changes with the run, and is found without opening the ledger."""
        state: list[object] = [is_running(self._folder)]
        for name in (FILE_NAME, f"{FILE_NAME}-wal"):
            with suppress(OSError):
                # A reader may leave an empty log behind.
                if (status := (self._folder / name).stat()).st_size:
                    state += [status.st_size, status.st_mtime_ns]
        return state
