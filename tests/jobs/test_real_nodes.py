"""One cluster of `ray start` nodes, which the last of these tests takes apart."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tunewright import InputError, Run

pytestmark = pytest.mark.ray

# A trial leaves a mark on its machine. A file there says how many trials may end, and holds the rest.
OBJECTIVE = """
    import random, time
    from pathlib import Path

    import tunewright

    def score(config):
        from parts.reader import factor

        (tunewright.current_trial().dir / "model").write_bytes(random.Random(config["x"]).randbytes(600_000))
        home, tag = Path.home(), config["tag"]
        (home / f"ran-{tag}-{config['x']}").touch()
        turn, gate = len(list(home.glob(f"ran-{tag}-*"))), home / f"hold-{tag}"
        while gate.exists() and turn > int(gate.read_text() or 0):
            time.sleep(0.05)
        return factor() * config["x"]
"""
READER = """
    from pathlib import Path

    def factor():
        return int(Path(Path(__file__).with_name("where.txt").read_text()).read_text())
"""
MINE = """
    import tunewright
    from objective import score

    class Scorer(tunewright.Trainable, tunewright.Evaluator):
        def open(self, placement):
            return self

        def evaluate(self, job):
            return score(self.settings | job.params)

    class Downwards(tunewright.Strategy):
        def ask(self, rng):
            points = (self.space.find({"x": x}) for x in range(7, -1, -1))
            return next((point for point in points if point and point not in self.seen), None)
"""
MAIN = """
    import sys, tunewright
    from objective import score

    search = {
        "trainable": {"class": "mine.py:Scorer"},
        "settings": {"tag": "nodes"},
        "files": ["../data"],
        "space": {"x": {"int": [0, 7]}},
        "search": {"strategy": "mine.py:Downwards"},
        "resources": {"gpus": 0.5, "cpus": 2},
    }
    try:
        if sys.argv[1] == "resume":
            tunewright.resume("../out", executor="local", overrides={"resources": {}})
        elif sys.argv[1] == "callable":
            small = {"trainable": score, "settings": {"tag": "callable"}, "files": ["../data"]}
            tunewright.search(small | {"space": {"x": [2]}}, "../callable", address=sys.argv[2])
        else:
            tunewright.search(search, "../out", address=sys.argv[1])
    except tunewright.TunewrightError as error:
        sys.exit(f"error: {error}")
"""
KERNEL = """
    import sys, numpy, tunewright
    from doubling import doubled

    tunewright.tune_source(
        "kernel void scale(global float* x) { x[get_global_id(0)] *= BY; }",
        "scale",
        [numpy.arange(8, dtype="float32")],
        outputs="x",
        global_size=8,
        local_size=4,
        space={"BY": [2, 3]},
        reference=lambda x: {"x": doubled(x)},
        resources={"gpus": 0},
        out="kernel",
        address=sys.argv[1],
    )
