"""What an entry records of its tuning, so that `tunewright verify` can tell a change from noise."""

from pydantic import NonNegativeInt, PositiveFloat

from .forest import Record


class ShapeTimes(Record):
    sizes: tuple[int, ...]
    time_ms: tuple[PositiveFloat | None, ...]
    """Of each profile; null where it failed or was not timed."""


class CheckedShape(Record):
    """An awkward shape on which a profile was right. It lacks the sizes that are worked out from others."""

    profile: NonNegativeInt
    sizes: dict[str, int]


class Baseline(Record):
    """How the profiles did when they were tuned."""

    timings: tuple[ShapeTimes, ...] = ()
    checked: tuple[CheckedShape, ...] = ()
    profiles_digest: str | None = None
    """Of the parameters that were timed."""
    code_digest: str | None = None
    """Of the kernel's files and settings."""
    pace_ms: PositiveFloat | None = None
    """How long one of the machine's cores took for a fixed piece of work."""
