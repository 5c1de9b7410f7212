"""Names with dots and slashes, from the search file to the exports."""

import csv

import pytest

import tunewright
from tunewright.config.file import with_overrides

FUNCTION = """
def score(config):
    for epoch in range(4):
        yield {"eval": {"loss": config["model"]["width"] * 0.1 + 0.2, "top 1": 1}}
"""


def test_set_reaches_names_that_hold_dots():
    document = {"settings": {"a.b": 1, "c": {"d": 1}}, "space": {"m.w": {"int": [1, 9]}, "lr.step": [1]}}
    changes = {
        "settings.a.b": 2,
        "settings.c.d": 2,
        "space.m.w.step": 2,
        "space.lr.step": [2],
        "space.n.x": [3],
    }
    assert with_overrides(document, changes | {"search.start.m.w": 3}) == {
        "settings": {"a.b": 2, "c": {"d": 2}},
        "space": {"m.w": {"int": [1, 9], "step": 2}, "lr.step": [2], "n.x": [3]},
        "search": {"start": {"m.w": 3}},
    }


@pytest.mark.slow
def test_nested_results_serve_goals_requirements_early_stopping_and_tables(tmp_path):
    (tmp_path / "f.py").write_text(FUNCTION)
    keys = {
        "trainable": f"{tmp_path / 'f.py'}:score",
        "space": {"model.width": [2, 3, 4, 1, 5], "opt/beta": {"choices": [1], "when": "model.width == 2"}},
        "objective": {"minimize": "eval/loss"},
        "require": ["`eval/top 1` >= 1", "opt/beta > 0"],
        "search": {"strategy": "grid", "early_stopping": "asha", "target": 0.3},
    }
    run = tunewright.search(keys, out=tmp_path / "run", executor="local", progress=False)
    assert [trial.status.value for trial in run.trials] == ["ok", "pruned", "pruned", "ok"]
    assert run.best.params == {"model.width": 1}
    run.export("csv", tmp_path / "trials.csv")
    header = next(csv.reader((tmp_path / "trials.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert {"model.width", "opt/beta", "eval/loss", "eval/top 1"} <= set(header)
