"""The pages that use Ray share the head that the cluster guide starts."""

import pytest
import yaml

from tunewright import Run

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def cluster_guide(isolated_terminal):
    return isolated_terminal.follow("docs/guides/cluster.md")


@pytest.fixture
def terminal(isolated_terminal, cluster_guide):
    isolated_terminal.run("export RAY_ADDRESS=auto")
    return isolated_terminal


def test_run_on_a_cluster(cluster_guide):
    folder, output = cluster_guide
    here, fetched = Run(folder / "runs/here"), Run(folder / "runs/fetched")
    assert (here.best.params, len(here.trials)) == ({"x": 7}, 10)
    assert {trial.params["x"]: trial.metrics["value"] for trial in fetched.trials} == {5: 4, 6: 1, 8: 1}
    assert "Starting a local Ray cluster" not in output


def test_the_quick_start(terminal):
    folder, _ = terminal.follow("README.md")
    run = Run(folder / "runs/first")
    assert [trial.status for trial in run.trials] == ["ok"] * 100
    assert run.best.metrics["height"] < 5
    assert yaml.safe_load((folder / "best.yaml").read_text())["params"] == run.best.params


def test_coming_from_other_tuners(terminal):
    folder, output = terminal.follow("docs/guides/migrating.md")
    assert output.count("best: {'rate': 0.4}") == 2
    assert Run(folder / "runs/momentum").best.metrics["value"] < 1e-3
    added = Run(folder / "runs/add").trials
    assert sorted((*trial.params.values(), trial.status) for trial in added) == [
        (64, 1, "ok"),
        (64, 4, "ok"),
        (256, 1, "ok"),
    ]
