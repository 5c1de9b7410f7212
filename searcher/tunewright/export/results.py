"""What an export is made from, and how it reaches the disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.trial import Trial
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright_kernels.files import atomic_write


@dataclass(frozen=True)
class Results:
    folder: Path
    facts: dict[str, Any]
    trials: list[Trial]
    # The best trial of each shape and kind of device.
    winners: list[Trial]

    @property
    def objective(self) -> Objective:
        """Its goals alone: a trial itself says which requirements it missed."""
        return Objective.parse(self.facts["objective"])


def refuse_the_ledger(path: Path) -> None:
    """That of any run, and not only of the one being read."""
    target = path.resolve()
    if target.name.startswith(LEDGER_NAME) and (target.parent / LEDGER_NAME).exists():
        raise InputError("is the run's own record; choose another path", file=str(path))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot be written ({error.strerror}); choose another path", file=str(path)
        ) from None


def write_text(path: Path, text: str) -> None:
    """A file keeps its old content until the new one is whole."""
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")  # a pipe or a device, which must not be replaced
        return
    with atomic_write(path.resolve()) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
