"""A trial's voice and folder: reports, logs, checkpoints, and `logs` and `stop`."""

import os
import random
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import tunewright
from tunewright.core.objective import Objective
from tunewright.core.trainable import Placement
from tunewright.core.trial import Epochs, Job, Outcome, Status
from tunewright.core.trial_files import Parcel, written_files
from tunewright.executors.package import Package
from tunewright.executors.worker.folder import CopiedFolder
from tunewright.executors.worker.host import Host
from tunewright.study.curve import Curve
from tunewright_trainables.function import FunctionTrainable

TRAIN = """
    import os, time
    import tunewright

    def train(config):
        trial = tunewright.current_trial()
        saved = trial.dir / "epoch"
        print("seed", trial.seed, "of", trial.number, "." * 20_000)
        for epoch in range(int(saved.read_text()) if saved.exists() else 0, 6):
            while epoch == 3 and config["x"] == 2 and os.path.exists("hold"):
                print("holding")
                time.sleep(0.1)
            print("epoch", epoch)
            saved.write_text(str(epoch + 1))
            try:
                trial.report({"value": config["x"] + 1 / (epoch + 1)})
            except tunewright.Pruned as pruned:
                raise RuntimeError("as a framework would wrap it") from pruned
"""


@pytest.fixture
def search(project):
    project.write("train.py", TRAIN)
    return project.write(
        "s.yaml", "{trainable: 'train.py:train', space: {x: [1, 2, 3]}, search: {strategy: grid}}"
    )


def log(number):
    path = Path(f"out/trials/{number}/log")
    return path.read_text() if path.exists() else ""


@pytest.fixture
def held(project, search):
    """A driver whose trial 1 waits before its fourth epoch."""
    project.write("hold", "")
    with project.spawn("run", search, "--out", "out", "--executor", "local") as driver:
        try:
            project.wait_for(lambda: "holding" in log(1))
            yield driver
        finally:
            driver.kill()


@pytest.mark.slow
def test_reports_are_epochs_and_only_the_best_files_are_kept(project, search):
    project.run(
        search, "--set", "search.early_stopping=asha", "--set", "trial={keep: 1, fresh_process: true}"
    )
    run = tunewright.Run("out")
    assert [trial.status for trial in run.trials] == ["ok", "pruned", "pruned"]
    assert run.best.dir == project.folder / "out/trials/0"
    assert (run.best.dir / "epoch").read_text() == "6"
    assert [sorted(os.listdir(trial.dir)) for trial in run.trials] == [["epoch", "log"], ["log"], ["log"]]  # noqa: PTH208
    assert project.cli("logs", "out", "best").stdout == log(0)
    assert log(0).count(".") == 20_000 > len(run.best.log)
    assert len({log(number).split()[1] for number in range(3)}) == 3
    assert "has no trial 7" in project.cli("logs", "out", 7, status=2).stderr
    assert "ended already" in project.cli("stop", "out", 0, status=2).stderr


@pytest.mark.slow
def test_a_trial_goes_on_from_its_checkpoint_after_its_driver_was_killed(project, held):
    held.kill()
    held.wait()
    Path("hold").unlink()
    project.write("out/trials/2/epoch", "6")  # of a trial that the ledger never heard of
    trials = tunewright.resume("out").trials
    for trial in trials:
        assert [each["value"] for each in trial.epochs] == [trial.number + 1 + 1 / n for n in range(1, 7)]
        assert [log(trial.number).count(f"epoch {epoch}") for epoch in range(6)] == [1] * 6


@pytest.mark.slow
def test_one_trial_is_followed_and_stopped_and_the_search_goes_on(project, held):
    followed = []
    follower = threading.Thread(target=lambda: followed.extend(tunewright.logs("out", 1, follow=True)))
    follower.start()
    project.wait_for(lambda: "holding" in "".join(followed))
    assert tunewright.stop("out", 1).status == "stopped"
    follower.join()
    assert "".join(followed) == log(1)
    assert held.wait() == 0
    trials = tunewright.Run("out").trials
    assert [(trial.status, len(trial.epochs)) for trial in trials] == [("ok", 6), ("stopped", 3), ("ok", 6)]


