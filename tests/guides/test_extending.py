import pytest

from tunewright import Run


@pytest.mark.slow
def test_extending(terminal):
    folder, _ = terminal.follow("docs/extending.md")
    asked, nearby, smoothing, scale = (
        Run(folder / "runs" / name) for name in ("asked", "nearby", "smoothing", "scale")
    )
    assert len(asked.trials) == 15
    assert all((trial.status == "failed") == (trial.params["x"] < -15) for trial in asked.trials)
    assert len(nearby.trials) == 20
    assert nearby.best.metrics["value"] <= 1
    assert smoothing.best.metrics["error"] == 2
    assert [trial.status for trial in scale.trials] == ["ok", "ok"]
