"""A run in the ledger's format 2, whose driver was killed in a trial. Never write it anew.

`trials.json` is what the version that wrote it printed.
"""

import json
import shutil
from pathlib import Path

import pytest

import tunewright

FIXTURES = Path(__file__).parents[1] / "formats" / "v2"
TRIALS = json.loads((FIXTURES / "trials.json").read_text())


@pytest.fixture(autouse=True)
def copies(project):
    shutil.copytree(FIXTURES, project.folder, dirs_exist_ok=True)


def test_it_is_read_with_its_values_retries_and_repeats(project):
    assert project.json("trials", "run") == TRIALS
    run = tunewright.Run("run")
    assert run.best.params == {"ngrams": (1, 2), "weights": {1: 2}}
    assert run.best.metrics["repeats"] == 2
    assert [trial.get("replaces") for trial in TRIALS] == [None, None, 0, None]


@pytest.mark.slow
def test_its_interrupted_trial_goes_on_from_its_checkpoint(project):
    best = tunewright.resume("run").best
    assert (best.number, best.params) == (4, {"ngrams": range(1, 2), "weights": {1: 2}})
    assert [epoch["loss"] for epoch in best.epochs] == [2 + 1 / count for count in (1, 2, 3, 4)]
