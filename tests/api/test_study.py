import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import tunewright
from tunewright import InputError, Status, Study, TrialFailure

SPACE = {"x": {"int": [0, 9]}, "y": {"int": [0, 9]}}


def bowl(params):
    return (params["x"] - 3) ** 2 + (params["y"] - 6) ** 2


def source(**search):
    return {"space": SPACE, "search": {"strategy": "genetic", "budget": 20, **search}}


def drive(study, count=None):
    told = []
    while len(told) != count and (trial := study.ask()):
        told.append(study.tell(trial, bowl(trial.params)).params)
    return told


def test_its_folder_is_an_ordinary_run_with_the_trials_of_a_search(project):
    with Study(source(), out="mine") as study:
        told = drive(study)
    searched = tunewright.search({**source(), "trainable": bowl}, "theirs", executor="local", progress=False)
    assert told == [trial.params for trial in searched.trials]
    assert project.json("best", "mine")["params"] == study.best.params == searched.best.params
    assert (project.json("status", "mine")["state"], project.json("status", "mine")["total"]) == (
        "finished",
        20,
    )
    project.cli("report", "mine", "--to", "report.html")
    project.cli("export", "mine", "--format", "csv", "--to", "trials.csv")
    assert "tunewright.Study(..., out='mine')" in project.cli("resume", "mine", status=2).stderr


def test_a_forked_pool_that_outlives_it_does_not_keep_its_folder(project, monkeypatch, tmp_path_factory):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with Study(source(), out="mine") as study:
            monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
            trial = study.ask()
            study.tell(trial, pool.submit(bowl, trial.params).result())
        with Study(source(), out=study.folder) as again:
            assert again.best.params == trial.params


def test_opening_it_again_goes_on_as_if_unbroken(project):
    with Study(source(), out="whole") as study:
        whole = drive(study)
    with pytest.raises(ZeroDivisionError), Study(source(budget=15), out="parts") as study:
        first, dropped = drive(study, 11), study.ask()
        raise ZeroDivisionError
    assert tunewright.status("parts")["state"] == "stopped"
    with Study(source(), out="parts") as study:
        with pytest.raises(InputError, match="earlier opening"):
            study.tell(dropped, 0)
        assert first + drive(study) == whole
    assert [trial.number for trial in study.run.trials] == list(range(20))
    with pytest.raises(InputError, match="x: is narrower"):
        Study({"space": {"x": [1, 2]}}, out="parts")
    with Study(source(), out="parts") as study:
        assert study.ask() is None


def test_threads_may_have_several_trials_out(project):
    with Study(source(budget=60), out="run") as study, ThreadPoolExecutor(4) as threads:
        out = [study.ask() for _ in range(5)]
        assert tunewright.status("run")["state"] == "running"
        told = sum(threads.map(lambda _: drive(study), range(4)), [])  # noqa: RUF017
        told += [study.tell(pickle.loads(pickle.dumps(trial)), 99).params for trial in reversed(out)]
    assert len({tuple(params.values()) for params in told}) == len(study.run.trials) == 60


@pytest.mark.parametrize(
    ("told", "status", "error"),
    [
        ({"result": np.float32(2)}, Status.OK, None),
        ({"result": {"loss": 2, "size": np.arange(2)}}, Status.OK, None),
        ({}, Status.FAILED, "it was told no result"),
        ({"result": MemoryError("full")}, Status.FAILED, "MemoryError: full"),
        ({"error": "diverged"}, Status.FAILED, "diverged"),
        ({"error": TrialFailure(Status.TIMED_OUT, "too slow")}, Status.TIMED_OUT, "too slow"),
        ({"result": float("nan")}, Status.FAILED, "the metric `loss` is NaN, infinite or None"),
        ({"result": {"los": 1}}, Status.FAILED, "the metric `loss` is missing; the trial reported `los`"),
    ],
)
def test_results_and_failures(project, told, status, error):
    with Study({"space": SPACE, "objective": {"minimize": "loss"}}, out="run") as study:
        trial = study.ask()
        asked = dict(trial.params)
        trial.params["x"] = "changed by the caller"
        study.tell(trial, **told)
    (recorded,) = study.run.trials
    assert (recorded.params, recorded.status, recorded.error) == (asked, status, error)
    assert error or recorded.metrics["loss"] == 2


def test_misuse_is_named_and_records_nothing(project):
    with Study(source(), out="one") as one, Study(source(), out="other") as other:
        trial, _ = one.ask(), other.ask()
        with pytest.raises(InputError, match="trial 0 belongs to another study"):
            other.tell(trial, 1)
        with pytest.raises(InputError, match="not a dict"):
            one.tell(trial.params, 1)
        one.tell(trial, 1)
        with pytest.raises(InputError, match="trial 0 has been told already"):
            one.tell(trial, 0)
    with pytest.raises(InputError, match="closed"):
        one.ask()
    assert ([trial.metrics for trial in one.run.trials], other.run.trials) == ([{"value": 1}], [])
    assert tunewright.status("one")["reason"] == "closed before its end"


def test_a_search_file_with_constraints_a_start_and_a_target(project):
    project.write(
        "s.yaml",
        """
        space: {x: {int: [0, 9]}, y: {int: [0, 9]}}
        constraints: [x < y]
        search: {start: {x: 0, y: 1}, target: 0, budget: 99}
        """,
    )
    with Study("s.yaml", out="run") as study:
        told = drive(study)
    assert (told[0], told[-1]) == ({"x": 0, "y": 1}, {"x": 3, "y": 6})
    assert all(params["x"] < params["y"] for params in told)
    assert tunewright.status("run")["state"] == "finished"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (source(early_stopping=True), "no epochs"),
        ({"trainable": "fill", "settings": {"n": 8}}, "timed on a device"),
    ],
)
def test_what_needs_workers_is_refused_before_a_folder_is_made(project, given, message):
    with pytest.raises(InputError, match=message):
        Study(given, out="run")
    assert not (project.folder / "run").exists()
