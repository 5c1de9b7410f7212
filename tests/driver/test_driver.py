"""The driver is killed or interrupted."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import tunewright

pytestmark = pytest.mark.slow
KILLS = 20
# Forks a driver for each line that it reads, which spares each the time that its imports take.
DRIVERS = """
import os, sys
from tunewright import resume

for _ in sys.stdin:
    if not (driver := os.fork()):
        resume("out", overrides={"search.budget": 400}, progress=False)
        os._exit(0)
    print(driver, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(driver, 0)[1]), flush=True)
"""
# Leaves a process in a session of its own, and never ends.
STUCK = """
    import os, pathlib, subprocess, time

    def score(config):
        if config["x"] == 2 and not os.path.exists("stuck"):
            os.system("setsid sleep 1000 & echo $! > stray")
            pathlib.Path("stuck").touch()
            time.sleep(1000)
        return config["x"]
"""


def results(trials):
    return [(trial.number, trial.params, trial.status, trial.metrics) for trial in trials]


def test_twenty_kills_lose_and_repeat_nothing(project, bowl, monkeypatch):
    whole = tunewright.search(bowl, "whole", overrides={"search.budget": 400}, executor="local").trials
    recorded = tunewright.search(bowl, "out", overrides={"search.budget": 1}, executor="local").trials
    rng, calls = random.Random(1), project.write("calls", "")
    monkeypatch.setenv("CALLS", str(calls))
    monkeypatch.setenv("PAUSE", "0.005")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", DRIVERS], **pipes) as drivers:
        for kill in range(KILLS):
            calls.write_text("")
            print(file=drivers.stdin, flush=True)
            driver = int(drivers.stdout.readline())
            # The others die as they open the ledger or start their worker.
            if kill % 3:
                project.wait_for(lambda: calls.stat().st_size)
            time.sleep(rng.uniform(0, 0.04))
            os.kill(driver, signal.SIGKILL)
            assert int(drivers.stdout.readline()) == -signal.SIGKILL
            begun = calls.read_text().splitlines()
            assert set(begun).isdisjoint("{x} {y}".format(**trial.params) for trial in recorded)
            before, recorded = recorded, tunewright.Run("out").trials
            assert recorded[: len(before)] == before
            # Only the trial in flight is begun and not recorded.
            assert len(recorded) - len(before) >= len(begun) - 1
    monkeypatch.delenv("PAUSE")
    assert results(tunewright.resume("out").trials) == results(whole)


def stuck_search(project, executor):
    project.write("f.py", STUCK)
    project.write("s.yaml", "trainable: f.py:score\nspace: {x: [1, 2, 3]}\nsearch: {strategy: grid}")
    options = ["--out", "out", "--executor", executor, "--set", "resources.workers=1"]
    driver = project.spawn("run", "s.yaml", *options, prefix=["setsid"])
    project.wait_for(lambda: Path("stuck").exists() or driver.poll() is not None, seconds=240)
    stray = psutil.Process(int(Path("stray").read_text()))
    return driver, [stray, *psutil.Process(driver.pid).children(recursive=True)]


@pytest.mark.parametrize(
    ("executor", "stop"),
    [
        ("local", signal.SIGINT),
        ("local", signal.SIGTERM),
        ("local", signal.SIGKILL),
        pytest.param("ray", signal.SIGKILL, marks=pytest.mark.ray),
    ],
)
def test_a_stop_in_the_middle_of_a_trial_leaves_no_process(project, all_end, executor, stop):
    driver, processes = stuck_search(project, executor)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if stop == signal.SIGINT else os.kill)(driver.pid, stop)
    all_end(processes)
    best, messages = driver.communicate(timeout=60)
    if stop != signal.SIGKILL:
        assert driver.returncode == 130
        assert "tunewright resume out" in messages
        assert "Traceback" not in messages
        assert "Best: trial 0" in best
    assert [trial.params["x"] for trial in tunewright.Run("out").trials] == [1]
    resumed = tunewright.resume("out", executor="local")
    assert [(trial.params["x"], trial.status) for trial in resumed.trials] == [
        (1, "ok"),
        (2, "ok"),
        (3, "ok"),
    ]
