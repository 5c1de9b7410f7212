"""What the learning strategies make of failures, priors, shortfalls and several objectives."""

import math
import statistics
from random import Random

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from tunewright.api.comparison import simulate
from tunewright.core.listed_space import ListedSpace
from tunewright.core.score import Prior, Score
from tunewright.core.space import Space
from tunewright.strategies.guided import gaussian_process as surrogate
from tunewright.strategies.guided.features import Features
from tunewright.strategies.guided.landscape import RUGGED, SMOOTH
from tunewright.strategies.guided.merits import Merits, merits_of
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.ranking import Result, best_first

learners = pytest.mark.parametrize("name", ["genetic", "guided"])
CUBE = Space({name: {"int": [0, 15]} for name in "abcd"})
REALS = Space({name: {"uniform": [0, 15]} for name in "abcd"})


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


def test_without_real_numbers_only_the_order_of_costs_matters():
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


@pytest.mark.parametrize("landscape", [SMOOTH, RUGGED])
def test_relevance_has_the_right_gradient_and_finds_what_matters(monkeypatch, landscape):
    rng, minimize = np.random.default_rng(0), surrogate.minimize
    features = Features(REALS, landscape)
    columns = features.of(rng.random((40, 4)) * 2**40)

    def checked(function, start, **options):
        near = start + rng.normal(0, 0.2, len(start))
        numeric = approx_fprime(near, lambda logs: function(logs)[0], 1e-6)
        assert function(near)[1] == pytest.approx(numeric, abs=0.01)
        return minimize(function, start, **options)

    monkeypatch.setattr(surrogate, "minimize", checked)
    inputs = surrogate.Inputs(columns, features.effects(columns), rng.random((40, 1)) / 10)
    merits = Merits(np.sin(6 * columns[:, 0]), rng.random(40) / 100)
    found = surrogate.learn_relevance(inputs, merits, features, landscape)
    assert found.column_weights[0] > 5 * found.column_weights[1]


def test_real_numbers_are_searched_from_the_middle_of_their_scales():
    space = Space({"rate": {"log": [1e-4, 1]}, "units": {"int": [10, 1000], "log": True}, "n": [1, 2, 3]})
    (first,) = tried(space, lambda params: 1, 1)
    assert first == {"rate": pytest.approx(0.01), "units": 100, "n": 2}


def test_a_middle_that_a_constraint_cannot_judge_is_passed_over():
    space = Space({name: {"uniform": [0, 1]} for name in "ab"}, ["1 / (a - b) > 0"])
    (first,) = tried(space, lambda params: 1, 1)
    assert first["a"] > first["b"]


def test_a_best_value_at_the_end_of_a_range_is_reached():
    def slope(params):
        return params["a"] - params["b"] + (params["c"] - 3) ** 2 / 10

    assert typical_best(20, REALS, slope) < -14.9


def test_diverged_results_do_not_hide_the_others():
    def diverging(params):
        return 1e300 if params["a"] > 12 else bowl(params)

    assert typical_best(45, REALS, diverging) < 3


@pytest.mark.parametrize("seed", range(20))
def test_merits_keep_the_order_of_any_costs_on_any_scale(seed):
    rng = np.random.default_rng(seed)
    costs = np.sort(rng.choice([-1.7e308, -1, 0, 5e-324, 1, 1 + 1e-9, 7, 1.7e308], rng.integers(1, 12)))
    values = merits_of([*map(Score.of, costs), None], np.ones(1), by_size=True).values
    assert np.isfinite(values).all() and (np.diff(values) <= 0).all()
    plain = rng.random(9)
    shifted, same = (
        merits_of([*map(Score.of, each)], np.ones(1), by_size=True) for each in (plain * 1e6 - 5, plain)
    )
    assert shifted.values == pytest.approx(same.values)


@pytest.mark.parametrize("by_size", [True, False])
def test_only_a_forecast_is_doubted_and_a_vaguer_one_more(by_size):
    scores = [*map(Score.of, range(12)), Score(0, (1.5,), doubts=(1,)), Score(0, (1.5,), doubts=(3,))]
    *measured, sure, vague = merits_of(scores, np.ones(1), by_size=by_size).doubts
    assert not any(measured) and 0 < sure < vague


def test_many_running_trials_share_a_fit_and_still_learn(monkeypatch):
    fits, posterior = [], surrogate.Posterior
    monkeypatch.setattr(surrogate, "Posterior", lambda *given: fits.append(1) or posterior(*given))
    costs = list(map(bowl, tried(REALS, bowl, 400, in_flight=128)))
    assert len(fits) < 25 and min(costs[200:]) < min(costs[:128]) / 10


def test_it_chooses_among_all_rows_of_a_sample_of_real_numbers():
    rng = Random(0)
    columns = [rng.sample(range(1500), 1500) for _ in "abcd"]
    space = ListedSpace(
        {name: [at / 100 for at in range(1500)] for name in "abcd"}, zip(*columns, strict=True)
    )
    assert typical_best(25, space) == min(bowl(space.decode(row)) for row in space)
