import pytest

from tunewright.core.nesting import configuration, flattened
from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Status


def test_a_dotted_parameter_sets_the_nested_setting_and_keeps_its_key():
    shared = {"width": 8, "depth": 2}
    settings = {"model": shared, "teacher": shared, "layers": [1, {"units": 2}], "name": "x"}
    params = {"model.width": 16, "layers/1/units": 5, "name.first": 1}
    nested = {"model": {"width": 16, "depth": 2}, "teacher": {"width": 8, "depth": 2}}
    assert configuration(settings, params) == {**nested, "layers": [1, {"units": 5}], "name": "x", **params}
    assert shared == {"width": 8, "depth": 2}


def test_without_a_nested_setting_a_function_finds_no_new_key():
    config = configuration({}, {"a.b": 1, "a.c": 2})
    assert config == {"a.b": 1, "a.c": 2}
    assert config["a"] == config.get("a") == {"b": 1, "c": 2}
    with pytest.raises(KeyError):
        config["b"]


def test_a_constraint_reads_nested_settings():
    space = Space(
        {"model.width": [2, 8]}, ["model.width * model.depth < 9"], {"model": {"width": 1, "depth": 2}}
    )
    assert [space.decode(point) for point in space] == [{"model.width": 2}]


def test_nested_results_are_addressed_by_path():
    objective = Objective.parse({"minimize": "eval/loss"}, ["eval/top/one >= 0.5", "eval.loss < 1"])
    results = {"eval": {"loss": 0.2, "top": {"one": 0.4}}}
    outcome = objective.judge(Outcome(Status.OK, results))
    assert (outcome.status, outcome.metrics) == (Status.OK, {**results, "eval/loss": 0.2})
    assert objective.gap(outcome.metrics, {}) == pytest.approx(0.2)
    assert flattened(outcome.metrics) == {"eval/loss": 0.2, "eval/top/one": 0.4}


@pytest.mark.parametrize(
    ("require", "error"),
    [
        ("eval/los < 1", "`eval/los` is missing; the trial reported `m`, `eval/loss`"),
        ("eval/loss < 1", "is NaN"),
    ],
)
def test_an_unusable_nested_result_is_named(require, error):
    outcome = Outcome(Status.OK, {"m": 1, "eval": {"loss": None}})
    assert error in Objective.parse({"minimize": "m"}, require).judge(outcome).error
