"""What every strategy promises."""

import statistics
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright.core.sampling import count
from tunewright.core.score import Score
from tunewright.core.space import Space
from tunewright.strategies import STRATEGIES
from tunewright.strategies.genetic import Genome
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.proposer import Proposer

every_strategy = pytest.mark.parametrize("name", STRATEGIES)


def bowl(params):
    return sum((value - 3) ** 2 for value in params.values())


def explore(name, space, budget, *, seed=0, in_flight=1, cost=bowl, history=()):
    """The points tried, in the order their results came back."""
    proposer = Proposer(space, SearchOptions(strategy=name, seed=seed, budget=budget))
    running, finished, order = [], [], Random(seed)

    def finish(point):
        finished.append(point)
        value = cost(space.decode(point))
        proposer.tell(point, None if value is None else Score.of(value))

    for point in history:
        proposer.begin(point)
        finish(point)
    while proposal := proposer.ask():
        assert proposal.point not in (*finished, *running)
        assert space.encode(proposal.params) == proposal.point
        running.append(proposal.point)
        if len(running) == in_flight:
            finish(running.pop(order.randrange(in_flight)))
    return finished + running


@every_strategy
@pytest.mark.parametrize("in_flight", [1, 8, 1000])
def test_it_uses_up_the_space_without_waiting_or_repeating(name, in_flight):
    space = Space(
        {"a": {"int": [0, 9]}, "b": [1, 2, 4], "c": {"int": [0, 4], "when": "b > 1"}}, ["a + b < 10"]
    )
    assert sorted(explore(name, space, 1000, in_flight=in_flight)) == sorted(space)


@every_strategy
def test_it_goes_on_when_every_trial_fails(name):
    assert len(explore(name, Space({"a": {"int": [0, 99]}}), 50, cost=lambda _: None)) == 50


@every_strategy
def test_it_works_where_three_in_a_thousand_are_valid(name):
    space = Space({key: {"int": [1, 10]} for key in "abcdef"}, ["a == b", "c + d == 11", "e * f % 7 < 2"])
    assert count(space, seconds=60) / space.combinations == pytest.approx(0.003, abs=0.0004)
    assert len(explore(name, space, 120)) == 120


@every_strategy
def test_it_works_on_a_trillion_combinations(name):
    space = Space({f"x{i}": {"int": [0, 9]} for i in range(12)}, ["x0 + x11 <= 12"])
    assert len(explore(name, space, 80)) == 80


@every_strategy
@pytest.mark.parametrize("stopped_at", [0, 7, 45])
def test_a_resumed_search_goes_on_as_an_unbroken_one(name, stopped_at):
    space = Space({key: {"int": [0, 9]} for key in "abcd"})
    unbroken = explore(name, space, 70, seed=5)
    assert explore(name, space, 70, seed=5, history=unbroken[:stopped_at]) == unbroken


def test_breeding_beats_chance():
    space = Space({f"x{i}": {"int": [0, 15]} for i in range(6)})

    def typical_best(name):
        return statistics.median(
            min(bowl(space.decode(point)) for point in explore(name, space, 200, seed=seed))
            for seed in range(5)
        )

    assert typical_best("genetic") < typical_best("random") / 4


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=5), st.randoms(use_true_random=False))
def test_genes_round_trip_and_never_leave_their_range(counts, rng):
    genome = Genome(Space({f"x{i}": {"int": [1, top]} for i, top in enumerate(counts)}))
    point = tuple(rng.randrange(top) for top in counts)
    assert tuple(genome.decode(genome.encode(point, rng), [point], rng)) == point
    noise = genome.decode([rng.getrandbits(1) for _ in range(genome.length)], [point], rng)
    assert all(0 <= index < top for index, top in zip(noise, counts, strict=True))


def test_neighbouring_values_differ_in_one_bit():
    genome = Genome(Space({"x": {"pow2": [1, 128]}}))
    codes = [genome.encode((index,), Random(0)) for index in range(8)]
    assert [sum(map(int.__ne__, codes[index], codes[index + 1])) for index in range(7)] == [1] * 7
