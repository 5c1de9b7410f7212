import pytest
import yaml

from tunewright import Run

pytestmark = pytest.mark.slow


def test_tune_your_model(terminal):
    folder, output = terminal.follow("docs/guides/model.md")
    own = Run(folder / "runs/train")
    assert len(own.trials) == 15
    assert {trial.status for trial in own.trials} == {"ok", "pruned"}
    assert all(("momentum" in trial.params) == (trial.params["solver"] == "sgd") for trial in own.trials)
    assert own.best.metrics["loss"] < 0.2
    assert yaml.safe_load((folder / "best.yaml").read_text())["params"] == own.best.params

    built_in = Run(folder / "runs/wine").best.metrics
    assert built_in["accuracy"] > 0.9 > 0.5 > built_in["baseline_accuracy"]
    assert "['0', '1', '2']" in output
