"""What a real TensorBoard makes of a run."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

import tunewright
from tunewright.driver import live_board

# TensorBoard needs no TensorFlow, and would take seconds to import it.
TENSORBOARD = "import sys; sys.modules['tensorflow'] = None; import tensorboard.main as m; m.run_main()"


def search_of(trainable, budget):
    return {
        "trainable": trainable,
        "space": {
            "optimizer": ["adam", "sgd"],
            "momentum": {"uniform": [0.5, 0.5], "step": 0.1, "when": "optimizer == 'sgd'"},
            "clip": [None, 2],
            "layers": [[8], [16, 8]],
        },
        "objective": {"minimize": "val loss"},
        "search": {"strategy": "grid", "budget": budget},
    }


@pytest.fixture
def model():
    def train(config):
        for epoch in (1, 2, 4):
            yield {"val loss": len(config["layers"]) / epoch, "note": "no scalar"}

    return train


@pytest.fixture
def tensorboard(project):
    options = ["--logdir", "out/tensorboard", "--host", "127.0.0.1", "--port", "0", "--reload_interval", "1"]
    command = [sys.executable, "-c", TENSORBOARD, *options, "--load_fast", "false"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        urls = (found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
        url = next(urls)

        def get(route, **query):
            with urlopen(f"{url}/data/plugin/{route}?{urlencode(query)}") as response:
                return json.load(response)

        yield get
        server.terminate()


def test_a_resumed_model_search_has_scalars_and_hyperparameters(project, model, request):
    tunewright.search(search_of(model, 3), "out", executor="local")
    # As if the driver had been killed between the ledger and TensorBoard.
    shutil.rmtree("out/tensorboard/trial-0002")
    # Only now, as TensorBoard may not take up again a run that it saw disappear.
    tensorboard = request.getfixturevalue("tensorboard")
    run = tunewright.resume("out", overrides={"search.budget": 8}, trainable=model)

    def curve(number):
        points = tensorboard("scalars/scalars", run=f"trial-{number:04}", tag="val loss")
        return [(step, value) for _, step, value in points]

    project.wait_for(lambda: len(tensorboard("scalars/tags")) == 8)
    project.wait_for(lambda: all(len(curve(number)) == 3 for number in range(8)))
    assert curve(1) == [(1, 2), (2, 1), (3, 0.5)]
    experiment = tensorboard("hparams/experiment", request="{}")
    assert [info["name"]["tag"] for info in experiment["metricInfos"]] == ["val loss"]
    assert {info["name"]: info["type"] for info in experiment["hparamInfos"]} == {
        **dict.fromkeys(("optimizer", "clip", "layers", "trial.status", "trial.run"), "DATA_TYPE_STRING"),
        "momentum": "DATA_TYPE_FLOAT64",
    }
    query = json.dumps({"allowedStatuses": ["STATUS_SUCCESS"], "sliceSize": 100})
    rows = tensorboard("hparams/session_groups", request=query)["sessionGroups"]
    assert [row["metricValues"][0]["value"] for row in rows] == [t.metrics["val loss"] for t in run.trials]
    assert {row["hparams"].pop("trial.run") for row in rows} == {f"{project.folder.name}/out"}
    assert [rows[0]["hparams"], rows[7]["hparams"]] == [
        {"optimizer": "adam", "clip": "null", "layers": "[8]", "trial.status": "ok"},
        {"optimizer": "sgd", "momentum": 0.5, "clip": "2", "layers": "[16, 8]", "trial.status": "ok"},
    ]


def test_quick_trials_are_written_only_by_an_export(project):
    search = {"trainable": lambda config: config["x"], "space": {"x": {"int": [1, 50]}}}
    tunewright.search(search, "out", executor="local", overrides={"search.strategy": "grid"})
    assert not Path("out/tensorboard").exists()
    project.cli("export", "out", "--format", "tensorboard", "--to", "board")
    assert len(list(Path("board").glob("trial-*/events.out.tfevents.*"))) == 50


def test_an_export_has_the_trials_though_none_succeeded(project):
    project.write("broken.py", "def train(config): return 1 / 0")
    project.write("search.yaml", "{trainable: 'broken.py:train', space: {x: [1, 2]}}")
    project.run("search.yaml", status=1)
    project.cli("export", "out", "--format", "tensorboard", "--to", "board", status=1)
    assert len(list(Path("board").glob("trial-*/events.out.tfevents.*"))) == 2


def test_a_search_outlasts_the_limit_and_an_unwritable_folder(project, model, monkeypatch, capsys):
    monkeypatch.setattr(live_board, "MAX_TRIALS", 2)
    assert tunewright.search(search_of(model, 4), "out", executor="local").trial_count == 4
    assert len(list(Path("out/tensorboard").iterdir())) == 2
    assert capsys.readouterr().err.count("it has the first 2") == 1
    project.write("blocked/tensorboard", "a file")
    assert tunewright.search(search_of(model, 4), "blocked", executor="local").trial_count == 4
    assert capsys.readouterr().err.count("cannot be written") == 1


def test_runs_in_one_folder_stay_apart_and_nan_and_a_miss_are_marked(project, request):
    def train(config):
        yield {"loss": 0.5}
        yield {"loss": float("nan") if config["x"] == 1 else config["x"]}

    search = {"trainable": train, "space": {"x": [1, 2, 3]}, "objective": {"minimize": "loss"}}
    search |= {"require": ["loss < 3"], "search": {"strategy": "grid"}}
    runs = [tunewright.search(search, f"{name}/run", executor="local") for name in "abc"]
    for run in (*runs, *runs):
        run.export("tensorboard", "out/tensorboard")
    tensorboard = request.getfixturevalue("tensorboard")
    query = json.dumps({"allowedStatuses": ["STATUS_SUCCESS", "STATUS_FAILURE"], "sliceSize": 100})
    project.wait_for(lambda: len(tensorboard("scalars/tags")) == 9)
    project.wait_for(lambda: len(tensorboard("scalars/scalars", run="trial-0002", tag="loss")) == 2)
    groups = tensorboard("hparams/session_groups", request=query)["sessionGroups"]
    rows = {group["name"]: group["hparams"] | group["metricValues"][0] for group in groups}
    assert [rows[f"{place}trial-0001"]["trial.run"] for place in ("", "run/", "run-2/")] == [
        "a/run",
        "b/run",
        "c/run",
    ]
    shown = [
        [rows[f"trial-000{n}"].get(name) for name in ("value", "trial.status", "trial.note")]
        for n in range(3)
    ]
    assert shown == [
        ["NaN", "failed", "the metric `loss` is NaN, infinite or None"],
        [2, "ok", None],
        [3, "missed", "misses loss < 3"],
    ]
