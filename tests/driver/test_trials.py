"""Trials misbehave. tests/cli/test_searches.py has those that hang, segfault, exit and raise."""

import os
import resource
import subprocess
import time
import tracemalloc
from pathlib import Path

import psutil
import pytest

import tunewright

pytestmark = pytest.mark.slow


def grid(function, space, **keys):
    search = {"trainable": function, "space": space, "search": {"strategy": "grid"}, **keys}
    return tunewright.search(search, "out", executor="local")


def test_running_out_of_memory_costs_one_trial(project):
    def score(config):
        if config["greedy"]:
            limit = psutil.Process().memory_info().vms + 50 * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        return len(bytearray(100 * 2**20))

    greedy, modest = grid(score, {"greedy": [True, False]}).trials
    assert (greedy.status, greedy.error) == ("failed", "MemoryError: out of memory")
    assert modest.ok


def test_gigabytes_of_output_leave_only_their_end(project):
    def score(config):
        block = bytes(2**20)
        for _ in range(2048):
            os.write(1, block)
        print("the end")
        return 1

    tracemalloc.start()
    try:
        (trial,) = grid(score, {"x": [1]}).trials
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert trial.ok
    assert trial.log.endswith("the end\n")
    assert peak < 200 * 2**20
    assert Path("out/ledger.sqlite").stat().st_size < 100_000


@pytest.mark.parametrize(
    ("ending", "status"), [("return", "ok"), ("crash", "crashed"), ("hang", "timed_out")]
)
def test_what_a_trial_started_ends_with_its_process(project, ending, status):
    def score(config):
        sleep = ["/bin/sleep", "1000"]
        children = [subprocess.Popen(sleep, env={}), subprocess.Popen(sleep, start_new_session=True)]
        if ending != "crash":
            children.append(subprocess.Popen(sleep, env={}, start_new_session=True))
        Path("pids").write_text("".join(f"{child.pid} " for child in children))
        os.system("setsid sleep 1000 & echo $! >> pids")
        if ending == "crash":
            os._exit(1)
        time.sleep(1000 if ending == "hang" else 0)
        return 1

    def is_sleeping(pid):
        try:
            return psutil.Process(int(pid)).cmdline()[1:] == ["1000"]
        except psutil.Error:
            return False

    (trial,) = grid(score, {"x": [1]}, trial={"timeout": 2 if ending == "hang" else 60}).trials
    assert trial.status == status
    pids = Path("pids").read_text().split()
    assert len(pids) >= 3
    project.wait_for(lambda: not any(map(is_sleeping, pids)), seconds=20)


@pytest.mark.parametrize("strategy", ["grid", "guided"])
def test_first_trials_that_all_fail_alike_stop_the_search_and_resume_goes_on(project, strategy):
    project.write("f.py", "def score(config):\n    return config['rate']\n")
    file = project.write("s.yaml", "trainable: f.py:score\nspace: {x: {int: [0, 9]}, y: [a, b, c, d]}")
    options = ["--out", "out", "--executor", "local", "--set", f"search.strategy={strategy}"]
    message = project.cli("run", file, *options, status=1).stderr.partition("error: ")[2]
    for part in ("KeyError: 'rate'", 'f.py", line 2', "tunewright resume"):
        assert part in message
    assert 10 <= len(project.json("trials", "out")) <= 18
    project.cli("resume", "out", status=1)
    assert len({str(trial["params"]) for trial in project.json("trials", "out")}) == 40


@pytest.mark.parametrize("works", ["x == 29", "x >= 15 and y == 2", "12 <= x <= 17"])
def test_a_grid_whose_first_corner_fails_is_run_whole(project, works):
    def score(config):
        return 1 / eval(works, dict(config))

    trials = grid(score, {"x": {"int": [0, 29]}, "y": [0, 1, 2]}).trials
    assert len({str(trial.params) for trial in trials}) == len(trials) == 90


def test_failures_that_differ_do_not_stop_the_search(project):
    def score(config):
        raise ValueError(config["x"] % 2)

    assert len(grid(score, {"x": {"int": [0, 29]}}).trials) == 30
