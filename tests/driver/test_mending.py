"""Retries, accepted edits, wider spaces, priors' known results, and `rerun`."""

import base64
import csv
import gzip
import re
import shutil
from pathlib import Path
from random import Random

import pytest

import tunewright
from tunewright import InputError, Study
from tunewright.driver.edits import keeping_former_settings
from tunewright.formats.recorded import read_recorded

LOCAL = {"executor": "local", "progress": False}


def drive(search, folder, score=lambda params: 1, **options):
    """The configurations that a study asks for."""
    asked = []
    with Study(search, folder, **options) as study:
        while trial := study.ask():
            asked.append(trial.params)
            study.tell(trial, score(trial.params))
    return asked


def grid(space, **keys):
    return {"space": space, "search": {"strategy": "grid"}, **keys}


def test_an_interrupted_retry_goes_on_and_costs_no_budget(tmp_path):
    search = {"space": {"x": [0, 1, 2, 3, 4, 5]}, "search": {"strategy": "grid", "budget": 4}}
    drive(search, tmp_path, lambda params: params["x"] if params["x"] % 2 else None)
    with Study(search, tmp_path, retry="failed") as study:
        assert study.ask().params == {"x": 0}
    more = {"search.budget": 5}
    asked = drive(search, tmp_path, lambda params: params["x"], retry="failed", overrides=more)
    assert asked == [{"x": 0}, {"x": 2}, {"x": 4}]
    run, status = tunewright.Run(tmp_path), tunewright.status(tmp_path)
    assert (run.best.number, run.history(run.best)) == (4, {"replaces": 0})
    assert (status["done"], status["counts"], status["replaced"]) == (5, {"ok": 5}, 2)
    assert [change["what"] for change in status["changes"]] == [
        ["retried 2 that ended as failed"],
        ["search.budget: 4 -> 5"],
    ]


def test_the_csv_and_the_report_mark_a_replaced_trial(tmp_path):
    drive(grid({"x": [0, 1]}), tmp_path, lambda params: params["x"] or None)
    drive(grid({"x": [0, 1]}), tmp_path, lambda _: {"value": 1, "size": 2}, retry="failed")
    run = tunewright.Run(tmp_path)
    run.export("csv", table := tmp_path / "trials.csv")
    assert [row["replaced_by"] for row in csv.DictReader(table.read_text().splitlines())] == ["2", "", ""]
    recorded = read_recorded(table, [])
    assert (recorded.params, recorded.metrics) == ([{"x": 0}, {"x": 1}], ["value", "size"])
    run.report(page := tmp_path / "report.html")
    packed = re.findall(r"H4sI[\w+/=]+", page.read_text())
    assert any(b"replaced by trial 2" in gzip.decompress(base64.b64decode(each)) for each in packed)


@pytest.mark.parametrize("retry", ["ok", "timedout", True])
def test_a_status_that_cannot_be_retried_is_refused(tmp_path, retry):
    drive(grid({"x": [1]}), tmp_path)
    with pytest.raises(InputError, match="--retry"):
        Study(grid({"x": [1]}), tmp_path, retry=retry)


@pytest.mark.parametrize("seed", range(5))
def test_a_wider_grid_runs_just_what_is_new(tmp_path, seed):
    rng = Random(seed)
    low, high, limit = rng.randint(2, 4), rng.randint(4, 6), rng.randint(5, 8)
    old = grid(
        {"x": {"int": [2 * low, 2 * high], "step": 2}, "kind": ["a"]},
        settings={"rate": 0.1},
        constraints=[f"x <= {limit + 3}"],
    )
    space = {"kind": ["b", "a"], "x": {"int": [low, 2 * high]}, "rate": [0.2, 0.1]}
    new = grid(
        space | {"depth": {"choices": [1, 2], "when": "kind == 'b'"}}, constraints=[f"x <= {limit + 4}"]
    )
    first = [params | {"rate": 0.1} for params in drive(old, tmp_path / "a")]
    second, whole = drive(new, tmp_path / "a"), drive(new, tmp_path / "b")
    assert len(first) + len(second) == len(whole)
    assert all(params in first + second for params in whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space.r": {"log": [0.01, 10]}}, "narrower than before, as it lacks 0.001"),
        ({"space.r": [0.001, 1]}, "real numbers"),
        ({"space.n": {"int": [0, 8], "step": 2}}, "lacks 1"),
        ({"space.n.when": "r > 0.5"}, "space.n.when"),
        ({"constraints": ["n != 3"]}, "breaks the constraint `n != 3`"),
        ({"space.extra": [1, 2]}, "no setting says"),
        ({"space.size": [1, 2]}, "lacks 7"),
        ({"objective": {"maximize": "value"}}, "could not be ranked"),
    ],
)
def test_what_no_acceptance_mends_is_refused(tmp_path, change, message):
    space = {"r": {"log": [0.001, 1]}, "n": {"int": [1, 4]}}
    search = {"space": space, "settings": {"size": 7}, "search": {"strategy": "random", "budget": 2}}
    drive(search, tmp_path)
    facts = tunewright.Run(tmp_path).facts
    with pytest.raises(InputError, match=message):
        Study(search, tmp_path, overrides=change, accept_changes=True)
    assert tunewright.Run(tmp_path).facts == facts


