"""Trials that were in flight when their driver stopped, and run folders that go away."""

import runpy
import shutil
from pathlib import Path

import pytest

import tunewright
from tunewright.ledger import Ledger

KILLS = Path(__file__).parents[2] / "benchmarks" / "kills.py"


def search(strategy="guided", **options):
    space = {"x": {"uniform": [0, 1]}, "y": {"int": [0, 99]}}
    return {"space": space, "search": {"strategy": strategy, "budget": 20, **options}}


def leave_out(study, told, out):
    """Results come in after the trials that stay out were chosen, so no strategy would choose those again."""
    for _ in range(told):
        trial = study.ask()
        study.tell(trial, trial.params["x"])
    *left, last = (study.ask() for _ in range(out + 1))
    study.tell(last, -1)
    return [(trial.number, trial.params) for trial in left]


def finish(study):
    asked = []
    while trial := study.ask():
        asked.append((trial.number, trial.params))
        study.tell(trial, trial.params["x"])
    return asked


@pytest.mark.parametrize("strategy", ["guided", "genetic", "random"])
def test_all_trials_in_flight_run_again_first_under_their_numbers(project, strategy):
    with tunewright.Study(search(strategy), "out") as study:
        left = leave_out(study, told=10, out=7)
    with tunewright.Study(search(strategy), "out") as study:
        study.ask()  # and interrupted once more
    with tunewright.Study(search(strategy), "out") as study:
        assert finish(study)[:7] == left
    assert [trial.number for trial in study.run.trials] == list(range(20))
    with Ledger.open(Path("out")) as ledger:
        assert ledger.started() == []


def test_they_run_again_though_the_target_was_reached_meanwhile(project):
    with tunewright.Study(search("random", target=-1), "out") as study:
        left = leave_out(study, told=1, out=3)
    with tunewright.Study(search("random", target=-1), "out") as study:
        assert finish(study) == left


def test_they_keep_to_a_lower_budget_and_wait_for_a_higher_one(project):
    with tunewright.Study(search("random"), "out") as study:
        left = leave_out(study, told=1, out=3)
    with tunewright.Study(search("random", budget=3), "out") as study:
        assert finish(study) == left[:1]
    with tunewright.Study(search("random", budget=5), "out") as study:
        assert finish(study) == left[1:]


@pytest.mark.slow
def test_random_kills_lose_and_repeat_nothing(project):
    faults, stakes = runpy.run_path(str(KILLS))["survive"](project.folder, kills=3, seed=1)
    assert not any(faults.values()), faults
    assert stakes["interrupted"] > 0


def across_disks(old, new):
    shutil.copytree(old, new)
    shutil.rmtree(old)


@pytest.mark.parametrize("move", [Path.rename, across_disks])
def test_a_moved_folder_stops_the_search_at_once_and_goes_on_from_its_new_place(project, move):
    study = tunewright.Study(search("random"), "out")
    leave_out(study, told=3, out=0)
    running = study.ask()
    move(Path("out"), Path("elsewhere"))
    with pytest.raises(tunewright.TunewrightError, match="out was moved or deleted while"), study:
        study.tell(running, running.params["x"])
    assert not Path("out").exists()
    with tunewright.Study(search("random"), "elsewhere") as study:
        finish(study)
    assert study.run.trial_count == 20
    assert study.run.trials[running.number].params == running.params


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "warns"), [("return x", True), ("yield x", True), ("yield x; yield x", False)]
)
def test_early_stopping_says_when_it_has_nothing_to_stop(project, body, warns):
    project.write("f.py", f"def f(config): x = config['x']; {body}")
    project.write("s.yaml", "{trainable: 'f.py:f', space: {x: [1, 2]}, search: {early_stopping: asha}}")
    said = project.cli("run", "s.yaml", "--executor", "local", "--set", "resources.workers=1").stderr
    assert said.count("there is nothing to stop") == warns
