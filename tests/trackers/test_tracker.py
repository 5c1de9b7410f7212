"""What all trackers share. tests/integrations has the real ones."""

import sys

import pytest

import tunewright
from tunewright.trackers import MLflow, Tracker, WandB


class Listing(Tracker):
    def __init__(self, refused=()):
        super().__init__("list")
        self.numbers, self._refused = [], refused

    def _log(self, trial, run):
        if trial.number in self._refused:
            raise ConnectionError("the server is down")
        self.numbers.append(trial.number)


def test_a_failure_warns_and_each_trial_is_logged_once(tmp_path, caplog):
    with tunewright.Study({"space": {"x": [1, 2, 3, 4]}}, out=tmp_path / "run") as study:
        while trial := study.ask():
            study.tell(trial, 1.0)
    trials = tunewright.Run(tmp_path / "run").trials
    first = Listing(refused=[2, 3])
    for trial in trials:
        first(trial)
    assert first.numbers == [0, 1]
    assert caplog.text.count("the server is down") == 1
    for lacking in ([2, 3], []):
        (later := Listing()).log_run(tmp_path / "run")
        assert later.numbers == lacking


@pytest.mark.parametrize(("tracker", "package"), [(MLflow, "mlflow"), (WandB, "wandb")])
def test_a_missing_package_is_named(tracker, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(tunewright.InputError, match=f"pip install {package}"):
        tracker()


def test_a_search_file_s_tracker_is_checked_beforehand(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(tunewright.InputError, match="pip install mlflow"):
        tunewright.check({"trainable": "math:sqrt", "space": {"x": [1]}, "trackers": {"mlflow": None}})