@pytest.mark.parametrize("new", [{"opt": {"rate": [1, 2]}}, {"opt.rate": [1, 2]}, {"opt/rate": [1, 2]}])
def test_a_nested_setting_that_moves_to_the_space_stays_for_the_earlier_trials(tmp_path, new):
    settings = {"opt": {"rate": 1, "decay": 0}}
    drive(grid({"x": [1]}, settings=settings), tmp_path)
    with pytest.raises(InputError, match="`settings` changed"):
        drive(grid({"x": [1]} | new), tmp_path)
    assert len(drive(grid({"x": [1]} | new, settings={"opt": {"decay": 0}}), tmp_path)) == 1
    assert [change.kind for change in tunewright.Run(tmp_path).changes] == ["space"]
    assert keeping_former_settings({"space": new}, {"settings": settings})["settings"] == {"opt": {"rate": 1}}


def test_a_wider_real_range_renews_the_patience(tmp_path):
    search = {"space": {"r": {"log": [0.1, 1]}}, "search": {"strategy": "random", "patience": 3}}
    first = drive(search, tmp_path)
    second = drive(search, tmp_path, overrides={"space.r.log": [0.001, 1]})
    assert (len(first), len(second), len({params["r"] for params in first + second})) == (4, 3, 7)


@pytest.fixture
def job(project):
    project.write("helper.py", "BROKEN = 2\n")
    project.write(
        "train.py",
        """
        import helper, tunewright

        def train(config):
            trial = tunewright.current_trial()
            with open("calls", "a") as calls:
                print(config["x"], file=calls)
            (trial.dir / "model").write_text(str(config["x"]))
            if config["x"] == helper.BROKEN:
                raise ValueError("broken")
            return {"value": abs(config["x"] - config["goal"]), "seed": trial.seed}
        """,
    )
    text = "trainable: train.py:train\nsettings: {goal: 1}\nspace: {x: [1, 2]}\nsearch: {strategy: grid}\n"
    return project.write("job.yaml", text)


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.mark.slow
def test_an_edit_a_retry_and_a_wider_file_together(project, job):
    tunewright.search(job, "out", **LOCAL)
    failed = project.cli("rerun", "out", "1", status=1)
    assert 'raise ValueError("broken")' in failed.stderr
    edit("helper.py", "2", "None")
    edit(job, "[1, 2]", "[1, 2, 3]")
    edit(job, "goal: 1", "goal: 1.25")
    with pytest.raises(InputError, match=r"`settings` in .*helper.py changed .* --accept-changes"):
        tunewright.resume("out", retry="failed", progress=False)
    done = project.cli("resume", "out", "--accept-changes", "--retry", "failed", "--set", "search.seed=5")
    assert "trial 0 ran before the change" in done.stderr
    run = tunewright.resume("out", progress=False)
    assert [trial.metrics.get("value") for trial in run.trials] == [0, None, 0.75, 1.75]
    assert [(change.kind, change.from_trial) for change in run.changes] == [
        (kind, 2) for kind in ("edit", "space", "options", "retry")
    ]
    again = project.json("rerun", "out", "best")
    assert again["metrics"] == {"value": 0.25, "seed": run.best.metrics["seed"]}
    assert Path(again["dir"], "model").read_text() == "1" and Path(again["dir"]) != run.best.dir
    assert tunewright.Run("out").facts == run.facts


