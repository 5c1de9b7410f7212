"""One search on a local cluster, held up in its last trial and watched from outside in every way."""

import functools
import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.request import Request, urlopen

import nbformat
import psutil
import pytest
from nbclient import NotebookClient
from prometheus_client.parser import text_string_to_metric_families

import tunewright

pytestmark = pytest.mark.ray
NAME = 'net <b>"é"'
GRAFANA = Path(__file__).parents[2] / "configs" / "grafana" / "dashboard.json"
STRACE = ["strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=connect,sendto,sendmmsg", "-s", "0"]
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')
TRAINABLE = """
import pathlib, time

def train(config):
    print("loading data")
    if config["x"] == 4:
        pathlib.Path("held").touch()
        time.sleep(600)
    yield {"loss": 9}
    yield {"loss": float("nan") if config["x"] == 2 else config["x"] / 2}
"""
SEARCH = {
    "name": NAME,
    "trainable": "net.py:train",
    "space": {"x": [1, 2, 3, 4]},
    "objective": {"minimize": "loss"},
    "search": {"strategy": "grid"},
}


def eventually(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return found


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    (folder / "net.py").write_text(TRAINABLE)
    (folder / "net.yaml").write_text(json.dumps(SEARCH))
    # A new user's environment, without the settings that would keep Ray quiet by themselves.
    (home := folder / "home").mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
        "HOME": str(home),
        "RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 1}',
        "RAY_metrics_report_interval_ms": "1000",
    }
    tracer = STRACE if shutil.which("strace") else []
    command = [*tracer, sys.executable, "-m", "tunewright", "run", "net.yaml", "--out", "out"]
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=stdout, stderr=stderr, start_new_session=True
        )
    try:
        eventually(lambda: (folder / "held").exists() or process.poll() is not None)
        assert process.poll() is None, (folder / "stderr").read_text()
        (raylet,) = (each for each in psutil.Process(process.pid).children(True) if each.name() == "raylet")
        driver = raylet.parent()
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": (home / ".ray/auth_token").read_text().strip()}

        @functools.cache
        def interrupt():
            driver.send_signal(signal.SIGINT)
            return process.wait(timeout=120)

        def get(url):
            headers = {"Authorization": f"Bearer {token['RAY_AUTH_TOKEN']}"}
            with urlopen(Request(url, headers=headers)) as response:
                return response.read().decode()

        yield SimpleNamespace(
            folder=folder,
            interrupt=interrupt,
            token=token,
            get=get,
            dashboard=tunewright.status(folder / "out")["dashboard"],
            raylet=dict(argument.partition("=")[::2] for argument in raylet.cmdline()),
        )
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_status_tells_of_the_running_search(search, project):
    found = project.json("status", search.folder / "out")
    assert (found["state"], found["done"], found["total"]) == ("running", 3, 4)
    assert found["counts"] == {"ok": 2, "failed": 1}
    assert found["best"]["params"] == {"x": 1}
    assert found["seconds_left"] > 0 and found["resume"] is None
    (worker,) = found["workers"]
    assert "/gpu0/" in worker
    assert f"dashboard  {search.dashboard}" in project.cli("status", search.folder / "out").stdout
    assert (
        f"Ray dashboard: {search.dashboard} (`ray get-auth-token`" in (search.folder / "stderr").read_text()
    )


def test_the_dashboard_names_the_search_its_device_and_its_trials(search, browser):
    def tasks_by_name():
        listed = json.loads(search.get(f"{search.dashboard}/api/v0/tasks?limit=1000&detail=1"))
        tasks = {task["name"]: task for task in listed["data"]["result"]["result"]}
        return tasks.get(f"{NAME} [gpu0] trial 3: x=4", {}).get("state") == "RUNNING" and tasks

    task = eventually(tasks_by_name)[f"{NAME} [gpu0] trial 1: x=2"]
    assert (
        task["state"] == "FAILED"
        and "trial 1 failed (x=2): the metric `loss` is NaN" in task["error_message"]
    )
    page = browser.new_page()
    page.set_default_timeout(90_000)
    page.goto(f"{search.dashboard}/#/jobs")
    page.get_by_role("dialog").locator("input").fill(search.token["RAY_AUTH_TOKEN"])
    with page.expect_event("load"):
        page.get_by_role("button", name="Submit").click()
    page.get_by_role("cell", name=NAME, exact=True).wait_for()
    page.get_by_text("3/4 done, best loss=0.5, 1 failed").first.wait_for()
    page.goto(f"{search.dashboard}/#/overview")
    page.get_by_text(f"{NAME}: 3/4 done, best loss=0.5").click()
    page.get_by_text("trial 1 failed (x=2): the metric").first.wait_for()
    assert f"tunewright view {search.folder / 'out'}" in page.inner_text("body")

    page.goto(f"{search.dashboard}/#/jobs/{task['job_id']}/tasks/{task['task_id']}")
    page.get_by_text("loading data").wait_for()
    shown = page.inner_text("body")
    assert re.search(
        r"trial 1: x=2\s.*loading data\s.*trial 1 failed \(x=2\): the metric `loss` is NaN", shown, re.DOTALL
    )
    assert "trial 0" not in shown

    page.goto(f"{search.dashboard}/#/actors/{task['actor_id']}")
    page.get_by_text("trial 3: x=4").wait_for()
    shown = page.inner_text("body")
    assert f"{NAME} on 127.0.0.1/gpu0/" in shown
    assert re.search(r"ok in \S+ s: loss=1.5", shown)


