"""`search.prior`, from the files to the first trials."""

import pytest

import tunewright
from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.trial import Problem, Status, Trial
from tunewright.driver.warm_start import Priors
from tunewright.ledger import Ledger


@pytest.mark.parametrize("strategy", ["guided", "genetic"])
def test_a_table_with_other_parameters_leads_the_search(tmp_path, strategy):
    table = tmp_path / "earlier.csv"
    table.write_text("x;unused;score\n" + "".join(f"{x};{x % 3};{-abs(x - 41)}\n" for x in range(90)))
    search = {
        "trainable": lambda params: {"score": params["x"]},
        "space": {"x": {"int": [0, 999]}},
        "objective": {"maximize": "score"},
        "search": {"strategy": strategy, "budget": 1, "prior": str(table)},
    }
    assert tunewright.search(search, tmp_path / "out", executor="local").best.params == {"x": 41}


def test_of_a_campaign_the_nearest_shapes_speak(tmp_path):
    def problem(size):
        return Problem("scale", "float32", {"n": size})

    facts = {"name": "a", "command": "profile", "objective": {"minimize": "time_ms"}}
    with Ledger.create(tmp_path, facts) as ledger:
        for number, size in enumerate([1, 10, 100, 1000, 10_000]):
            ledger.add(Trial(number, {"tile": size}, Status.OK, {"time_ms": 1}, problem=problem(size)))
    priors = Priors([tmp_path], Objective("time_ms")).about(problem(2000))
    assert [prior.params[0]["tile"] for prior in priors] == [1000, 10_000, 100]


def test_a_run_without_our_metric_is_ranked_by_its_own(tmp_path):
    with Ledger.create(tmp_path, {"name": "a", "objective": {"maximize": "accuracy"}}) as ledger:
        ledger.add(Trial(0, {"x": 0}, Status.OK, {"accuracy": 0.1}))
        ledger.add(Trial(1, {"x": 1}, Status.OK, {"accuracy": 0.9}))
        ledger.add(Trial(2, {"x": 2}, Status.CRASHED, {}))
    assert Priors([tmp_path], Objective("loss")).about()[0].costs == [1, 0, None]


@pytest.mark.parametrize(("require", "costs"), [("size < 5", [2, 1, 0]), ("unrecorded < 5", [0, 1, 2])])
def test_a_run_is_led_by_what_meets_our_requirements(tmp_path, require, costs):
    with Ledger.create(tmp_path, {"name": "a", "objective": {"minimize": "loss"}}) as ledger:
        for number, size in enumerate([9, 6, 1]):
            ledger.add(Trial(number, {"x": number}, Status.OK, {"loss": number, "size": size}))
    assert Priors([tmp_path], Objective("loss", require=(require,))).about()[0].costs == costs


def test_too_many_are_refused(tmp_path):
    with pytest.raises(InputError, match="may name 32"):
        Priors([tmp_path] * 33)
