"""How many timed runs a configuration gets, and what is reported from them."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

Timer = Callable[[], float]


@dataclass(frozen=True)
class Method:
    """How kernels are timed, as plain JSON values. Times taken by different methods do not compare."""

    cache: Literal["cold", "warm"] | None = None
    """Whether a run finds its operands in the cache. None is cold on a GPU, and warm on a CPU."""
    batch_ms: float = 0.1
    """On a GPU, shorter kernels are launched in batches of about this length."""
    warm_up_ms: float = 25
    """How long a kernel runs on a GPU before it is timed."""
    cooling_ms: float = 500
    """The longest that one measurement waits for a throttled GPU."""
    gated: bool = True
    """Whether OpenCL holds a run's launches back until all are queued, as CUDA always does."""


# What a run that recorded no method was timed with.
UNRECORDED_METHOD = Method("warm", batch_ms=0, warm_up_ms=0, cooling_ms=0, gated=False)
POWER_METRICS = ("power_w", "energy_j")

_MIN_RUNS, _MAX_RUNS = 5, 200
_BUDGET_SECONDS = 0.05
# Runs this long vary little, so three are enough.
_LONG_RUN_MS, _LONG_RUNS = 200.0, 3
# After this many runs, give up on a candidate whose fastest is this many times the time to beat.
_HOPELESS = ((1, 2.5), (3, 1.4), (5, 1.15))
# One delay in scheduling can be this long, so less than this proves nothing.
_HICCUP_MS = 10.0
# A rival's turn leaves caches cold and threads spinning for about this long.
_SETTLING_MS, _MAX_SETTLING_RUNS = 1.0, 10

_MIN_ROUNDS, _MAX_ROUNDS = 5, 300
# A shorter comparison would report the machine's mood, and not the kernel's time.
_MIN_COMPARISON_SECONDS, _MAX_COMPARISON_SECONDS = 0.5, 3.0
_NEGLIGIBLE_DIFFERENCE = 0.01
_STANDARD_ERRORS = 2.5
# After each brief round, how many times slower than the fastest a kernel may be, and stay.
_BRIEF_ROUNDS = (4.0, 2.0, 1.5, 1.5, 1.5)
_BRIEF_HICCUP_MS = 3.0


def time_alone(timer: Timer, to_beat_ms: float | None, first_ms: float | None = None) -> list[float]:
    """`first_ms` is a sample that has been taken already."""
    started = time.perf_counter()
    samples = [first_ms or timer()]
    while len(samples) < _MAX_RUNS and not _hopeless(samples, to_beat_ms):
        needed = _LONG_RUNS if min(samples) >= _LONG_RUN_MS else _MIN_RUNS
        if (
            len(samples) >= needed
            and max(sum(samples) / 1e3, time.perf_counter() - started) >= _BUDGET_SECONDS
        ):
            break
        samples.append(timer())
    return samples


def _hopeless(samples: list[float], to_beat_ms: float | None) -> bool:
    # Noise only ever adds time, so the fastest run is the candidate's best case.
    if len(samples) < _MIN_RUNS and sum(samples) < _HICCUP_MS:
        return False
    return to_beat_ms is not None and any(
        len(samples) >= runs and min(samples) > factor * to_beat_ms for runs, factor in _HOPELESS
    )


def time_in_turns(timers: Sequence[Timer]) -> list[list[float]]:
    """Round after round, so that a drift in speed affects all alike, until the winner is clear."""
    samples: list[list[float]] = [[] for _ in timers]
    order, rng, started = list(range(len(timers))), Random(0), time.perf_counter()
    for rounds in range(1, _MAX_ROUNDS + 1 if timers else 0):
        rng.shuffle(order)  # or each would always inherit the same neighbour's caches
        for index in order:
            samples[index].append(_settled(timers[index]))
        seconds = time.perf_counter() - started
        if rounds < _MIN_ROUNDS or seconds < _MIN_COMPARISON_SECONDS:
            continue
        if seconds >= _MAX_COMPARISON_SECONDS or winner_is_clear(samples):
            break
    return samples


def time_briefly(timers: Sequence[Timer]) -> list[list[float]]:
    """A few rounds, which a kernel leaves once it is far behind. They tell fast from slow, and no more."""
    samples: list[list[float]] = [[] for _ in timers]
    order, rng = list(range(len(timers))), Random(0)
    for done, factor in enumerate(_BRIEF_ROUNDS if timers else ()):
        rng.shuffle(order)
        for index in order:
            # By the clock, as the host's part of a short launch would else take most of the time.
            settled_at, time_ms = time.perf_counter() + _SETTLING_MS / 1e3, timers[index]()
            while time.perf_counter() < settled_at:
                time_ms = timers[index]()
            samples[index].append(time_ms)
        limit = factor * min(map(min, samples)) + (0 if done else _BRIEF_HICCUP_MS)
        order = [index for index in order if min(samples[index]) <= limit]
    # Noise only ever adds time, and among so few runs it could reach the median.
    return [sorted(own)[: (len(own) + 1) // 2] for own in samples]


def _settled(timer: Timer) -> float:
    spent_ms = 0.0
    for _ in range(_MAX_SETTLING_RUNS):
        time_ms = timer()
        if spent_ms >= _SETTLING_MS or time_ms >= _HICCUP_MS:
            break
        spent_ms += time_ms
    return time_ms


def winner_is_clear(samples: Sequence[Sequence[float]]) -> bool:
    """Whether, round by round, no rival can be more than negligibly faster than the leader."""
    leader = min(samples, key=statistics.median)
    for rival in samples:
        gaps = [math.log(theirs / ours) for theirs, ours in zip(rival, leader, strict=True)]
        low, median, high = statistics.quantiles(gaps, method="inclusive")
        standard_error = 0.93 * (high - low) / math.sqrt(len(gaps))  # of a median, from its quartiles
        if median - _STANDARD_ERRORS * standard_error < -_NEGLIGIBLE_DIFFERENCE:
            return False
    return True