"""
RUN_MAIN = ("env", "-C", "my work", "python", "main.py")
# Submits what release 0cd0dcc did. It asks for more than any node has, and so is never run again.
RELEASED_JOB = """
import json, os, sys, urllib.request
job = {
    "entrypoint": "exec python -m tunewright.cli.on_head start bowl-1",
    "submission_id": "bowl-1",
    "entrypoint_resources": {"absent": 1},
}
headers = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
urllib.request.urlopen(urllib.request.Request(f"{sys.argv[1]}/api/jobs/", json.dumps(job).encode(), headers))
"""
RELEASED = Path(__file__).parents[1] / "formats" / "v1"


def write_project(machine):
    machine.write("my work/mine.py", MINE)
    machine.write("my work/objective.py", OBJECTIVE)
    machine.write("my work/src/parts/__init__.py")
    machine.write("my work/src/parts/where.txt", "../data/n.txt")
    machine.write("my work/src/parts/reader.py", READER)
    machine.write("data/n.txt", "7")


def ran(machine, tag):
    return {int(path.name.rpartition("-")[2]) for path in machine.disk.glob(f"ran-{tag}-*")}


def recorded(folder):
    try:
        return Run(folder).trials
    except InputError:
        return []


def results(trials):
    return sorted((trial.params["x"], trial.status, trial.metrics.get("value")) for trial in trials)


def test_an_absent_gpu_and_a_wrong_token_end_at_once(lab):
    head = lab["head"]
    head.write("f.py", "def f(config):\n    return 1")
    head.write("absent.yaml", "trainable: f.py:f\nspace: {x: [1]}\nresources: {gpus: 64}")
    run = ("tunewright", "run", "absent.yaml", "--out")
    absent = head.spawn(*run, "absent", RAY_ADDRESS=lab.address)
    stranger = head.spawn(*run, "stranger", "--address", lab.address, RAY_AUTH_TOKEN="wrong")
    visitor = lab["laptop"].spawn(
        "tunewright", "job", "list", RAY_ADDRESS=lab.dashboard, RAY_AUTH_TOKEN="wrong"
    )

    assert "asks for 64 GPUs and 1 CPU, but the cluster's largest node has 1 GPU " in lab.output(absent, 1)
    assert "needs the cluster's token" in lab.output(stranger, 1)
    assert "needs the cluster's token" in lab.output(visitor, 1)


def test_a_job_is_followed_stopped_fetched_and_resumed(lab, project, wheel):
    laptop, node = lab["laptop"], lab["head"]
    write_project(laptop)
    laptop.write(
        "my work/s.yaml",
        f"""
        trainable: {{class: mine.py:Scorer}}
        settings: {{tag: job}}
        files: [{lab.home}/data]
        space: {{x: [9]}}
        search: {{strategy: mine.py:Downwards}}
        runtime_env: {{env_vars: {{N: 1}}, pip: [--no-index, -f {lab.home}/wheels, given]}}
        """,
    )
    wheel(laptop.disk / "wheels", "given", "import os\nassert os.environ['N'] == '1'")
    laptop.write("my work/src/parts/__init__.py", "import given")

    def tunewright(*arguments, status=0):
        return laptop.run("tunewright", *arguments, status=status, RAY_ADDRESS=lab.dashboard)

    node.write("hold-job", "2")
    job = tunewright("submit", "my work/s.yaml", "--set", "space.x=[0, 1, 2, 3]").split()[0]
    follower = laptop.spawn("tunewright", "job", "follow", job, "--address", lab.dashboard)
    project.wait_for(lambda: 1 in ran(node, "job") or follower.poll() is not None)
    assert "stopped" in tunewright("job", "stop", job)
    assert "Best" in lab.output(follower, 130)
    tunewright("job", "fetch", job, "--out", "fetched")
    assert results(recorded(laptop.disk / "fetched")) == [(2, "ok", 14), (3, "ok", 21)]
    for number, x in enumerate((3, 2, 1)):  # the last was stopped after it had written its file
        model = laptop.disk / f"fetched/trials/{number}/model"
        assert model.read_bytes() == random.Random(x).randbytes(600_000)
    assert all(log.stat().st_size < 1000 for log in node.disk.glob("ray/*/logs/job-driver-send-*"))

    tunewright("resume", "fetched", "--executor", "local")
    assert results(recorded(laptop.disk / "fetched")) == [(x, "ok", 7 * x) for x in range(4)]
    assert [trial.params["x"] for trial in recorded(laptop.disk / "fetched")] == [3, 2, 1, 0]
    assert ran(laptop, "job") == {0, 1}


def test_a_job_of_the_first_release_is_listed_and_fetched(lab):
    laptop, folder = lab["laptop"], "tunewright-jobs/bowl-1"
    run = shutil.copytree(RELEASED / "run", lab["head"].disk / folder / "run")
    with closing(sqlite3.connect(run / "ledger.sqlite")) as ledger, ledger:
        on_head = f"{lab.home}/{folder}/files/srv/example"
        ledger.execute("UPDATE facts SET value = replace(value, '/srv/example', ?)", [on_head])
    laptop.run("python", "-c", RELEASED_JOB, lab.dashboard)

    # To a restarted head, its jobs are only folders.
    shutil.copytree(run, lab["head"].disk / "tunewright-jobs/forgotten/run")
    follower = laptop.spawn("tunewright", "job", "follow", "forgotten", "--address", lab.dashboard)
    listed = laptop.run("tunewright", "job", "list", "--address", lab.dashboard).splitlines()
    kept_in = f"{lab.home}/tunewright-jobs/forgotten/run"
    assert "bowl-1  pending" in listed and f"forgotten  ended  {kept_in}" in listed
    assert kept_in in lab.output(follower)
    laptop.run("tunewright", "job", "fetch", "bowl-1", "--out", "old", "--address", lab.dashboard)
    fetched, trials = Run(laptop.disk / "old"), json.loads((RELEASED / "trials.json").read_text())
    assert [trial.params for trial in fetched.trials] == [trial["params"] for trial in trials]
    assert fetched.facts["folder"] == "/srv/example"


@pytest.fixture(scope="module")
def driver(lab):
    """The one node that has the user's files. It runs no trials."""
    driver = lab.add("driver")
    write_project(driver)
    driver.write("my work/main.py", MAIN)
    # An autoscaler's nodes have a type, so a search waits although the head is too small for a trial.
    lab.output(driver.start_ray("--num-cpus=0", "--num-gpus=0", RAY_NODE_TYPE_NAME="small"))
    return driver


