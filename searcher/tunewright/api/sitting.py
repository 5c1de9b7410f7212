"""Notes in the ledger what `status` tells of a driver: since when it runs, on what, and how it ended."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tunewright.api.run_status import FINISHED, resume_command
from tunewright.core.errors import TunewrightError
from tunewright.core.workers import Observer
from tunewright.ledger import Ledger


class _WorkerNotes(Observer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def workers(self, names: Sequence[str]) -> None:
        self._ledger.set_facts(workers=list(names))


@contextmanager
def recorded_sitting(ledger: Ledger) -> Iterator[Observer]:
    """A driver that is killed outright leaves `ending` null."""
    ledger.set_facts(sitting_began_at=time.time(), ending=None, workers=[], dashboard=None)
    try:
        yield _WorkerNotes(ledger)
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        # The ledger itself may be what failed.
        with suppress(TunewrightError):
            ledger.set_facts(ending="interrupted" if interrupted else str(error) or type(error).__name__)
            if interrupted:
                resume = resume_command(ledger.path.parent, ledger.facts())
                error.add_note(f"Finished trials are recorded. Go on with: {resume}")
        raise
    ledger.set_facts(ending=FINISHED)
