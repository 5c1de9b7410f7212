"""What a trial's process sends to its host, besides replies."""

from dataclasses import dataclass
from pathlib import Path

from tunewright.core.trial import Metrics, Outcome


@dataclass(frozen=True)
class Reported:
    """One epoch."""

    metrics: Metrics
    # Whether the trial waits to hear if it should stop.
    waits: bool


@dataclass(frozen=True)
class Imported:
    """A module of the user's, as it was when it was imported."""

    path: Path
    digest: str


@dataclass(frozen=True)
class Failed:
    """Takes the place of a reply."""

    outcome: Outcome
    # Equal for failures that arose in the same way. None for a verdict that the trainable gave on purpose.
    origin: str | None