def test_a_callable_reaches_another_node_with_its_modules_and_data(lab, driver):
    driver.run(*RUN_MAIN, "callable", lab.address)
    assert results(recorded(driver.disk / "callable")) == [(2, "ok", 14)]
    assert ran(lab["head"], "callable") == {2}


def test_a_kernel_in_memory_reaches_another_node(lab, driver):
    driver.write("doubling.py", "def doubled(x):\n    return 2 * x")
    driver.write("tune.py", KERNEL)
    driver.run("python", "tune.py", lab.address)
    statuses = {trial.params["BY"]: trial.status for trial in recorded(driver.disk / "kernel")}
    assert statuses == {2: "ok", 3: "wrong_result"}


def test_nodes_are_awaited_join_and_fail_and_then_the_head_is_lost(lab, driver, project):
    first, cut, last = map(lab.add, ("first", "cut", "last"))
    out = driver.disk / "out"
    for node in (first, cut, last):
        node.write("hold-nodes")
    search = driver.spawn(*RUN_MAIN, lab.address)

    def wait_for(condition):
        project.wait_for(lambda: condition() or search.poll() is not None)
        assert condition(), search.communicate()[0]

    assert any("No node has 0.5 GPUs and 2 CPUs yet. Waiting up to 600 s" in line for line in search.stdout)
    lab.output(first.start_ray("--num-cpus=4", "--num-gpus=1"))
    # Two trials share the first node's GPU. The nodes that join take one each.
    wait_for(lambda: len(ran(first, "nodes")) == 2)
    for joining in [node.start_ray("--num-cpus=2", "--num-gpus=1") for node in (cut, last)]:
        lab.output(joining)
    wait_for(lambda: ran(cut, "nodes") and ran(last, "nodes"))

    # The node that is left works off the rest, and the lost trials. Its eighth trial never ends.
    first.power_off()
    cut.unplug()
    (last.disk / "hold-nodes").write_text("7")
    wait_for(lambda: len(recorded(out)) == 7 and len(ran(last, "nodes")) == 8)
    before = recorded(out)
    assert all(trial.ok and trial.worker.startswith(f"{last.ip}/gpu0/") for trial in before)

    lab["head"].power_off()
    output = lab.output(search, 1)
    assert output.count("runs once more") == 3
    assert f"error: the cluster's head at {lab.address} has not answered" in output
    assert "(raylet)" not in output
    assert recorded(out) == before

    driver.run(*RUN_MAIN, "resume")
    assert results(recorded(out)) == [(x, "ok", 7 * x) for x in range(8)]
    assert [trial.params["x"] for trial in recorded(out)] == [*range(7, -1, -1)]
    assert len(ran(driver, "nodes")) == 1
