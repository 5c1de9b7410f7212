"""Shows a search's progress on standard error: live on a terminal or in a notebook, else as lines."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import IO, Any, cast

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tunewright.core.objective import Objective
from tunewright.core.streams import Output
from tunewright.core.trial import Status, Trial, describe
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
        self._title, self._total, self._objective = title, total, objective
        self._searching = True
        self._done = self._done_before = len(earlier)
        self._failures = Counter(trial.status for trial in earlier if trial.error)
        self._pruned = sum(trial.status is Status.PRUNED for trial in earlier)
        self._missed = sum(bool(trial.missed) for trial in earlier)
        self._best = next(iter(objective.rank(earlier)), None)
        self._started = time.monotonic()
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
        if self._done == self._done_before:
            # Starting the workers is no part of the rate.
            self._started = time.monotonic() - trial.seconds
        self._done += 1
        if trial.error:
            self._failures[trial.status] += 1
            if self._failures[trial.status] <= _FAILURES_SHOWN_PER_STATUS:
                first_line = trial.error.partition("\n")[0]
                self.notice(f"trial {trial.number} {trial.status} ({describe(trial.params)}): {first_line}")
        self._pruned += trial.status is Status.PRUNED
        self._missed += bool(trial.missed)
        costs, eligible = self._objective.costs, trial.ok and not trial.missed
        if eligible and (self._best is None or costs(trial.metrics) < costs(self._best.metrics)):
            self._best = trial
        if not self._live and time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES:
            self._print_line()

    def end(self) -> None:
        self._searching = False
        if self._live:
            self._live.stop()
            self._live = None
        if self._printed_count != self._done:
            self._print_line(running=False)

    def _print_line(self, running: bool = True) -> None:
        self._printed_at, self._printed_count = time.monotonic(), self._done
        line = f"{self._title}: {self._summary(running)}"
        if self._notebook_line:
            self._notebook_line.update({"text/plain": line}, raw=True)
        else:
            self.notice(line)

    def _summary(self, running: bool) -> str:
        parts = [f"{self._done}/{max(self._total, self._done) if self._total else '?'} done"]
        if best := self._best:
            values = {goal.metric: best.metrics[goal.metric] for goal in self._objective.goals}
            parts.append(f"best {describe(values)}")
        else:
            parts.append("no best yet")
        if self._missed:
            parts.append(f"{self._missed} missed `require`")
        if self._pruned:
            parts.append(f"{self._pruned} pruned")
        kinds = ", ".join(f"{count} {status}" for status, count in self._failures.items())
        parts.append(
            f"{self._failures.total()} failed"
            + (f" ({kinds})" if set(self._failures) - {Status.FAILED} else "")
        )
        if running and self._total and self._total > self._done > self._done_before + 1:
            pace = (time.monotonic() - self._started) / (self._done - self._done_before)
            parts.append(f"{timedelta(seconds=round(pace * (self._total - self._done)))} left")
        return ", ".join(parts)

    def _render(self) -> Group:
        heading = Table.grid(padding=(0, 1))
        heading.add_row(Text(self._title, style="bold"), ProgressBar(self._total, self._done, width=30))
        best = [Text(describe(self._best.params), style="dim")] if self._best else []
        return Group(heading, Text(self._summary(running=True)), *best)
