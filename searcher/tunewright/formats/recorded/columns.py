"""What every reader of recorded results gives, whatever the file's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tunewright.core.errors import InputError
from tunewright.core.trial import Status
from tunewright.formats.tables import Cell, Number

MAX_COLUMNS = 2_000
# The words that Kernel Tuner writes in place of a time, in lower case.
FAILURE_WORDS = {
    "compilationfailedconfig": Status.BUILD_FAILED,
    "runtimefailedconfig": Status.FAILED,
    "invalidconfig": Status.INVALID,
}


@dataclass(frozen=True)
class Columns:
    # A cell is a number, the JSON text of any other value, or None where the parameter is absent.
    parameters: Mapping[str, Sequence[Cell]]
    metrics: Mapping[str, Sequence[Number | None]]
    # The metric that the recording was made to improve.
    main: str
    # By row, where the file says how it failed: the status and the message, which may be empty.
    failures: Mapping[int, tuple[Status, str]] = field(default_factory=dict)
    direction: str = "minimize"


def refuse_too_many_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"may have {MAX_COLUMNS:,} parameters and metrics, not {count:,}; drop some")
