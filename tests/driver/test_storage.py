"""The run's folder is full, read-only, damaged or shared."""

import random
import shutil
import sqlite3
import sys
import tracemalloc
from contextlib import closing, suppress
from pathlib import Path

import pytest

import tunewright
from tunewright.core.trial import Status, Trial
from tunewright.ledger import Ledger

pytestmark = pytest.mark.slow
PAGE = 4096
LEDGER = Path("out/ledger.sqlite")


def results(run):
    return [(trial.number, trial.params, trial.metrics) for trial in run.trials]


@pytest.fixture
def whole(project, bowl, monkeypatch):
    monkeypatch.setenv("DOTS", "500")
    overrides = {"search.budget": 80, "search.strategy": "grid"}
    return tunewright.search(bowl, "out", overrides=overrides, executor="local")


def test_a_full_disk_ends_the_search_and_keeps_its_trials(project, bowl, with_mounts):
    done = with_mounts(
        """
        mkdir disk && mount -t tmpfs -o size=256k tmpfs disk
        "$1" -m tunewright run "$2" --out disk/out --executor local --set search.budget=100; echo "status $?"
        "$1" -m tunewright best disk/out
        cp -r disk/out out
        """,
        sys.executable,
        bowl,
    )
    assert "status 1\nBest" in done.stdout
    assert "disk is full" in done.stderr
    assert "tunewright resume" in done.stderr
    assert "Traceback" not in done.stderr
    kept = tunewright.Run("out").trials
    assert f"{len(kept)}/100 done" in done.stderr
    resumed = tunewright.resume("out")
    assert resumed.trials[: len(kept)] == kept
    unbroken = tunewright.search(bowl, "whole", overrides={"search.budget": 100}, executor="local")
    assert results(resumed) == results(unbroken)


def test_a_read_only_folder_is_read_but_not_written(project, bowl, with_mounts):
    project.run(bowl)
    # As a backup of a running search has it: the newest trial is only in SQLite's log.
    with Ledger.open(Path("out"), write=True) as ledger:
        ledger.add(Trial(8, {"x": 3, "y": 0}, Status.OK, {"value": -1}))
        shutil.copytree("out", "backup", ignore=shutil.ignore_patterns("*-shm"))
    done = with_mounts(
        """
        mount --bind backup backup && mount -o remount,bind,ro backup
        "$1" -m tunewright best backup
        "$1" -m tunewright resume backup; echo "status $?"
        """,
        sys.executable,
    )
    assert done.stdout.startswith("Best: trial 8")
    assert done.stdout.endswith("status 2\n")
    assert "Read-only file system" in done.stderr


@pytest.mark.parametrize(
    "damaged",
    [
        lambda data: data[: 10 * PAGE] + bytes(PAGE) + data[11 * PAGE :],
        lambda data: data[: 10 * PAGE + 100],
    ],
    ids=["a page of zeros", "cut short"],
)
def test_a_damaged_ledger_gives_what_it_can_and_is_kept(project, whole, caplog, damaged):
    LEDGER.write_bytes(data := damaged(LEDGER.read_bytes()))
    left = tunewright.Run("out").trials
    assert "damaged" in caplog.text
    assert 20 < len(left) < 80
    assert all(trial in whole.trials for trial in left)
    assert LEDGER.read_bytes() == data
    assert "ledger.sqlite.damaged-1" in project.cli("resume", "out").stderr
    assert Path("out/ledger.sqlite.damaged-1").read_bytes() == data
    resumed = tunewright.Run("out")
    assert results(resumed) == results(whole)
    assert all(trial in resumed.trials for trial in left)


def test_a_ledger_without_its_beginning_is_refused_and_untouched(project, bowl, whole):
    LEDGER.write_bytes(data := b"?" * 200 + LEDGER.read_bytes()[200:])
    for command in (["best"], ["resume"], ["run", bowl, "--executor", "local", "--out"]):
        assert "is damaged" in project.cli(*command, "out", status=2).stderr
    assert LEDGER.read_bytes() == data


def test_random_damage_gives_trials_or_a_plain_error(whole):
    sound = LEDGER.read_bytes()
    for seed in range(150):
        rng, data = random.Random(seed), bytearray(sound)
        start = rng.randrange(rng.choice([4 * PAGE, len(data) - 300]))
        length = rng.choice([1, 30, 300])
        data[start : start + length] = rng.randbytes(length)
        LEDGER.write_bytes(data)
        with suppress(tunewright.TunewrightError):
            assert tunewright.Run("out").best.ok
        assert LEDGER.read_bytes() == data


def test_a_running_search_can_be_read_but_not_joined(project, bowl, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.002")
    command = ["run", bowl, "--out", "out", "--executor", "local", "--set", "search.budget=3000"]
    with project.spawn(*command) as driver:
        try:
            next(line for line in driver.stderr if "done" in line)
            for second in (command, ["resume", "out"]):
                assert "in use" in project.cli(*second, status=2).stderr
            seen, growths = [], 0
            while growths < 20 and driver.poll() is None:
                before, seen = seen, tunewright.Run("out").trials
                assert seen[: len(before)] == before
                growths += len(seen) > len(before)
        finally:
            driver.terminate()
    assert tunewright.Run("out").trials[: len(seen)] == seen


def test_logs_stay_on_disk_until_they_are_asked_for(project, bowl):
    project.run(bowl, "--set", "search.budget=40")
    log = "." * 2**20
    with closing(sqlite3.connect(LEDGER)) as db, db:
        db.execute("UPDATE trials SET log = ?", [log])
    tracemalloc.start()
    try:
        run = tunewright.resume("out")
        assert run.best.log == log
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
    assert [trial.log == log for trial in run.trials] == [True] * 40
