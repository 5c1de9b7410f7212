import csv
import json
from pathlib import Path

import pytest
import yaml

import tunewright
from tunewright.config.search import Search
from tunewright.formats.yaml import read_document

pytestmark = pytest.mark.slow
BOWL = """
    trainable: bowl.py:height
    settings: {centre: 3}
    space: {x: {int: [0, 30]}, y: {uniform: [0, 5]}}
    objective: {minimize: height}
    search: {budget: 60, seed: 4}
"""


@pytest.fixture
def bowl(project):
    project.write("inner/helper.py", "def square(x):\n    return x * x\n")
    project.write(
        "inner/bowl.py",
        """
        from helper import square

        def height(config):
            return {"height": square(config["x"] - config["centre"]) + config["y"]}
        """,
    )
    return project.write("inner/bowl.yaml", BOWL)


def results(trials):
    return [(trial["number"], trial["params"], trial["metrics"]) for trial in trials]


def test_the_seed_decides_the_search_and_resume_extends_it(project, bowl):
    whole = project.run(bowl)
    assert len(whole) == 60
    assert project.json("best", "out") == min(whole, key=lambda trial: trial["metrics"]["height"])
    project.run(bowl, "--set", "search.budget=25", out="parts")
    project.cli("resume", "parts", "--set", "search.budget=60")
    assert results(project.json("trials", "parts")) == results(whole)
    assert results(project.run(bowl, "--set", "search.seed=5", out="other")) != results(whole)


def test_resume_refuses_a_changed_source_or_space(project, bowl):
    project.run(bowl, "--set", "search.budget=2")
    assert "`space`" in project.cli("resume", "out", "--set", "space.x=[1]", status=2).stderr
    project.write("inner/helper.py", "def square(x):\n    return 0\n")
    message = project.cli("resume", "out", status=2).stderr
    assert "helper.py" in message
    assert "search.prior" in message


def test_the_start_and_a_priors_best_run_first(project, bowl):
    first = project.run(bowl, "--set", "search.start={x: 7, y: 0.1}")
    assert first[0]["params"] == {"x": 7, "y": 0.1}
    second = project.run(bowl, "--set", "search.prior=[../out]", "--set", "search.budget=1", out="next")
    assert second[0]["params"] == project.json("best", "out")["params"]


def test_each_kind_of_failure_costs_one_trial(project):
    project.write(
        "f.py",
        """
        import os, signal, sys, time
        import numpy as np

        def score(config):
            kind = config["kind"]
            if kind == "hang": time.sleep(1000)
            if kind == "segfault": os.kill(os.getpid(), signal.SIGSEGV)
            if kind == "exit": os._exit(3)
            if kind == "raise": raise ValueError("no good")
            if kind == "nan": return {"loss": float("nan")}
            if kind == "missing": return {"accuracy": 1}
            if kind == "epochs": return ({"loss": np.float32(loss)} for loss in (9, 2))
            print("x" * 1_000_000, "the end")
            return {"loss": 3}
        """,
    )
    file = project.write(
        "s.yaml",
        """
        trainable: f.py:score
        space: {kind: [hang, segfault, exit, raise, nan, missing, epochs, loud]}
        objective: {minimize: loss}
        search: {strategy: grid}
        trial: {timeout: 2}
        """,
    )
    trials = project.run(file)
    expected = [
        ("timed_out", "2 s"),
        ("crashed", "SIGSEGV"),
        ("crashed", "status 3"),
        ("failed", "ValueError: no good"),
        ("failed", "NaN"),
        ("failed", "`accuracy`"),
        ("ok", ""),
        ("ok", ""),
    ]
    for trial, (status, cause) in zip(trials, expected, strict=True):
        assert trial["status"] == status
        assert cause in (trial["error"] or "")
    assert 'f.py", line' in trials[3]["log"]
    assert trials[7]["log"].endswith("the end\n")
    assert len(trials[7]["log"]) <= 8000
    assert project.json("best", "out")["epochs"] == [{"loss": 9}, {"loss": 2}]