def test_the_node_exports_the_metrics_that_grafana_asks_for(search):
    targets = Path(search.raylet["--session_dir"], "prom_metrics_service_discovery.json")

    def scrape():
        samples = []
        with suppress(OSError):
            node = json.loads(targets.read_text())[0]["targets"][0]
            for family in text_string_to_metric_families(search.get(f"http://{node}/metrics")):
                samples += [each for each in family.samples if each.name.startswith("ray_tunewright_")]
        return sum(each.value for each in samples if "status" in each.labels) == 3 and samples

    samples = eventually(scrape)
    assert {(each.labels["search"], each.labels["run"]) for each in samples} == {(r'net <b>"\xe9"', "out")}
    values = {
        (
            each.name.removeprefix("ray_tunewright_"),
            each.labels.get("status") or each.labels.get("metric"),
        ): each.value
        for each in samples
        if each.value
    }
    assert values == {
        ("trials", "ok"): 2,
        ("trials", "failed"): 1,
        ("planned_trials", None): 4,
        ("best_value", "loss"): 0.5,
        ("workers", None): 1,
        ("busy_workers", None): 1,
    }
    labels = {each.name: set(each.labels) for each in samples}
    queries = [
        target["expr"] for panel in json.loads(GRAFANA.read_text())["panels"] for target in panel["targets"]
    ]
    selectors = re.findall(r"(\w+)\{(.*?)\}", " ".join(queries))
    assert {name for name, _ in selectors} == set(labels)
    assert all(set(re.findall(r"(\w+)[=!]", chosen)) <= labels[name] for name, chosen in selectors)


def test_a_notebook_searches_twice_in_its_own_ray_session(search, project, monkeypatch):
    for name, value in (search.token | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}).items():
        monkeypatch.setenv(name, value)
    cells = [
        f"""
import os, pathlib, signal, time, ray, tunewright
ray.init({search.raylet["--gcs-address"]!r})
kernel, variables, handler = os.getpid(), dict(os.environ), signal.getsignal(signal.SIGINT)

def score(config):
    if config["x"] == 3 and not os.path.exists("interrupted"):
        pathlib.Path("interrupted").touch()
        os.kill(kernel, signal.SIGINT)  # what the stop button does
        time.sleep(600)
    return -config["x"]

search = dict(trainable=score, space=dict(x=[1, 2, 3]), search=dict(strategy="grid"), resources=dict(gpus=0))
""",
        "tunewright.search(search, out='nb')",
        "tunewright.resume('nb', trainable=score)",
        """
assert dict(os.environ) == variables and signal.getsignal(signal.SIGINT) == handler
# It needs the one free CPU, which the searches held.
ray.get(ray.remote(lambda: "free").remote(), timeout=90)
""",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=180, allow_errors=True).execute()
    _, interrupted, resumed, afterwards = (cell.outputs for cell in notebook.cells)

    def displayed(outputs):
        return [output.data for output in outputs if "data" in output]

    assert displayed(interrupted) == [{"text/plain": "search: 2/3 done, best value=-2, 0 failed"}]
    assert interrupted[-1].ename == "KeyboardInterrupt"
    assert "Go on with: tunewright.resume(" in "".join(interrupted[-1].traceback)
    assert [data["text/plain"] for data in displayed(resumed)] == [
        "search: 3/3 done, best value=-3, 0 failed",
        repr(tunewright.Run("nb")),
    ]
    assert displayed(afterwards) == [{"text/plain": "'free'"}], afterwards
    printed = "".join(output.get("text", "") for output in (*interrupted, *resumed, *afterwards))
    # Importing Tune recommends ipywidgets, and on a busy machine the search says that it waits.
    aside = re.compile("ipywidgets|^Waiting for a worker to start")
    lines = [line for line in printed.splitlines() if not aside.search(line)]
    assert lines == ["Recording to nb", *[f"Watch it with: tunewright view {project.folder / 'nb'}"] * 2]
    assert [job["status"] for job in jobs_named(search, "search")] == ["STOPPED", "SUCCEEDED"]


