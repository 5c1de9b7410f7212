"""Several objectives, requirements, early stopping and the ways a search ends."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import tunewright

pytestmark = pytest.mark.slow
FUNCTIONS = """
    import os, time

    def trade(config):
        x = config["x"]
        return {"value": x, "gain": min(x, 6), "size": 10 - x}

    def slow(config):
        time.sleep(0.05)
        return config["x"]

    def learn(config):
        try:
            for epoch in range(1, config["epochs"] + 1):
                yield (config["x"] * 7 % 10) + 1 / epoch
        finally:
            print("closed")

    def unsteady(config):
        for epoch in range(100):
            yield -epoch
            if config["x"] == 0 and epoch == 1:
                os._exit(3)
            time.sleep(0.1)
"""
LOCAL = ("--executor", "local")


@pytest.fixture
def write(project):
    project.write("f.py", FUNCTIONS)

    def write_search(function, rest="", search=""):
        head = f"trainable: f.py:{function}\nspace: {{x: {{int: [0, 9]}}}}\n"
        return project.write("s.yaml", f"{head}search: {{strategy: grid, {search}}}\n{rest}")

    return write_search


def xs(records):
    return [record["params"]["x"] for record in records]


def test_the_front_leaves_out_what_is_dominated_or_misses_a_requirement(project, write):
    trials = project.run(write("trade", "objective: {maximize: gain, minimize: value}\nrequire: [size <= 7]"))
    assert [(t["status"], t.get("missed")) for t in trials[2:4]] == [("ok", ["size <= 7"]), ("ok", None)]
    assert xs(project.json("best", "out", "--front")) == [6, 5, 4, 3]
    assert project.json("best", "out")["params"] == {"x": 6}
    assert "`require` changed" in project.cli("resume", "out", "--set", "require=[]", status=2).stderr


def test_with_nothing_feasible_the_nearest_miss_is_named(project, write):
    result = project.cli("run", write("trade", "require: size < 0"), "--out", "out", *LOCAL, status=1)
    assert "the nearest is trial 9 (x=9), which misses `size < 0`" in result.stderr
    project.cli("export", "out", "--format", "yaml", "--to", "best.yaml", status=1)
    assert not Path("best.yaml").exists()


def test_a_target_honours_the_direction_and_the_requirements(project, write):
    file = write("trade", "objective: {maximize: gain}\nrequire: [size <= 5]", "target: 3")
    assert "trial 5 reached `search.target`" in project.cli("run", file, "--out", "out", *LOCAL).stderr
    assert xs(project.json("trials", "out")) == [0, 1, 2, 3, 4, 5]


def test_patience_counts_across_a_resume(project, write):
    project.run(write("trade", search="patience: 4, budget: 3"))
    assert "`search.patience`" in project.cli("resume", "out", "--set", "search.budget=10").stderr
    assert xs(project.json("trials", "out")) == [0, 1, 2, 3, 4]


def test_time_counts_across_a_resume(project, write):
    first = project.run(write("slow", search="time: 0.12s"))
    assert 1 <= len(first) <= 3
    assert "`search.time` (0.12 s) is used up" in project.cli("resume", "out").stderr
    assert project.json("trials", "out") == first
    assert len(tunewright.resume("out", overrides={"search.time": "1h"}).trials) == 10


def test_early_stopping_closes_poor_trials_and_resumes_as_if_unbroken(project, write):
    file = write("learn", "settings: {epochs: 9}", "early_stopping: asha")
    result = project.cli("run", file, "--out", "whole", *LOCAL)
    project.run(file, "--set", "search.budget=4")
    project.cli("resume", "out", "--set", "search.budget=10")
    whole, parts = (
        [(t["status"], len(t["epochs"]), t["log"]) for t in project.json("trials", name)]
        for name in ("whole", "out")
    )
    assert whole == parts
    assert set(whole) == {("ok", 9, "closed\n"), ("pruned", 1, "closed\n"), ("pruned", 3, "closed\n")}
    assert "9 pruned, 0 failed" in result.stderr


@pytest.mark.parametrize(("is_recorded", "lengths"), [(True, {2, 4, 6, 9}), (False, {1, 3, 9})])
def test_a_run_from_before_forecasts_keeps_asha(project, write, is_recorded, lengths):
    project.run(write("learn", "settings: {epochs: 9}", "early_stopping: true"), "--set", "search.budget=1")
    if not is_recorded:
        with closing(sqlite3.connect("out/ledger.sqlite")) as database, database:
            database.execute("DELETE FROM facts WHERE name = 'stopping_rule'")
    resumed = tunewright.resume("out", overrides={"search.budget": 10})
    assert {len(trial.epochs) for trial in resumed.trials} == lengths


def test_a_search_that_learns_from_forecasts_resumes_as_if_unbroken(project):
    project.write("f.py", "def f(c):\n    yield from ((c['x'] - 0.3) ** 2 + 1 / n for n in range(1, 17))")
    file = project.write(
        "s.yaml", "{trainable: 'f.py:f', space: {x: {uniform: [0, 1]}}, search: {early_stopping: true}}"
    )
    whole = tunewright.search(file, out="whole", executor="local", overrides={"search.budget": 16})
    tunewright.search(file, out="out", executor="local", overrides={"search.budget": 11})
    parts = tunewright.resume("out", overrides={"search.budget": 16})
    assert [(t.params, t.epochs) for t in parts.trials] == [(t.params, t.epochs) for t in whole.trials]
    assert {len(trial.epochs) for trial in whole.trials} >= {2, 16}
    assert all(trial.metrics == trial.epochs[-1] for trial in whole.trials)
    assert whole.best.params == min((t.params for t in whole.trials), key=lambda p: abs(p["x"] - 0.3))


@pytest.mark.parametrize("stopping", ["true", "false"])
def test_epochs_survive_a_crash_and_the_time_out_covers_them_all(project, write, stopping):
    file = write("unsteady", "trial: {timeout: 1}", f"budget: 2, early_stopping: {stopping}")
    crashed, timed_out = project.run(file, status=1)
    assert (crashed["status"], crashed["epochs"]) == ("crashed", [{"value": 0}, {"value": -1}])
    assert (timed_out["status"], timed_out["epochs"][0]) == ("timed_out", {"value": 0})
    assert "within 1 s" in timed_out["error"]


FUNCTION = "trainable: f.py:trade\nspace: {x: [1]}\n"
GEMM = "trainable: gemm\nsettings: {m: 8, n: 8, k: 8}\n"
CAMPAIGN = "trainable: gemm\nshapes: [{m: 8, n: 8, k: 8}]\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FUNCTION + "objective: {minimize: a, maximize: a}", "`a` is named twice"),
        (FUNCTION + "objective: {minimize: []}", "1 to 16 metrics"),
        (FUNCTION + "objective: {minimize: [a, b]}\nsearch: {target: 1}", "single objective"),
        (FUNCTION + "require: {a: 2}", "require: should look like"),
        (FUNCTION + "require: [a = 2]", "require: cannot read"),
        (FUNCTION + "search: {time: soon}", "search.time: should be seconds"),
        (FUNCTION + "search: {time: -5m}", "search.time: should be seconds"),
        (FUNCTION + "search: {early_stopping: median}", "should be `asha`"),
        (FUNCTION + "search: {early_stopping: {grace: 2}}", "grace_epochs"),
        (GEMM + "require: [time <= 2]", "did you mean `time_ms`"),
        (GEMM + "objective: {minimize: time_ms, maximize: gflop}", "no metric `gflop`"),
        (GEMM + "search: {early_stopping: true}", "no epochs"),
        (CAMPAIGN + "require: [time_ms <= 2]", "require: `profile` keeps"),
        (CAMPAIGN + "search: {target: 1}", "search.target: `profile` keeps"),
    ],
)
def test_bad_input_names_its_cause(project, write, text, words):
    assert words in project.cli("check", project.write("s.yaml", text), status=2).stderr
