import json
import math
import statistics
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune
from ray.tune.impl.placeholder import inject_placeholders
from ray.tune.search import ConcurrencyLimiter

from tunewright import InputError
from tunewright.core.options import STRATEGY_NAMES
from tunewright.core.score import Score
from tunewright.strategies import STRATEGIES
from tunewright.tune import Searcher


def searcher_for(space, strategy="random", **options):
    searcher = Searcher(strategy, **options)
    assert searcher.set_search_properties("loss", "min", space)
    return searcher


def drive(searcher, count, loss=None, first=0):
    """Up to `count` configurations. Without `loss`, no trial ever ends."""
    configs = []
    for number in range(first, first + count):
        if (config := searcher.suggest(str(number))) == Searcher.FINISHED:
            break
        configs.append(config)
        if loss:
            searcher.on_trial_complete(str(number), {"loss": loss(config)})
    return configs


@pytest.fixture
def told(monkeypatch):
    scores = []
    monkeypatch.setattr(STRATEGIES["random"], "tell", lambda self, point, cost: scores.append(cost))
    return scores


@settings(max_examples=25)
@given(
    st.sampled_from([tune.qrandint, tune.qlograndint, tune.quniform, tune.qloguniform]),
    st.integers(1, 4),
    st.integers(1, 6),
    st.integers(1, 3),
)
def test_a_stepped_range_gives_each_value_that_tune_draws_once(kind, first, steps, step):
    domain = kind(first * step, (first + steps) * step, step)
    ours = [config["x"] for config in drive(searcher_for({"x": domain}), 20)]
    theirs = set(domain.sample(size=500, random_state=0))
    assert sorted(map(repr, ours)) == sorted(map(repr, theirs))


@pytest.mark.parametrize(
    "domain",
    [
        tune.uniform(-3, 5),
        tune.loguniform(1e-5, 1),
        tune.randint(-500, 5000),
        tune.lograndint(100, 10**7),
        tune.qloguniform(1e-3, 100, 1e-5),
        tune.randn(3, 2),
        tune.qrandn(3, 2, 0.001),
    ],
)
def test_a_range_is_spread_as_in_tune(domain):
    ours = [config["x"] for config in drive(searcher_for({"x": domain}), 300)]
    for level, quantile in enumerate(statistics.quantiles(domain.sample(size=2000, random_state=0)), 1):
        assert np.mean(np.less(ours, quantile)) == pytest.approx(level / 4, abs=0.09)


@pytest.mark.parametrize("strategy", STRATEGY_NAMES)
@pytest.mark.parametrize("loss", [None, lambda config: config["net"]["sizes"][0]])
def test_a_nested_space_is_used_up_without_repeats(strategy, loss):
    space = {
        "net": {"sizes": [tune.lograndint(1, 5), 7], "kind": "dense"},
        "step": tune.choice([math.sin, None, {"rate": tune.choice(np.array([2, 1]))}, (1, 2)]),
        "limit": 3,
    }
    configs = drive(searcher_for(space, strategy, constraints="net_sizes_0 <= limit"), 99, loss)
    expected = [
        {"net": {"sizes": [size, 7], "kind": "dense"}, "step": step}
        for size in (1, 2, 3)
        for step in (math.sin, None, {"rate": np.int64(1)}, {"rate": np.int64(2)}, (1, 2))
    ]
    assert sorted(map(repr, configs)) == sorted(map(repr, expected))


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_the_default_strategy_closes_in(mode, sign):
    searcher = searcher_for({"x": tune.uniform(0, 1), "n": tune.lograndint(1, 100)}, None, mode=mode)
    configs = drive(searcher, 60, lambda config: sign * abs(config["x"] - 0.9))
    assert statistics.median(abs(config["x"] - 0.9) for config in configs[30:]) < 0.15


def test_errors_and_unusable_metrics_are_failures(told):
    searcher = searcher_for({"x": tune.uniform(0, 1)}, metric=["loss", "speed"], mode=["min", "max"])
    good = {"loss": np.float32(2), "speed": 3}
    results = [good, None, {"loss": 1}, good | {"loss": math.nan}, good | {"speed": "fast"}]
    drive(searcher, 6)
    for number, result in enumerate(results):
        searcher.on_trial_complete(str(number), result)
    searcher.on_trial_complete("5", good, error=True)
    assert told == [Score(0, (2, -3)), *[None] * 5]


