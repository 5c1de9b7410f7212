"""The space that a template or a trainable offers. It stands apart, as the searcher's core imports it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TuningSpace:
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """In the search file's syntax."""
    constraints: Sequence[str] = ()
    """Expressions over the parameters; one that reads an absent parameter is skipped."""
    starts: Sequence[dict[str, Any]] = ()
    """Configurations worth trying first. The first is the default."""
