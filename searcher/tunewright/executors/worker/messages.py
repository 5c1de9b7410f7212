"""What a trial's process sends to its host, besides epochs and replies."""

from dataclasses import dataclass
from pathlib import Path

from tunewright.core.trial import Outcome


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
