"""`tunewright import` of a W&B sweep file."""

import json
import math

import pytest
from click.testing import CliRunner

import tunewright
from tunewright import InputError
from tunewright.cli.search_files import import_
from tunewright.config.sweeps import import_sweep
from tunewright.config.sweeps.distributions import space_entry
from tunewright.formats.yaml import parse_document, read_document

SWEEP = """
program: train.py
method: bayes
description: first try
run_cap: 12
metric: {name: val/acc, goal: maximize, target: 0.99, impute: worst}
early_terminate: {type: hyperband, max_iter: 27, s: 2}
command: ["${env}", "${interpreter}", "${program}", "${args_no_boolean_flags}", --last, "${unknown}"]
parameters:
  epochs: {value: 5}
  run: {value: a}
  optimizer:
    parameters:
      rate: {distribution: log_uniform_values, min: 1e-4, max: 0.1}
"""


def test_a_sweep_becomes_a_search_that_names_what_it_lacks(tmp_path):
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    (tmp_path / "train.py").touch()
    (tmp_path / "searches").mkdir()
    to = tmp_path / "searches/search.yaml"
    assert CliRunner().invoke(import_, [str(tmp_path / "sweep.yaml"), "--to", str(to)]).exit_code == 0
    run = ["python", "../train.py", "{{args}}", "--last"]
    stopping = {"grace_epochs": 3, "reduction_factor": 3}
    assert read_document(to) == {
        "name": "sweep",
        "trainable": "command",
        "settings": {"run": run, "args": "flags", "booleans": "switch", "epochs": 5},
        "space": {"run": ["a"], "optimizer.rate": {"log": [1e-4, 0.1]}},
        "objective": {"maximize": "val/acc"},
        "search": {"strategy": "guided", "budget": 12, "target": 0.99, "early_stopping": stopping},
    }
    for left_out in ("description", "metric.impute", "${unknown}", "wandb.log", "wandb.config"):
        assert left_out in to.read_text()
    assert tunewright.check(to)["parameters"] == ["run", "optimizer.rate"]


@pytest.mark.parametrize(
    ("spec", "entry", "is_exact"),
    [
        ("min: 1, max: 4", {"int": [1, 4]}, True),
        ("min: 1, max: 4.0", {"uniform": [1, 4]}, True),
        ("values: [a, b, c], probabilities: [0.1, 0, 0.9]", ["a", "c"], False),
        ("distribution: log_uniform, min: 0, max: 1", {"log": [1, round(math.e, 11)]}, True),
        ("distribution: inv_log_uniform, min: -1, max: 0", {"log": [1, round(math.e, 11)]}, True),
        ("distribution: inv_log_uniform_values, min: 2, max: 8", {"log": [2, 8]}, True),
        ("distribution: q_uniform, min: 10, max: 30, q: 8", {"int": [8, 32], "step": 8}, True),
        ("distribution: q_uniform, min: 0.1, max: 0.3, q: 0.1", {"uniform": [0.1, 0.3], "step": 0.1}, True),
        ("distribution: q_log_uniform_values, min: 2, max: 90", {"int": [2, 90], "log": True}, True),
        ("distribution: q_log_uniform_values, min: 8, max: 32, q: 8", [8, 16, 24, 32], False),
        ("distribution: normal, mu: 5", {"uniform": [3, 7]}, False),
        ("distribution: q_normal, sigma: 2", {"int": [-4, 4], "step": 1}, False),
        ("distribution: log_normal, mu: 1, sigma: 0.5", {"log": [1, round(math.e**2, 11)]}, False),
        ("distribution: q_beta, a: 2, b: 5, q: 0.5", {"uniform": [0, 1], "step": 0.5}, False),
    ],
)
def test_distributions(spec, entry, is_exact):
    notes = []
    assert space_entry(parse_document(f"{{{spec}}}"), notes) == entry
    assert bool(notes) is not is_exact


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (3, "should be a mapping"),
        ({"min": 1}, "needs `value`"),
        ({"values": []}, "at least one"),
        ({"min": 2, "max": 1}, "swap them"),
        ({"distribution": "unifrom"}, "did you mean `uniform`"),
        ({"distribution": "log_uniform", "min": 1, "max": 1000}, "takes logarithms"),
        ({"distribution": "q_uniform", "min": 1, "max": 2, "q": 0}, "above zero"),
    ],
)
def test_a_bad_parameter_is_named(spec, message, tmp_path):
    (path := tmp_path / "sweep.json").write_text(json.dumps({"parameters": {"x": spec}}))
    with pytest.raises(InputError, match=rf"sweep\.json: parameters\.x: .*{message}"):
        import_sweep(path, tmp_path)
