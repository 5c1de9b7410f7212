"""A fault in Tunewright or in Ray's private parts never passes for a lost worker."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tunewright
from tunewright.executors.worker.host import Host

STARTUP = Path(__file__).parents[1] / "startup/sitecustomize.py"
# Every process of the cluster reads this, and then finds none of Ray's private parts. Ray itself still does.
RENAME_ALL = """
import pkgutil

def resolve_name(name, resolve=pkgutil.resolve_name):
    return resolve(name.replace("ray._private", "ray._renamed").replace("ray.experimental", "ray._renamed"))

pkgutil.resolve_name = resolve_name
"""
PROGRAM = """
import json, os, tunewright
from tunewright.executors.pool import Worker

def learn(config):
    yield {"value": config["x"], "gpu": os.environ["CUDA_VISIBLE_DEVICES"]}

search = {"trainable": learn, "space": {"x": [1, 2, 3, 4]}}
with tunewright.cluster("local"):
    trials = tunewright.search(search, out="out").trials
    print(json.dumps([[trial.status, trial.metrics["gpu"], trial.worker] for trial in trials]))

    # A task with no jobs makes the host raise, inside the actor.
    Worker.run = lambda self, task, *_: self.call(task.label, "run", [], False, [], False, None)
    try:
        tunewright.search(search | {"resources": {"workers": 1}}, out="broken", progress=False)
    except tunewright.TunewrightError as error:
        print(json.dumps(str(error)))
"""


@pytest.fixture(scope="module")
def on_a_changed_ray(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changed")
    (folder / "sitecustomize.py").write_text(STARTUP.read_text() + RENAME_ALL)
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
        "RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}',
        "WITHOUT_RAYS": "autoscaler log_monitor",
        # This keeps the cluster on loopback, now that Tunewright cannot.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, [json.loads(line) for line in done.stdout.splitlines()], done.stderr


@pytest.mark.ray
def test_without_rays_private_parts_every_trial_runs_and_each_loss_is_told_once(on_a_changed_ray):
    _, (trials, _), told = on_a_changed_ray
    assert [status for status, _, _ in trials] == ["ok"] * 4
    assert all(f"/gpu{gpu}/" in worker for _, gpu, worker in trials)
    losses = [
        "loopback",
        "lost nodes",
        "a token",
        "the token",
        "head is lost",
        "settings.device",
        "echoed",
        "page in",
    ]
    assert {loss: told.count(loss) for loss in losses} == dict.fromkeys(losses, 1)
    assert "Ray dashboard: http://127.0.0.1:" in told


@pytest.mark.ray
def test_an_exception_of_ours_in_an_actor_ends_the_search_and_spends_no_trial(on_a_changed_ray):
    folder, (_, error), _ = on_a_changed_ray
    assert "Tunewright itself failed" in error and "IndexError" in error
    assert tunewright.Run(folder / "broken").trials == []


def test_an_exception_of_ours_in_a_local_worker_does_the_same(project, monkeypatch):
    monkeypatch.setattr(Host, "run", lambda *_: 1 / 0)
    with pytest.raises(tunewright.TunewrightError, match=r"itself failed on local-0.*ZeroDivisionError"):
        tunewright.search({"trainable": len, "space": {"x": [1, 2]}}, out="out", executor="local")
    assert tunewright.Run("out").trials == []
