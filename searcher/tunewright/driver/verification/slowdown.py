"""Decides whether a kernel has become slower, or whether the machine only makes it look so."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

# Timings over the limit that fail a kernel, and timings within it that clear one.
_TO_FAIL, _TO_PASS = 4, 2


class Change(Enum):
    """What is known to have happened to a kernel since its time was recorded."""

    # The compiler gets the same text, and is the same compiler.
    NONE = "none"
    # Its own code is the same, or was not recorded, but it may call other code, or get other data.
    UNSEEN = "unseen"
    SEEN = "seen"


# What is put down to the machine though its pace does not show it: a factor, and milliseconds on top.
_DRIFT = {Change.NONE: (3.0, 10.0), Change.UNSEEN: (1.5, 0.1), Change.SEEN: (1.0, 0.0)}


@dataclass(frozen=True)
class Judgement:
    time_ms: float
    baseline_ms: float
    is_slower: bool
    # How many times the baseline is put down to the machine's load and noise.
    machine_factor: float = 1.0


def side_by_side(
    first: tuple[float, float], again: Callable[[], tuple[float, float]], max_slowdown: float
) -> Judgement:
    """Each pair has the present source's time and the shipped one's, which were taken in turns."""
    pairs = [first]
    while True:
        over = sum(now > shipped * (1 + max_slowdown) for now, shipped in pairs)
        if over == _TO_FAIL or len(pairs) - over == _TO_PASS:
            break
        pairs.append(again())
    pairs.sort(key=lambda pair: pair[0] / pair[1])
    is_slower = over == _TO_FAIL
    return Judgement(*pairs[len(pairs) // 2 if is_slower else len(pairs) > _TO_PASS], is_slower)


def drag(load: float, exposed: float) -> float:
    """How much longer a kernel takes if its work, an `exposed` share of its time, is slowed by `load`."""
    return 1 / max(1 - exposed * (load - 1), 1 / load)


def against_record(
    first_ms: float,
    again: Callable[[], tuple[float, float]],
    recorded_ms: float,
    max_slowdown: float,
    change: Change,
) -> Judgement:
    """Noise only adds time, so the fastest timing counts, and one within the limit clears the kernel.

    `again` gives a new time, and how many times slower than at the recording the machine then was.
    """
    timings, limit_ms = [first_ms], recorded_ms * (1 + max_slowdown)
    factors: list[float] = []
    drift, delay_ms = _DRIFT[change]
    while min(timings) > limit_ms * drift + delay_ms and len(factors) < _TO_FAIL:
        time_ms, factor = again()
        timings.append(time_ms)
        factors.append(factor)
    fastest_ms = min(timings)
    # The recorded time may have been as lucky as the fastest of these.
    factor = max(1.0, statistics.median(factors or [1.0])) * statistics.median(timings) / fastest_ms
    return Judgement(fastest_ms, recorded_ms, fastest_ms > (limit_ms * drift + delay_ms) * factor, factor)
