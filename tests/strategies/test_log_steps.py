"""Whole numbers on a logarithmic scale."""

import math
import statistics
from random import Random

import pytest

from tunewright.core.errors import InputError
from tunewright.core.parameters import parse_domain
from tunewright.core.sampling import Sampler
from tunewright.core.score import Score
from tunewright.core.space import Space
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.proposer import Proposer


def searched(strategy, high, budget, optimum):
    space = Space({"n": {"int": [1, high], "log": True}})
    proposer, values = Proposer(space, SearchOptions(strategy=strategy, budget=budget)), []
    while proposal := proposer.ask():
        values.append(proposal.params["n"])
        proposer.tell(proposal.point, Score.of(math.log(values[-1] / optimum) ** 2))
    return values


@pytest.mark.parametrize("strategy", ["grid", "random", "genetic", "guided"])
def test_every_number_runs_once(strategy):
    assert sorted(searched(strategy, 20, 30, optimum=3)) == list(range(1, 21))


@pytest.mark.parametrize("strategy", ["genetic", "guided"])
def test_a_small_optimum_in_a_vast_range_is_found(strategy):
    assert min(abs(value - 40) for value in searched(strategy, 10**9, 40, optimum=40)) <= 10


@pytest.mark.slow
@pytest.mark.parametrize("constraints", [[], ["abs(a - b) < 0.001 and n > 1"]])
def test_draws_are_even_in_the_logarithm(constraints):
    reals = {name: {"uniform": [0, 1]} for name in "ab"}
    space, rng = Space({"n": {"int": [10, 100_000], "log": True}, **reals}, constraints), Random(0)
    logs = [math.log10(space.decode(Sampler(space).draw(rng))["n"]) for _ in range(150)]
    assert statistics.quantiles(logs) == pytest.approx([2, 3, 4], abs=0.5)


def test_the_switch_on_other_entries():
    assert parse_domain({"uniform": [1, 100], "log": True, "points": 3}).examples() == [1, 10, 100]
    assert parse_domain({"int": [0, 4], "log": False}).count == 5
    assert parse_domain({"int": [8, 64], "log": True, "step": 8}).count == 8


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"int": [0, 9], "log": True}, "above zero"),
        ({"int": [1, 9], "log": "yes"}, "true or false"),
        ({"pow2": [1, 8], "log": True}, "does not go with"),
        ({"uniform": [1, 9], "log": True, "step": 1}, "use `points`"),
    ],
)
def test_a_wrong_switch_is_explained(spec, message):
    with pytest.raises(InputError, match=message):
        parse_domain(spec)