def test_no_success_is_exit_status_one(project):
    project.write("f.py", "def score(config):\n    return 1 / 0\n")
    project.run(project.write("s.yaml", "trainable: f.py:score\nspace: {x: [1, 2]}"), status=1)
    for command in (["best", "out"], ["export", "out", "--format", "json", "--to", "best.json"]):
        assert "no trial succeeded" in project.cli(*command, status=1).stderr


def test_a_failing_import_is_told_once_and_the_folder_can_be_used_again(project):
    project.write("f.py", "import not_installed\ndef score(config):\n    return 1\n")
    file = project.write("s.yaml", "trainable: f.py:score\nspace: {x: [1, 2]}")
    assert "not_installed" in project.cli("run", file, "--out", "out", "--executor", "local", status=1).stderr
    project.write("f.py", "def score(config):\n    return 1\n")
    assert len(project.run(file)) == 2


def test_exports_hold_the_best_and_keep_text_as_text(project):
    project.write("f.py", "def score(config):\n    return config['rate']\n")
    project.run(
        project.write(
            "s.yaml",
            """
            trainable: f.py:score
            space: {rate: [1e-5, -1], status: ["=1+1"], word: [no]}
            objective: {maximize: value}
            search: {strategy: grid}
            """,
        )
    )
    for name in ("yaml", "json", "csv"):
        project.cli("export", "out", "--format", name, "--to", f"new/best.{name}")
    exported = json.loads(Path("new/best.json").read_text())
    assert exported["params"] == {"rate": 1e-5, "status": "=1+1", "word": "no"}
    assert yaml.safe_load(Path("new/best.yaml").read_text()) == exported
    rows = list(csv.DictReader(Path("new/best.csv").read_text().splitlines()))
    assert [(row["status"], row["params.status"], row["rate"]) for row in rows] == [
        ("ok", "'=1+1", "1e-05"),
        ("ok", "'=1+1", "-1"),
    ]
    assert "kernel" in project.cli("export", "out", "--format", "profiles", "--to", "p.json", status=2).stderr


def test_the_python_api_takes_a_dict_and_a_closure(project):
    target = 4

    def distance(config):
        return abs(config["x"] - target)

    search = {"trainable": distance, "space": {"x": range(10)}, "search": {"strategy": "grid", "budget": 3}}
    assert tunewright.search(search, out="out", executor="local").best.params == {"x": 2}
    with pytest.raises(tunewright.InputError, match="callable"):
        tunewright.resume("out")
    run = tunewright.resume("out", trainable=distance, overrides={"search.budget": 99})
    assert (run.best.params, len(run.trials)) == ({"x": 4}, 10)


def test_init_copies_examples_that_all_check(project):
    project.cli("init")
    examples = list(Path("configs").glob("*.yaml"))
    assert len(examples) >= 4
    for path in examples:
        data = read_document(path).get("settings", {}).get("data")
        needs_a_system_package = str(data).startswith("/usr/share/datasets") and not Path(data).exists()
        assert needs_a_system_package or Search.load(path).name == path.stem
    assert project.json("check", "configs/function.yaml")["size"] > 1000
    project.write("configs/function.py", "mine")
    project.cli("init")
    assert Path("configs/function.py").read_text() == "mine"


def test_resume_is_not_misled_by_what_the_run_itself_left(project):
    project.write(
        "f.py", "def score(config):\n    import numpy\n    return numpy.random.rand() + config['w'][2]\n"
    )
    file = project.write("s.yaml", "trainable: f.py:score\nfiles: .\nspace: {w: [{2: 1, 10: 5}]}")
    trials = project.run(file)
    project.write("__pycache__/f.pyc", "")
    project.cli("resume", "out", "--set", "resources.gpus=64", status=1)
    project.cli("resume", "out")
    assert project.json("trials", "out") == trials
    assert results(project.run(file, out="again")) == results(trials)


def test_a_source_edited_mid_run_stops_the_search_and_keeps_its_trials(project):
    project.write(
        "f.py", "import os\ndef score(config):\n    open(__file__, 'a').write('#')\n    os._exit(1)\n"
    )
    file = project.write("s.yaml", "trainable: f.py:score\nspace: {x: [1, 2]}")
    assert "changed" in project.cli("run", file, "--out", "out", "--executor", "local", status=1).stderr
    assert len(project.json("trials", "out")) == 1