def test_a_stopped_trial_ranks_behind_every_finished_one(told):
    searcher = searcher_for({"x": tune.uniform(0, 1)})
    drive(searcher, 4)
    # As Tune does, the result at which a trial is stopped goes only to `on_trial_complete`.
    for number, (losses, stopped) in enumerate(
        [([2, 2, 9], True), ([3], True), ([1, 4], True), ([5], False)]
    ):
        results = [{"loss": loss, "training_iteration": epoch} for epoch, loss in enumerate(losses, 1)]
        for result in results[:-1] if stopped else results:
            searcher.on_trial_result(str(number), result)
        searcher.on_trial_complete(str(number), results[-1])
    assert [score.costs[0] for score in sorted(told)] == [5, 9, 4, 3]


def test_a_stopped_trial_is_forecast_also_after_a_restore(told, tmp_path):
    searcher = searcher_for({"x": tune.uniform(0, 1)})
    drive(searcher, 2)
    for number, (end, count) in enumerate([(1, 40), (2, 4)]):
        results = [{"loss": end + 4 / epoch, "training_iteration": epoch} for epoch in range(1, count + 1)]
        for result in results[:-1]:
            searcher.on_trial_result(str(number), result)
        searcher.on_trial_complete(str(number), results[-1])
    assert told[1].costs == (3,)
    assert 1.5 < told[1].forecast.costs[0] < 2.5
    searcher.save(tmp_path / "state")
    searcher.restore(tmp_path / "state")
    assert repr(told[2:]) == repr(told[:2])


def test_points_to_evaluate_come_first_and_exactly():
    space = {"a": {"x": tune.loguniform(1e-4, 1)}, "z": tune.randn(), "k": tune.choice([[1, 2], [3], "no"])}
    first = {"a": {"x": 0.003}, "z": 0.25, "k": [3]}
    configs = drive(searcher_for(space, points_to_evaluate=[first, first, {"k": "no"}]), 3)
    assert configs[0] == first
    assert configs[1]["k"] == "no"
    assert configs[2] not in configs[:2]


@pytest.mark.parametrize("strategy", sorted(set(STRATEGY_NAMES) - {"grid"}))
def test_a_restored_searcher_goes_on_as_an_unbroken_one(tmp_path, strategy):
    space = {"x": tune.uniform(0, 1), "n": tune.lograndint(1, 99), "f": tune.choice([min, max])}

    def loss(config):
        return config["f"](config["x"], 1 / config["n"])

    unbroken, restored = searcher_for(space, strategy), Searcher(strategy)
    drive(unbroken, 15, loss)
    drive(unbroken, 1, first=15)
    unbroken.save(tmp_path / "state")
    assert len(json.loads((tmp_path / "state").read_text())["trials"]) == 16
    restored.restore(tmp_path / "state")
    restored.set_search_properties("loss", "min", space)
    for searcher in (unbroken, restored):
        searcher.on_trial_complete("15", {"loss": 0})
    assert drive(restored, 6, loss, first=16) == drive(unbroken, 6, loss, first=16)


def test_a_searcher_restores_its_space_and_metric_when_tune_gives_none(tmp_path):
    space = {
        "a": {1: (tune.qloguniform(0.1, 9, 0.1), "same"), "b": [tune.qrandn(0, 1, 0.5), tune.randint(0, 9)]},
        "c": tune.choice([None, {"d": tune.qlograndint(2, np.int64(64), 2)}, tune.loguniform(1, 2)]),
    }
    unbroken, restored = searcher_for(space, "genetic"), Searcher("genetic")
    drive(unbroken, 12, lambda config: config["a"][1][0])
    unbroken.save(tmp_path / "state")
    restored.restore(tmp_path / "state")
    assert (restored.metric, restored.mode) == ("loss", "min")
    assert drive(restored, 30, first=12) == drive(unbroken, 30, first=12)