def jobs_named(search, name):
    jobs = sorted(json.loads(search.get(f"{search.dashboard}/api/jobs/")), key=lambda job: job["start_time"])
    return [job for job in jobs if job["metadata"].get("job_name") == name]


def join(search, project, name, source, count, *options):
    project.write("f.py", source)
    settings = {"space": {"x": {"int": [1, count]}}, "search": {"strategy": "grid"}, "resources": {"gpus": 0}}
    project.write("s.yaml", json.dumps({"name": name, "trainable": "f.py:f", **settings}))
    variables = os.environ | search.token | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return project.spawn(
        "run", "s.yaml", "--address", search.raylet["--gcs-address"], *options, env=variables
    )


def test_a_search_without_a_winner_is_a_failed_job(search, project):
    driver = join(search, project, "hopeless", "def f(config): return 1 / 0", 2)
    assert "no trial succeeded" in driver.communicate()[1]
    (job,) = jobs_named(search, "hopeless")
    assert (job["status"], bool(job["job_id"])) == ("FAILED", True)
    assert job["message"].startswith("No trial succeeded") and "2/2 done" in job["message"]


def test_the_job_names_the_winner_of_the_repeats(search, project):
    source = """
        import pathlib

        def f(config):
            is_new = not (mark := pathlib.Path(str(config["x"]))).exists()
            mark.touch()
            return config["x"] if is_new else -config["x"]
    """
    driver = join(search, project, "lucky", source, 2, "--set", "search.repeats=2")
    assert "Best: trial 1" in driver.communicate()[0]
    (job,) = jobs_named(search, "lucky")
    assert (
        job["status"] == "SUCCEEDED"
        and "best value=-2" in job["message"]
        and "trial 1: x=2" in job["message"]
    )


def test_every_failure_of_a_flood_is_logged_and_a_killed_search_is_a_failed_job(search, project):
    source = (
        "import time\ndef f(config): return time.sleep(600) if config['x'] == 401 else 1 / (config['x'] % 10)"
    )
    with join(search, project, "flood", source, 401) as driver:
        try:
            eventually(lambda: any("400/401 done" in job["message"] for job in jobs_named(search, "flood")))
        finally:
            driver.kill()
    (job,) = eventually(lambda: [job for job in jobs_named(search, "flood") if job["status"] == "FAILED"])
    assert "was killed" in job["message"]
    logs = Path(search.raylet["--session_dir"], "logs")
    expected = [
        f"trial {x - 1} failed (x={x}): ZeroDivisionError: division by zero" for x in range(10, 401, 10)
    ]
    for pattern in (f"job-driver-{job['submission_id']}.log", "worker-*.err"):
        lines = [line for log in logs.glob(pattern) for line in log.read_text().splitlines()]
        assert [line for line in lines if line in expected] == expected


def test_status_says_how_to_go_on_once_it_is_interrupted(search, project):
    assert search.interrupt() == 130
    assert (search.folder / "stdout").read_text().startswith("Best")
    found = project.json("status", search.folder / "out")
    assert (found["state"], found["reason"]) == ("stopped", "interrupted")
    assert found["resume"] == f"tunewright resume {search.folder / 'out'}"
    assert not (found["workers"] or found["dashboard"] or found["seconds_left"])
    assert len(list((search.folder / "out" / "tensorboard").iterdir())) == 3


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_from_its_start_to_its_end_the_cluster_reaches_for_nothing_beyond_loopback(search):
    search.interrupt()
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", search.dashboard)
    calls = (search.folder / "calls").read_text()
    addresses = {
        ipaddress.ip_address((v4 or v6).removeprefix("::ffff:")) for v4, v6 in ADDRESS.findall(calls)
    }
    assert addresses
    assert {address for address in addresses if not address.is_loopback} == set()
    assert "htons(53)" not in calls
