"""Refuses a grid that would never end."""

from decimal import Decimal

from tunewright.core.errors import InputError
from tunewright.core.options import SearchOptions
from tunewright.core.space import Space

MAX_GRID_SIZE = 10_000_000


def check_grid(space: Space, size: int, options: SearchOptions) -> None:
    for name, domain in zip(space.names, space.domains, strict=True):
        if domain.continuous:
            raise InputError(
                "a grid cannot cover a continuous range; add `points: 5`, or use another strategy",
                f"space.{name}",
            )
    if not (options.budget or options.time) and size > MAX_GRID_SIZE:
        raise InputError(
            f"a grid may have {MAX_GRID_SIZE:,} configurations, and this one has up to "
            f"{Decimal(space.combinations):.3g}; set `search.budget`, or use another strategy",
            "search.strategy",
        )
