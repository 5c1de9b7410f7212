"""Shows a search's progress on standard error: live on a terminal or in a notebook, else as lines."""

import time
from collections.abc import Sequence
from typing import IO, Any, cast

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tunewright.core.objective import Objective
from tunewright.core.streams import Output
from tunewright.core.tally import Tally
from tunewright.core.trial import Trial, describe
from tunewright.core.workers import Observer

_SECONDS_BETWEEN_LINES = 2.0
_FAILURES_SHOWN_PER_STATUS = 3


class _Console(Console):
    """Rich's own ends the program when its reader leaves."""

    @property
    def file(self) -> IO[str]:
        return cast(IO[str], Output(super().file))

    @file.setter
    def file(self, new_file: IO[str]) -> None:
        self._file = new_file


class Progress(Observer):
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or _Console(stderr=True)
        self._in_notebook = self._console.is_jupyter
        if self._in_notebook:
            # Rich would make each line an output of its own, in HTML.
            self._console = _Console(force_jupyter=False, force_terminal=False)
        self._notebook_line: Any = None
        self._live: Live | None = None
        self._searching = False

    def notice(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def begin(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        self._tally = Tally(title, total, objective, earlier)
        self._searching = True
        self._printed_at, self._printed_count = 0.0, -1
        if self._in_notebook:
            from IPython.display import display

            self._notebook_line = display({"text/plain": title}, raw=True, display_id=True)
            self._print_line()
            self._printed_at = 0.0
        elif self._console.is_terminal:
            self._live = Live(
                get_renderable=self._render, console=self._console, transient=True, refresh_per_second=2
            )
            self._live.start()

    def trial(self, trial: Trial) -> None:
        if not self._searching:
            return
        self._tally.add(trial)
        if trial.error and self._tally.failures[trial.status] <= _FAILURES_SHOWN_PER_STATUS:
            first_line = trial.error.partition("\n")[0]
            self.notice(f"trial {trial.number} {trial.status} ({describe(trial.params)}): {first_line}")
        if not self._live and time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES:
            self._print_line()

    def end(self) -> None:
        self._searching = False
        if self._live:
            self._live.stop()
            self._live = None
        if self._printed_count != self._tally.done:
            self._print_line(running=False)

    def _print_line(self, running: bool = True) -> None:
        self._printed_at, self._printed_count = time.monotonic(), self._tally.done
        line = f"{self._tally.title}: {self._tally.summary(running)}"
        if self._notebook_line:
            self._notebook_line.update({"text/plain": line}, raw=True)
        else:
            self.notice(line)

    def _render(self) -> Group:
        tally, heading = self._tally, Table.grid(padding=(0, 1))
        heading.add_row(Text(tally.title, style="bold"), ProgressBar(tally.total, tally.done, width=30))
        best = [Text(describe(tally.best.params), style="dim")] if tally.best else []
        return Group(heading, Text(tally.summary(running=True)), *best)
