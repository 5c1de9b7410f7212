"""What the learning strategies make of failures, priors, shortfalls and several objectives."""

import math
import statistics
from random import Random

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from tunewright.api.comparison import simulate
from tunewright.core.score import Prior, Score
from tunewright.core.space import Space
from tunewright.strategies.guided import gaussian_process as surrogate
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.ranking import Result, best_first

learners = pytest.mark.parametrize("name", ["genetic", "guided"])
CUBE = Space({name: {"int": [0, 15]} for name in "abcd"})


def bowl(params):
    return sum((params[name] - 11) ** 2 for name in "abcd" if name in params)


def tried(space, cost, budget, name="guided", seed=0, **options):
    visited = []

    def cost_at(point):
        visited.append(space.decode(point))
        return cost(visited[-1])

    list(simulate(space, cost_at, SearchOptions(strategy=name, budget=budget, seed=seed), **options))
    return visited


def typical_best(budget, space=CUBE, cost=bowl, **options):
    return statistics.median(min(map(cost, tried(space, cost, budget, seed=s, **options))) for s in range(3))


def test_guided_is_the_default_unless_a_genetic_option_is_set():
    assert SearchOptions().strategy == "guided"
    assert SearchOptions(population=30).strategy == "genetic"
    assert SearchOptions(population=30, strategy="random").strategy == "random"


@pytest.mark.parametrize("in_flight", [1, 8])
def test_the_model_beats_breeding_alone(in_flight):
    assert typical_best(50, in_flight=in_flight) < typical_best(50, name="genetic", in_flight=in_flight)


def test_it_learns_where_trials_fail():
    later = tried(CUBE, lambda params: None if params["a"] < 10 else params["b"] + params["c"], 50)[20:]
    assert sum(params["a"] < 10 for params in later) < len(later) / 3


def test_only_the_order_of_costs_matters():
    assert tried(CUBE, bowl, 25) == tried(CUBE, lambda params: -1e200 / (1 + bowl(params)), 25)


def test_it_finds_a_real_number_under_a_condition():
    space = Space({"kind": ["p", "q", None], "rate": {"log": [1e-6, 1], "when": "kind == 'q'"}})
    assert typical_best(40, space, lambda p: abs(math.log10(p["rate"]) + 2) if "rate" in p else 1) < 0.02


def test_it_takes_odd_domains():
    space = Space(
        {
            "huge": {"int": [0, 10**23]},
            "one": [1],
            "mixed": [None, [1, 2], "a", {"k": 1}],
            "names": [f"n{index}" for index in range(300)],
            "falling": [9, 4, 2, 1],
            "n": [0, 1, 2],
            "guarded": {"int": [0, 2], "when": "6 % n == 0"},
        },
        ["n > 0"],
    )
    prior = Prior([{"huge": 10**40, "mixed": [1, 2]}, {"falling": 3, "names": "other"}, {}], [1, 2, None])
    assert len(tried(space, lambda params: params["huge"], 30, priors=[prior])) == 30


def test_a_partly_overlapping_prior_saves_trials():
    rng = Random(0)
    # Its values lie between ours, it lacks `d`, and it has a parameter of its own.
    rows = [{name: rng.randrange(-2, 18) + 0.5 for name in "abcz"} for _ in range(400)]
    prior = Prior(rows, [100 * bowl(row) + 5 for row in rows])
    assert typical_best(14, priors=[prior]) < typical_best(14) / 2


def test_a_misleading_prior_is_overruled():
    rows = tried(CUBE, bowl, 400, name="random")
    assert typical_best(60, priors=[Prior(rows, [-bowl(row) for row in rows])]) <= 2


def test_a_prior_about_other_parameters_changes_nothing():
    assert tried(CUBE, bowl, 20, priors=[Prior([{"x": 1}, {"x": 2}], [1, 2])]) == tried(CUBE, bowl, 20)


@learners
def test_it_spreads_along_the_front(name):
    def costs(params):
        waste = params["b"] + params["c"] + params["d"]
        return Score(0, (params["a"] + waste, 15 - params["a"] + waste))

    near = {p["a"] for p in tried(CUBE, costs, 150, name) if p["b"] + p["c"] + p["d"] <= 3}
    assert len(near) >= 6 and max(near) - min(near) >= 9


@learners
def test_shortfalls_lead_to_what_is_required(name):
    def score(params):
        return Score(max(0, bowl(params) - 6), (sum(params.values()),))

    assert any(bowl(params) <= 6 for params in tried(CUBE, score, 100, name))


def test_ranking_goes_by_shortfall_front_and_crowding():
    scores = {
        "failed": None,
        "short": Score(0.5, (0, 0)),
        "beaten": Score(0, (6, 6)),
        "middle": Score(0, (5, 5)),
        "one end": Score(0, (1, 9)),
        "other end": Score(0, (9, 1)),
    }
    ranked = [result.point for result in best_first(Result(name, score) for name, score in scores.items())]
    assert ranked == ["one end", "other end", "middle", "beaten", "short", "failed"]


def test_relevance_has_the_right_gradient_and_finds_what_matters(monkeypatch):
    rng, minimize = np.random.default_rng(0), surrogate.minimize
    columns = rng.random((40, 3))

    def checked(function, start, **options):
        numeric = approx_fprime(start, lambda logs: function(logs)[0], 1e-5)
        assert function(start)[1] == pytest.approx(numeric, abs=0.01)
        return minimize(function, start, **options)

    monkeypatch.setattr(surrogate, "minimize", checked)
    inputs = surrogate.Inputs(columns, rng.random((40, 1)))
    found = surrogate.learn_relevance(inputs, np.sin(6 * columns[:, 0]), np.array([0, 1, 1]), np.ones(2))
    assert found.column_weights[0] > 5 * found.column_weights[1]
