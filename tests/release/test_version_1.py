"""Files that the first release wrote, which every later one must open. Never write them anew.

`trials.json` is what that release printed for the ledger.
"""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml

import tunewright
from tunewright.ledger import FORMAT_VERSION, Ledger
from tunewright_kernels import Library

FIXTURES = Path(__file__).parents[1] / "formats" / "v1"
TRIALS = json.loads((FIXTURES / "trials.json").read_text())


@pytest.fixture(autouse=True)
def copies(project):
    shutil.copytree(FIXTURES, project.folder, dirs_exist_ok=True)


def test_the_ledger_is_read_and_exported(project):
    assert project.json("trials", "run") == TRIALS
    assert {trial["status"] for trial in TRIALS} == {"ok", "failed"}
    best = min((t for t in TRIALS if t["status"] == "ok"), key=lambda trial: trial["metrics"]["height"])
    assert project.json("best", "run") == best
    for name in ("yaml", "json", "csv", "t4"):
        project.cli("export", "run", "--format", name, "--to", name)
    for name in ("yaml", "json"):
        assert yaml.safe_load(Path(name).read_text())["params"] == best["params"]
    rows = csv.DictReader(Path("csv").read_text().splitlines())
    assert [int(row["x"]) for row in rows] == [trial["params"]["x"] for trial in TRIALS]
    assert len(json.loads(Path("t4").read_text())["results"]) == len(TRIALS)


def test_the_run_resumes_under_the_default_strategy_of_its_release(project):
    shutil.copytree("run", "named")
    project.cli("resume", "run", "--set", "search.budget=30")
    trials = project.json("trials", "run")
    assert trials[: len(TRIALS)] == TRIALS
    named = tunewright.resume("named", overrides={"search.budget": 30, "search.strategy": "genetic"})
    assert len(trials) == 30
    assert [trial["params"] for trial in trials] == [trial.params for trial in named.trials]


@pytest.mark.parametrize(("m", "n", "k", "index"), [(96, 96, 96, 0), (200, 1, 300, 1), (1, 256, 64, 2)])
def test_the_profiles_choose_as_they_did(project, m, n, k, index):
    assert project.json("select", "profiles.json", "gemm_nn", f"m={m}", f"n={n}", f"k={k}")["index"] == index


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*profile")
def test_the_profiles_run(project):
    """Filed under this machine's device, so that the library has no need of a default kernel."""
    document = json.loads(Path("profiles.json").read_text())
    (entry,) = document["entries"]
    entry["device_kind"] = entry["device"]["kind"] = Library.load("profiles.json").device.kind
    library = Library.load(project.write("here.json", json.dumps(document)))
    a, b = (np.random.default_rng(0).random(shape, np.float32) for shape in ((97, 101), (101, 89)))
    np.testing.assert_allclose(library.gemm(a, b), a @ b, rtol=1e-4)


def test_reading_leaves_the_ledger_as_it_is_and_resuming_migrates_it(project):
    path = Path("run/ledger.sqlite")
    before = tunewright.Run("run")
    assert path.read_bytes() == (FIXTURES / path).read_bytes()
    Ledger.open(path.parent, write=True).close()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
    after = tunewright.Run("run")
    assert (after.trials, after.facts) == (before.trials, before.facts)