def test_a_concurrency_limiter_holds_suggestions_back():
    limited = ConcurrencyLimiter(Searcher(), 2)
    limited.set_search_properties("loss", "min", {"x": tune.uniform(0, 1)})
    assert [config is None for config in drive(limited, 3)] == [False, False, True]
    limited.on_trial_complete("0", {"loss": 1})
    assert limited.suggest("3") is not None


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"a": {"x": tune.grid_search([1, 2])}}, {}, "param_space.a.x: .* write `tune.choice`"),
        ({"x": 1}, {}, "nothing to search"),
        ({"x": tune.randint(3, 3)}, {}, "param_space.x: holds no value"),
        ({"x": tune.uniform(0, 1)}, {"strategy": "grid"}, "cannot cover real numbers"),
        ({"x": tune.randint(0, 3)}, {"strategy": "genetik"}, "did you mean `genetic`"),
        ({"x": tune.randint(0, 3)}, {"mode": "minimize"}, 'should be "min" or "max"'),
        ({"x": tune.randint(0, 3)}, {"constraints": ["x > 2"]}, "no configuration meets"),
        ({"x": tune.randint(0, 3)}, {"constraints": ["y > 2"]}, "unknown name `y`"),
        ({"x": tune.randint(0, 3)}, {"points_to_evaluate": [{"x": 3}]}, "x=3 is outside"),
        ({"x": tune.randint(0, 3)}, {"points_to_evaluate": [{"y": 1}]}, "`y` is not in the space"),
    ],
)
def test_bad_input_is_named(space, options, message):
    with pytest.raises(InputError, match=message):
        searcher_for(space, **options).suggest("0")


def as_a_tuner_passes_it(space):
    return inject_placeholders(space, defaultdict(list))


@pytest.mark.parametrize("strategy", STRATEGY_NAMES)
def test_a_space_with_sample_from_is_never_used_up(strategy):
    space = as_a_tuner_passes_it({"batch": tune.choice([16, 32]), "in": {"rate": tune.sample_from(id)}})
    configs = drive(searcher_for(space, strategy), 14, lambda config: config["batch"])
    assert sorted(config["batch"] for config in configs) == [16] * 7 + [32] * 7


@pytest.mark.parametrize(("draw", "count"), [(lambda batch, _: 2 * batch, 5), (lambda _, number: number, 14)])
def test_a_sample_from_that_only_follows_the_parameters_is_found_out(draw, count):
    searcher = searcher_for(as_a_tuner_passes_it({"batch": tune.choice([16, 32]), "n": tune.sample_from(id)}))
    number = 0
    while number < 14 and (config := searcher.suggest(str(number))) != Searcher.FINISHED:
        searcher.on_trial_complete(str(number), {"loss": 1, "config/n": draw(config["batch"], number)})
        number += 1
    assert number == count


def test_only_a_choice_with_sample_from_is_repeated():
    space = as_a_tuner_passes_it({"rate": tune.choice([0.5, tune.sample_from(id)])})
    assert [config["rate"] == 0.5 for config in drive(searcher_for(space, "grid"), 4)] == [True] + [False] * 3


def test_sample_from_alone_is_a_space():
    assert len(drive(searcher_for(as_a_tuner_passes_it({"rate": tune.sample_from(id)})), 3)) == 3


@pytest.mark.parametrize("name", ["model_width", "model.width", "model/width"])
def test_a_constraint_names_a_nested_range_by_its_path(name):
    searcher = searcher_for({"model": {"width": tune.choice([1, 2, 3])}}, constraints=f"{name} > 2")
    assert drive(searcher, 3) == [{"model": {"width": 3}}]


def test_a_partial_first_point_is_completed_inside_a_narrow_region():
    space = {name: tune.uniform(0, 1) for name in "abcde"}
    searcher = searcher_for(space, constraints="a + b + c + d + e <= 1", points_to_evaluate=[{"a": 0.95}])
    (first,) = drive(searcher, 1)
    assert first["a"] == 0.95 and sum(first.values()) <= 1
