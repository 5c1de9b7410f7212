"""The trackers against MLflow's local store and W&B's offline mode."""

import json
import struct

import pytest

import tunewright
from tunewright.trackers import MLflow, WandB

SCRIPT = """
def train(config):
    for epoch in range(3):
        yield {"loss": config["x"] - epoch, "eval": {"top@5": 1}, "note": "text"}
    if config["x"] == 20:
        raise ValueError("diverged")
    return {"test": 7}
"""


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    (tmp_path / "train.py").write_text(SCRIPT)
    return {
        "name": "it's mine",
        "trainable": "train.py:train",
        "space": {"x": [10, 20, 30]},
        "objective": {"minimize": "loss"},
        "search": {"strategy": "grid", "budget": 2},
        "resources": {"workers": 1},
    }


def run_and_resume(search, tracker):
    tunewright.search(search, "run", executor="local", progress=False, on_trial=tracker())
    run = tunewright.resume("run", overrides={"search.budget": 3}, progress=False, on_trial=tracker())
    return {trial.params["x"]: f"trial-{trial.number}" for trial in run.trials}


def test_mlflow(search, tmp_path):
    mlflow, uri = pytest.importorskip("mlflow"), f"sqlite:///{tmp_path}/mlflow.db"
    names = run_and_resume(search, lambda: MLflow(uri))
    # As if the driver had been killed before it could note what it had logged.
    next(tmp_path.glob("run/.tracked-*")).unlink()
    MLflow(uri).log_run("run")
    client = mlflow.MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("it's mine").experiment_id])
    assert sorted(run.info.run_name for run in runs) == sorted(names.values())
    assert len({run.data.tags["tunewright.search"] for run in runs}) == 1
    good, bad, _ = sorted(runs, key=lambda run: run.data.params["x"])
    assert (good.info.status, good.data.metrics) == ("FINISHED", {"loss": 8, "eval/top_5": 1, "test": 7})
    history = client.get_metric_history(good.info.run_id, "loss")
    assert sorted((each.step, each.value) for each in history) == [(0, 10), (1, 9), (2, 8)]
    assert bad.info.status == "FAILED" and "diverged" in bad.data.tags["tunewright.error"]


def records_in(path):
    """After a heading, each has a checksum, its length and a type. These files fit one block."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at = path.read_bytes(), 7
    while at < len(content):
        _, length, _ = struct.unpack_from("<IHB", content, at)
        yield Record.FromString(content[at + 7 : (at := at + 7 + length)])


def values_of(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_wandb(search, tmp_path):
    wandb = pytest.importorskip("wandb")
    try:
        names = run_and_resume(search, lambda: WandB("tests"))
    finally:
        wandb.teardown()
    files, groups = list(tmp_path.glob("run/wandb/offline-run-*/*.wandb")), set()
    assert len(files) == 3
    for records in (list(records_in(file)) for file in files):
        run = next(each.run for each in records if each.HasField("run"))
        x = values_of(run.config.update)["x"]
        groups.add(run.run_group)
        assert (run.display_name, list(run.tags)) == (names[x], ["failed" if x == 20 else "ok"])
        epochs = [values_of(each.history.item) for each in records if each.HasField("history")]
        assert [epoch["loss"] for epoch in epochs] == [x, x - 1, x - 2]
        summary = values_of(item for each in records for item in each.summary.update)
        assert summary.get("test") == (None if x == 20 else 7)
        assert [each.exit.exit_code for each in records if each.HasField("exit")] == [x == 20]
    assert len(groups) == 1
