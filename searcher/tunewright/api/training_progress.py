"""Shows on standard error how far a training has come: as a bar on a terminal, else as lines."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from tunewright import progress as searches

_SECONDS_BETWEEN_LINES = 2.0


@contextmanager
def training_progress(title: str, forests: int, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives the function to call with each further share of one forest's training."""
    console = Console(stderr=True)
    has_bar = shown and console.is_terminal and not console.is_jupyter
    columns = escape(title).replace("{", "{{").replace("}", "}}"), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, TimeElapsedColumn(), console=console, transient=True, disable=not has_bar)
    task, lines, printed_at = bar.add_task("", total=forests), searches.Progress(), time.monotonic()

    def advance(share: float) -> None:
        nonlocal printed_at
        bar.advance(task, share)
        if shown and not has_bar and time.monotonic() - printed_at >= _SECONDS_BETWEEN_LINES:
            printed_at = time.monotonic()
            lines.notice(f"{title}: {bar.tasks[0].percentage:.0f}% done")

    if not has_bar:
        yield advance
        return
    with bar:
        yield advance
