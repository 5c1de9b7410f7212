"""Searches on a real local cluster, which has two logical GPUs."""

import http.client
import json
import os
import time
from pathlib import Path

import pytest
import ray
from ray import tune

import tunewright
from tunewright.executors.ray.cluster import environment
from tunewright.tune import Searcher

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", autouse=True)
def cluster():
    variables = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}', "WITHOUT_RAYS": "autoscaler log_monitor"}
    with environment(variables), tunewright.cluster("local"):
        yield


def test_trials_run_on_the_gpus_that_their_actors_hold(project):
    def where(config):
        # Each waits for the other, so both must be running at once.
        Path(f"started-{config['x']}").touch()
        while len(list(Path().glob("started-*"))) < 2:
            time.sleep(0.05)
        return {"value": 1, "gpu": os.environ["CUDA_VISIBLE_DEVICES"], "home": str(Path.home())}

    search = {"trainable": where, "space": {"x": [0, 1]}, "trial": {"timeout": 90}}
    trials = tunewright.search(search, out="out").trials
    assert {trial.metrics["gpu"] for trial in trials} == {"0", "1"}
    assert all(f"/gpu{trial.metrics['gpu']}/" in trial.worker for trial in trials)
    assert trials[0].metrics["home"] == str(Path.home())


def test_one_worker_gives_the_local_executors_results(project):
    search = {
        "trainable": lambda config: {
            "value": (config["x"] - 3) ** 2,
            "gpu": os.environ["CUDA_VISIBLE_DEVICES"],
        },
        "space": {"x": {"uniform": [-9, 9]}, "y": [1, 2, 3]},
        "search": {"budget": 60, "seed": 2},
        "resources": {"workers": 1, "gpus": 0},
    }
    on_ray, local = (tunewright.search(search, out=name, executor=name).trials for name in ("ray", "local"))
    assert [(t.params, t.metrics) for t in on_ray] == [(t.params, t.metrics) for t in local]
    assert on_ray[0].metrics["gpu"] == ""


def test_a_lost_actors_trial_runs_once_more(project):
    def lose_the_actor_once(config):
        if config["x"] == 1 and not Path("lost").exists():
            Path("lost").touch()
            os.kill(os.getppid(), 9)
            time.sleep(100)
        return config["x"]

    search = {"trainable": lose_the_actor_once, "space": {"x": [0, 1, 2]}, "resources": {"workers": 1}}
    trials = tunewright.search(search, out="out").trials
    assert sorted((trial.params["x"], trial.status) for trial in trials) == [(0, "ok"), (1, "ok"), (2, "ok")]
    assert Path("lost").exists()
    project.wait_for(lambda: ray.available_resources().get("GPU") == 2)


def test_an_absent_gpu_is_an_error_and_no_wait(project):
    with pytest.raises(tunewright.TunewrightError, match=r"64 GPUs.* has 2 GPUs"):
        tunewright.search({"trainable": len, "space": {"x": [1]}, "resources": {"gpus": 64}}, out="out")


def test_the_dashboard_is_on_loopback_and_asks_for_the_token():
    address = ray._private.worker.get_dashboard_url()
    assert address.startswith("127.0.0.1:")
    connection = http.client.HTTPConnection(address)
    connection.request("GET", "/api/jobs/")
    assert connection.getresponse().status == 401


def test_asha_stops_trials_in_the_actors(project):
    def learn(config):
        for epoch in range(1, config["epochs"] + 1):
            yield config["x"] + 1 / epoch

    search = {
        "trainable": learn,
        "settings": {"epochs": 9},
        "space": {"x": [1, 2, 0]},
        "search": {"strategy": "grid", "early_stopping": "asha"},
        "resources": {"workers": 1},
    }
    trials = tunewright.search(search, out="out").trials
    assert [(trial.status, len(trial.epochs)) for trial in trials] == [("ok", 9), ("pruned", 1), ("ok", 9)]


def test_a_users_tuner_with_our_searcher_and_asha_uses_up_a_space_of_objects(project):
    class Model(tune.Trainable):
        def step(self):
            assert self.config["twice"] == 2 * self.config["x"]
            return {"score": {"loss": self.config["shape"](self.config["x"]) + 1 / (1 + self.iteration)}}

        def reset_config(self, new_config):
            return True

    space = {
        "x": tune.randint(0, 4),
        "shape": tune.choice([abs, lambda x: 10 + x]),
        "twice": tune.sample_from(lambda config: 2 * config["x"]),
    }
    tuning = tune.TuneConfig(
        search_alg=Searcher(),
        scheduler=tune.schedulers.ASHAScheduler(max_t=4, reduction_factor=2),
        metric="score/loss",
        mode="min",
        num_samples=50,
        max_concurrent_trials=1,
        reuse_actors=True,
    )
    checkpoints = tune.CheckpointConfig(checkpoint_at_end=False)
    running = tune.RunConfig(storage_path=project.folder, verbose=0, checkpoint_config=checkpoints)
    results = tune.Tuner(Model, param_space=space, tune_config=tuning, run_config=running).fit()

    epochs = [result.metrics["training_iteration"] for result in results]
    best = results.get_best_result().metrics["score"]["loss"]
    assert (results.num_errors, best, len(epochs)) == (0, 0.25, 8)
    (state,) = project.folder.glob("*/searcher-state-*")
    stopped = [trial["shortfall"] > 0 for trial in json.loads(state.read_text())["trials"].values()]
    assert any(stopped)
    assert stopped == [count < 4 for count in epochs]