@pytest.mark.slow
def test_files_and_checkpoints_travel_to_and_from_a_worker_that_cannot_see_the_run(
    project, search, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    opened = Host.open
    monkeypatch.setattr(
        Host,
        "open",
        lambda host, package, *rest: opened(host, replace(package, run_mark=Path("/no/such")), *rest),
    )
    with tunewright.Study(search, "out") as study:
        study.tell(study.ask(), 0)
        study.ask()
    project.write("out/trials/1/epoch", "4")
    run = tunewright.resume("out")
    assert [(trial.dir / "epoch").read_text() for trial in run.trials[1:]] == ["6", "6"]
    assert [log(number).count("epoch") for number in (1, 2)] == [2, 6]
    assert not list(Path("cache").glob("*/trials/*"))


@pytest.mark.slow
def test_closing_a_used_worker_leaves_the_running_trials_checkpoint(project):
    def trial(config):
        if config["x"]:
            (tunewright.current_trial().dir / "checkpoint").touch()
            tunewright.current_trial().report(1)
        return 1

    package = Package.of(FunctionTrainable(trial, {}), project.folder, {}, 60)
    with closing(Host(Placement(cpus=1), {})) as host:
        host.open(replace(package, run_mark=project.write("mark", "")))
        for x in (0, 1):
            host.run([Job({"x": x}, number=x)], interleaved=False)
    host.go_on()
    assert Path("trials/1/checkpoint").exists()


KILLED_SCRIPT = """
    saved=$TUNEWRIGHT_TRIAL_DIR/epoch
    for epoch in $(seq $(cat $saved 2>/dev/null || echo 1) 4); do
        echo $((epoch + 1)) > $saved
        echo "{'value': $epoch}"
        case $1$epoch in --x=12 | --x=22 | --x=23) kill -TERM $$;; esac
    done
"""
KILLED_FUNCTION = """
    import os, tunewright

    def train(config):
        saved = tunewright.current_trial().dir / "epoch"
        for epoch in range(int(saved.read_text()) if saved.exists() else 1, 5):
            saved.write_text(str(epoch + 1))
            yield epoch
            if (config["x"], epoch) in [(1, 2), (2, 2), (2, 3)]:
                os.kill(os.getpid(), 9)
"""


@pytest.mark.slow
@pytest.mark.parametrize("trainable", ["'train.py:train'", "command, settings: {run: [sh, train.sh]}"])
def test_a_killed_trial_goes_on_from_its_checkpoint_once(project, trainable):
    project.write("train.py", KILLED_FUNCTION)
    project.write("train.sh", KILLED_SCRIPT)
    text = f"{{trainable: {trainable}, space: {{x: [1, 2]}}, search: {{strategy: grid}}}}"
    run = tunewright.search(project.write("s.yaml", text), "out", executor="local", progress=False)
    assert [(trial.status, [epoch["value"] for epoch in trial.epochs]) for trial in run.trials] == [
        ("ok", [1, 2, 3, 4]),
        ("crashed", [1, 2, 3]),
    ]


def test_there_is_no_trial_outside_a_search():
    with pytest.raises(tunewright.InputError, match="no trial is running in this process"):
        tunewright.current_trial()


@pytest.mark.slow
def test_pytorch_is_seeded_also_when_the_trial_itself_imports_it(project):
    project.write("lib/torch.py", "def manual_seed(value):\n    global seed\n    seed = value")

    def trial(config):
        import torch

        return {"torch": torch.seed, "trial": tunewright.current_trial().seed}

    with closing(Host(Placement(cpus=1), {"PYTHONPATH": f"lib:{os.environ['PYTHONPATH']}"})) as host:
        host.open(Package.of(FunctionTrainable(trial, {}), project.folder, {}, 60))
        replies = [host.run([Job({"x": x})], interleaved=False) for x in (1, 2)]
    first, second = (getattr(reply, "outcomes", reply)[0].metrics for reply in replies)
    assert first["torch"] == first["trial"] != second["trial"] == second["torch"]


def contents(folder):
    return {name: (folder / name).read_bytes() for name, _ in written_files(folder)}


@pytest.mark.parametrize("seed", range(5))
def test_a_copy_follows_whatever_a_trial_does_to_its_folder(tmp_path, seed):
    rng, theirs, ours = random.Random(seed), tmp_path / "theirs" / "0", tmp_path / "ours"
    folder = CopiedFolder(theirs, 1, None)
    for step in range(40):
        name = "/".join(rng.choices("ab", k=rng.randint(1, 3)))
        Parcel({name: rng.choice([None, b"x" * step])}).unpack(theirs)
        if rng.random() < 0.5:
            (folder.changes(at_rest=True) or Parcel()).unpack(ours)
            assert contents(ours) == contents(theirs)


def test_files_past_the_limit_stay_where_they_are_and_the_log_is_cut(tmp_path):
    folder = CopiedFolder(tmp_path / "0", 0.001, Parcel({"old": b"1"}))
    Parcel({"small": b"1" * 600, "large": b"1" * 700}).unpack(folder.path)
    for _ in range(9):
        folder.log(b"." * 300)
    parcel = folder.changes(at_rest=True)
    folder.close()
    assert list(parcel.files) == ["small"]
    assert parcel.more_log.count(b".") // 10 == 100 and b"cut at" in parcel.more_log
    assert str(folder.path) in parcel.warning and (folder.path / "large").exists()


@pytest.mark.parametrize(
    ("recorded", "again", "whole"),
    [
        ([9, 8, 7], [6, 5], [9, 8, 7, 6, 5]),
        ([9, 8, 7], [7, 6], [9, 8, 7, 6]),  # its checkpoint was an epoch behind
        ([9, 8, 7], [9, 8, 7, 6], [9, 8, 7, 6]),  # it wrote files, but none to go on from
        ([9, 9], [9, 9], [9, 9, 9, 9]),
        ([9, 8], [], [9, 8]),
        ([(1, 9), (2, 8), (3, 7)], [(2, 8.5), (3, 9)], [(1, 9), (2, 8.5), (3, 9)]),
        ([(1, 9), (2, 8)], [(3, 9)], [(1, 9), (2, 8), (3, 9)]),
    ],
)
@pytest.mark.parametrize("is_heard", [True, False])
def test_recorded_epochs_stay_and_none_is_doubled(recorded, again, whole, is_heard):
    def epochs(values):
        return [{"epoch": v[0], "value": v[1]} if isinstance(v, tuple) else {"value": v} for v in values]

    curve = Curve(epochs(recorded), Objective("value"))
    if again and is_heard:
        heard = curve.extend(Epochs(0, epochs(again[:1]), from_checkpoint=True))
        assert heard[-1].number == len(whole) - len(again) + 1
    latest = epochs(again)
    outcome = curve.completed(
        Outcome(Status.OK, latest[-1] if latest else {}, epochs=latest, from_checkpoint=True)
    )
    assert (outcome.epochs, outcome.metrics) == (epochs(whole), epochs(whole)[-1])
