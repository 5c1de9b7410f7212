"""Counts the valid configurations of a space, and refuses one that has none."""

import time
from collections import Counter
from random import Random

from tunewright.core.errors import InputError
from tunewright.core.sampling import Sampler
from tunewright.core.space import Point, Space

_MAX_STEPS_PER_PARAMETER = 2_000_000
_TRIAL_DRAWS = 3_000
_TELLING_DRAWS = 50


def count(space: Space, seconds: float) -> int | None:
    """None if a parameter is continuous, or if counting would take longer than `seconds`.

    Partial points that agree on every parameter a later rule reads have the same completions,
    so they are counted together. That is what makes 10^12 combinations countable.
    """
    if space.rows is not None:
        return len(space.rows)
    if space.continuous:
        return None
    deadline = time.monotonic() + seconds
    last_read = _last_readers(space)
    prefixes: Counter[Point] = Counter({(): 1})
    for position, domain in enumerate(space.domains):
        is_read = last_read[position] >= position
        if is_read and len(prefixes) * domain.count > _MAX_STEPS_PER_PARAMETER:
            return None
        keep = [last_read[earlier] > position for earlier in range(position + 1)]
        longer: Counter[Point] = Counter()
        for prefix, ways in prefixes.items():
            indices = space.indices_at(position, prefix)
            if not is_read:
                ways *= indices[-1] - indices[0] + 1
                indices = indices[:1]
            for index in indices:
                if time.monotonic() > deadline:
                    return None
                point = (*prefix, index)
                if not space.broken_at(position, point):
                    longer[tuple([i if kept else 0 for i, kept in zip(point, keep, strict=True)])] += ways
        prefixes = longer
    return prefixes.total()


def _last_readers(space: Space) -> list[int]:
    """For each position, the last position at which a rule reads it, or -1."""
    readers = [(max(rule.positions, default=0), rule) for rule in space.constraints]
    readers += [(position, rule) for position, rule in enumerate(space.conditions) if rule]
    return [
        max((at for at, rule in readers if position in rule.positions), default=-1)
        for position in range(len(space.names))
    ]


def require_a_valid_point(space: Space) -> None:
    sampler = Sampler(space)
    if sampler.draw(Random(0)) is None:
        rules = " together with ".join(f"`{text}`" for text, _ in sampler.rejections.most_common(4))
        effect = "every configuration that was drawn" if sampler.gave_up else "every configuration"
        raise InputError(f"{rules} removes {effect}; loosen it or widen the space", "constraints")


def try_constraints(space: Space) -> int:
    """Finds one that fails on some values, as counting does, before a search runs into it.

    Returns a safe underestimate of the valid configurations, which is 0 where the draws tell too little.
    """
    rng = Random(0)
    valid = sum(
        space.settle(rng.randrange(domain.count) for domain in space.domains) is not None
        for _ in range(_TRIAL_DRAWS)
    )
    if valid < _TELLING_DRAWS or any(space.conditions) or space.rows is not None:
        return 0
    return space.combinations * valid // (2 * _TRIAL_DRAWS)