@pytest.mark.slow
def test_a_priors_results_are_taken_over_only_if_they_would_be_the_same(project, job):
    def calls(out, **overrides):
        Path("calls").write_text("")
        wider = {"space.x": [3, 4, 5, 1], "search.prior": "first", "search.budget": 2}
        run = tunewright.search(job, out, overrides=wider | overrides, **LOCAL)
        return run, Path("calls").read_text().split()

    tunewright.search(job, "first", **LOCAL)
    run, called = calls("same")
    assert called == ["3", "4"]
    assert run.history(run.best) == {"taken_from": {"run": str(Path("first").resolve()), "number": 0}}
    assert (run.best.dir / "model").read_text() == "1"
    assert tunewright.status("same")["total"] == 3
    edit("helper.py", "2", "None")
    assert calls("other")[1] == ["1", "3"]


@pytest.mark.slow
def test_a_prior_that_was_widened_gives_its_earlier_results_too(project, job):
    tunewright.search(job, "first", overrides={"space.x": [1]}, **LOCAL)
    wider = {"space.x": [1], "space.goal": [1, 3]}
    tunewright.resume("first", overrides=wider, progress=False)
    run = tunewright.search(job, "out", overrides=wider | {"settings": {}, "search.prior": "first"}, **LOCAL)
    assert [trial.params for trial in run.trials] == [{"x": 1, "goal": 1}, {"x": 1, "goal": 3}]
    assert Path("calls").read_text().split() == ["1", "1"]


@pytest.mark.slow
def test_another_requirement_chooses_a_priors_best_epochs_anew(project):
    project.write("f.py", "def f(c):\n    return ({'loss': c['x'] / n, 'size': n} for n in (1, 2, 4))")
    text = "trainable: f.py:f\nspace: {x: [1]}\nobjective: {minimize: loss, at: best}"
    tunewright.search(file := project.write("s.yaml", text), "first", **LOCAL)
    small = {"require": ["size <= 2"]}
    with pytest.raises(InputError, match="`require`, which chooses each trial's best epoch"):
        tunewright.resume("first", overrides=small, accept_changes=True)
    run = tunewright.search(file, "out", overrides=small | {"search.prior": "first"}, **LOCAL)
    assert (run.best.worker, run.best.metrics) == ("prior", {"loss": 0.5, "size": 2, "best_epoch": 2})


@pytest.mark.slow
def test_a_starting_point_survives_a_setting_that_becomes_a_parameter(project, job):
    tunewright.search(job, "out", overrides={"space.x": [1], "search.start": [{"x": 1}]}, **LOCAL)
    tunewright.resume("out", overrides={"space.goal": [1, 3]}, progress=False)
    run = tunewright.resume("out", progress=False)
    assert [trial.params for trial in run.trials] == [{"x": 1}, {"x": 1, "goal": 3}]


@pytest.mark.slow
def test_a_retry_runs_a_finalists_failed_repeats_again(project, job):
    edit("train.py", 'config["x"] == helper.BROKEN', "not (trial.dir.name == '1' or os.path.exists('ok'))")
    edit("train.py", "import helper", "import os")
    first = tunewright.search(job, "out", overrides={"search.repeats": 2, "settings.goal": 2}, **LOCAL)
    assert first.best.metrics["failed_repeats"] == 1
    Path("ok").touch()
    run = tunewright.resume("out", retry="failed", progress=False)
    assert (run.best.number, run.best.metrics["repeats"]) == (1, 2)
    assert "failed_repeats" not in run.best.metrics
    assert run.changes[-1].what[-1] == "retried the failed repeats of trial 1"


@pytest.mark.slow
def test_a_run_of_the_first_release_is_mended(project):
    release = Path(__file__).parents[1] / "formats/v1"
    shutil.copytree(release / "run", "run")
    shutil.copy(release / "bowl.py", ".")
    failed = [trial.params for trial in tunewright.Run("run").trials if trial.error]
    edit("bowl.py", "% 5 == 0", "< 0")
    wider = {"space.x.int": [0, 40]}
    run = tunewright.resume(
        "run", retry="failed", accept_changes=True, add_trials=2, overrides=wider, progress=False
    )
    assert failed and [trial.params for trial in run.trials[12:-2]] == failed
    assert tunewright.status("run")["counts"] == {"ok": 14}
