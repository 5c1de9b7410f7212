import math
from random import Random

import numpy as np
import pytest

from tunewright.core.errors import InputError
from tunewright.core.sampling import Sampler, require_a_valid_point
from tunewright.core.score import Score
from tunewright.core.space import Space
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.proposer import Proposer

UNIT = {"uniform": [0, 1]}


def drawn(space, count=80):
    sampler, rng = Sampler(space), Random(0)
    return [space.decode(sampler.draw(rng)) for _ in range(count)]


def table(names, spec, constraint):
    return np.array(
        [list(params.values()) for params in drawn(Space(dict.fromkeys(names, spec), [constraint]))]
    )


def test_a_simplex_is_covered_evenly():
    rows = table("abcdefgh", UNIT, "a + b + c + d + e + f + g + h <= 1")
    assert rows.sum(axis=1).max() <= 1
    # Each weight follows a Beta(1, 8) distribution.
    assert rows.mean(axis=0) == pytest.approx([1 / 9] * 8, abs=0.04)
    assert rows.std(axis=0) == pytest.approx([0.099] * 8, abs=0.04)


def test_an_ordered_chain_is_spread_like_sorted_draws():
    rows = table("abcdefg", UNIT, "a < b < c < d < e < f < g")
    assert (np.diff(rows) > 0).all()
    assert rows.mean(axis=0) == pytest.approx(np.arange(1, 8) / 8, abs=0.07)


def test_a_band_over_log_ranges_is_covered_from_end_to_end():
    rows = table("ab", {"log": [1e-6, 1]}, "0.9999e-6 <= a * b <= 1e-6")
    assert rows.prod(axis=1) == pytest.approx([1e-6] * 80, rel=1e-4)
    assert {math.floor(math.log10(a)) for a, _ in rows} == set(range(-6, 0))


def test_a_curved_band_is_covered_all_round():
    rows = table("ab", {"uniform": [-1, 1]}, "abs(a**2 + b**2 - 1) < 1e-6")
    angles = np.arctan2(*rows.T)
    assert len(set(np.floor(angles / math.pi * 4))) == 8
    assert len(set(angles.round(3))) > 60


def test_steps_that_sum_to_one_are_found():
    rows = table("abcdef", UNIT | {"step": 0.01}, "a + b + c + d + e + f == 1")
    assert set((rows * 100).round().sum(axis=1)) == {100}
    assert rows.mean(axis=0) == pytest.approx([1 / 6] * 6, abs=0.07)


def test_a_choice_that_leads_into_a_narrow_region_gets_its_share():
    weights = dict.fromkeys("abcdef", UNIT | {"when": "kind == 'mix'"})
    space = Space({"kind": ["plain", "mix"], "x": UNIT, **weights}, ["sum([a, b, c, d, e, f]) <= 1"])
    assert 25 < sum(params["kind"] == "mix" for params in drawn(space)) < 55


@pytest.mark.parametrize("strategy", ["genetic", "guided"])
@pytest.mark.slow
def test_a_strategy_closes_in_on_the_best_point_of_a_thin_band(strategy):
    space = Space(dict.fromkeys("abc", UNIT), ["abs(a + b + c - 1) <= 1e-6"])
    proposer = Proposer(space, SearchOptions(strategy=strategy, budget=22 if strategy == "guided" else 60))
    costs = []
    while proposal := proposer.ask():
        a, b, c = proposal.params.values()
        assert abs(a + b + c - 1) <= 1.001e-6
        costs.append(math.hypot(a - 0.2, b - 0.7))
        proposer.tell(proposal.point, Score.of(costs[-1]))
    # Half of all random draws are more than 0.5 away.
    assert np.median(costs[-10:]) < 0.15


@pytest.mark.slow
def test_an_equality_of_reals_is_refused_with_its_cause():
    with pytest.raises(InputError, match=r"exactly equal.*`step`"):
        require_a_valid_point(Space(dict.fromkeys("ab", UNIT), ["a + b == 1"]))
