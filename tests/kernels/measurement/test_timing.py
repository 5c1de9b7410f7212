import itertools
from random import Random

import numpy as np
import pytest

from tunewright_kernels.errors import WrongResult
from tunewright_kernels.measurement import timing
from tunewright_kernels.templates.workload import Expected, check_output


def rounds_needed(monkeypatch, times, noise):
    rng, clock = Random(0), itertools.count()
    monkeypatch.setattr(timing.time, "perf_counter", lambda: next(clock) * 0.02)
    samples = timing.time_in_turns([lambda time=time: time * rng.lognormvariate(0, noise) for time in times])
    assert np.argmin(np.median(samples, axis=1)) == np.argmin(times)
    return len(samples[0])


def test_close_rivals_are_timed_for_longer_than_clear_ones(monkeypatch):
    assert rounds_needed(monkeypatch, [1.03, 1], noise=0.1) > 2 * rounds_needed(
        monkeypatch, [2, 1], noise=0.1
    )


@pytest.mark.parametrize(
    ("got", "wanted", "tolerance", "passes"),
    [
        (np.array([2**62 + 1]), np.array([2**62]), {}, False),
        (np.array([1], np.uint8), np.array([2], np.uint8), {"atol": 1}, True),
        (np.array([0], np.uint8), np.array([255], np.uint8), {"atol": 1}, False),
        (np.array([np.inf]), np.array([np.inf]), {"rtol": 0.1}, True),
        (np.array([1.0]), np.array([np.inf]), {"rtol": 0.1}, False),
        (np.array([np.nan]), np.array([1.0]), {"atol": 1e30}, False),
        (np.array([0.0]), np.array([0.0]), {"rtol": 0.1}, True),
    ],
)
def test_outputs_are_compared_without_wrapping_or_rounding(got, wanted, tolerance, passes):
    if passes:
        assert check_output("x", got, Expected(wanted, **tolerance)) is None
    else:
        with pytest.raises(WrongResult):
            check_output("x", got, Expected(wanted, **tolerance))


def test_one_delay_does_not_rule_out_a_short_kernel():
    times = itertools.chain([3.0], itertools.repeat(0.2))
    assert np.median(timing.time_alone(lambda: next(times), to_beat_ms=0.25)) == 0.2
