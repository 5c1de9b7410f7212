"""The search files in ../shared/cases give the results written at their tops."""

import pytest


@pytest.fixture
def case(shared):
    return lambda name: shared(f"cases/{name}.yaml")


def outcomes(trials, name):
    return {trial["params"][name]: trial["status"] for trial in trials}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("division-by-zero", ["tile % unroll == 0", "unroll=0"]),
        ("duplicate-key", ["`tile`", "line 5"]),
        ("log-from-zero", ["rate", "to include zero"]),
        ("misspelt-key", ["budjet", "`budget`"]),
        ("nothing-left", ["`tile > 100`", "every configuration"]),
    ],
)
def test_refusals(project, case, name, expected):
    message = project.cli("run", case(name), "--out", "out", "--executor", "local", status=2).stderr
    assert [part for part in expected if part not in message] == []


def test_a_guarded_division(project, case):
    guarded = "constraints=[unroll == 0 or tile % unroll == 0]"
    assert outcomes(project.run(case("division-by-zero"), "--set", guarded), "unroll") == {0: "ok", 2: "ok"}


@pytest.mark.slow
def test_all_fail(project, case):
    project.run(case("all-fail"), status=1)
    for command in (["best", "out"], ["export", "out", "--format", "yaml", "--to", "best.yaml"]):
        assert "no trial succeeded" in project.cli(*command, status=1).stderr.lower()


def test_budget_past_the_space(project, case):
    trials = project.run(case("budget-past-the-space"))
    assert sorted((t["params"]["a"], t["params"]["b"]) for t in trials) == [(1, 1), (1, 2), (2, 1), (2, 2)]
    project.cli("resume", "out")
    assert project.json("trials", "out") == trials


def test_conditional(project, case):
    assert [trial["params"] for trial in project.run(case("conditional"))] == [
        {"optimizer": "sgd", "momentum": 0.0},
        {"optimizer": "sgd", "momentum": 0.9},
        {"optimizer": "adam"},
    ]


def test_exponent_numbers(project, case):
    rates = outcomes(project.run(case("exponent-numbers")), "rate")
    assert repr(rates) == repr({1e-5: "ok", 1e-3: "ok", 100.0: "ok"})
    assert project.json("best", "out")["params"] == {"rate": 0.00001}


@pytest.mark.slow
def test_half_written_output(project, case):
    assert outcomes(project.run(case("half-written-output")), "STRIDE") == {1: "ok", 2: "wrong_result"}
    assert project.json("best", "out")["params"] == {"STRIDE": 1}


@pytest.mark.slow
def test_hang_and_segfault(project, case):
    trials = project.run(case("hang-and-segfault"), "--set", "trial.timeout=1.5")
    assert outcomes(trials, "x") == {0: "timed_out", 1: "crashed", 2: "ok"}
    assert "SIGSEGV" in trials[1]["error"]
    assert project.json("best", "out")["params"] == {"x": 2}


def test_missing_metric(project, case):
    trials = project.run(case("missing-metric"))
    assert outcomes(trials, "x") == {1: "failed", 2: "ok", 3: "ok"}
    assert "`loss`" in trials[0]["error"] and "`accuracy`" in trials[0]["error"]
    assert project.json("best", "out")["params"] == {"x": 2}


@pytest.mark.parametrize(("direction", "best"), [("minimize", 1), ("maximize", 3)])
def test_nan_never_wins(project, case, direction, best):
    trials = project.run(case("nan-never-wins"), "--set", f"objective.{direction}=value")
    assert outcomes(trials, "x") == {0: "failed", 1: "ok", 3: "ok"}
    assert project.json("best", "out")["params"] == {"x": best}


def test_step_reaches_the_end(project, case):
    assert [trial["params"]["rate"] for trial in project.run(case("step-reaches-the-end"))] == [0.8, 0.9, 1.0]


def test_words_stay_words(project, case):
    modes = outcomes(project.run(case("words-stay-words")), "mode")
    assert modes == dict.fromkeys(["on", "off", "no", "yes"], "ok")
