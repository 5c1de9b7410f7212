import fcntl
import shutil
import threading
from pathlib import Path

import tunewright
from tunewright.executors.ray.dashboard import TaskNames
from tunewright.ledger import Ledger, is_running

FIRST_RELEASE = Path(__file__).parents[1] / "formats" / "v1"


def test_a_run_of_the_first_release_is_told_of_before_and_after_a_resume(project):
    shutil.copytree(FIRST_RELEASE, project.folder, dirs_exist_ok=True)
    found = project.json("status", "run")
    assert (found["state"], found["done"], found["total"]) == ("finished", 12, 12)
    assert found["counts"] == {"ok": 9, "failed": 3}
    assert found["best"]["number"] == project.json("best", "run")["number"]
    assert [path.name for path in Path("run").iterdir()] == ["ledger.sqlite"]
    project.cli("resume", "run", "--set", "search.budget=14")
    assert project.cli("status", "run").stdout.startswith("bowl: finished\n  trials     14 of 14: ")


def test_a_search_that_ends_early_is_finished_and_knows_its_default(project):
    search = {
        "trainable": lambda config: config["x"],
        "space": {"x": {"int": [1, 30]}},
        "search": {"start": {"x": 7}, "target": 7},
    }
    assert tunewright.search(search, "out", executor="local").facts["default"] == {"x": 7}
    found = tunewright.status("out")
    assert (found["state"], found["done"], found["total"], found["resume"]) == ("finished", 1, 30, None)


def test_a_search_that_could_not_run_says_why(project):
    project.write("broken.py", "def score(config):\n    raise ValueError('no data')")
    project.write("s.yaml", "trainable: broken.py:score\nspace: {x: {uniform: [0, 1]}}")
    project.run("s.yaml", out="my run", status=1)
    assert "no data" in project.json("status", "my run")["reason"]
    shown = project.cli("status", "my run").stdout
    assert shown.startswith("s: stopped (") and "none yet" in shown
    assert "tunewright resume 'my run'" in shown
    assert "holds no run" in project.cli("status", ".", status=2).stderr


def test_a_campaign_has_its_shapes_and_their_winners(project):
    project.write("one.cl", "__kernel void one(__global float *x) { x[get_global_id(0)] = GROUP; }")
    search = {
        "trainable": "kernel",
        "settings": {
            "source": "one.cl",
            "entry": "one",
            "sizes": {"n": 8},
            "global_size": ["n"],
            "local_size": ["GROUP"],
            "arguments": {"x": {"dtype": "float32", "shape": ["n"], "output": True}},
            "reference": "none",
        },
        "space": {"GROUP": [1]},
        "shapes": [{"n": 8}, {"n": 16}],
    }
    tunewright.profile(search, "out", executor="local")
    found = project.json("status", "out")
    assert (found["state"], found["shapes"], found["best"]) == ("finished", {"tuned": 2, "total": 2}, None)
    assert [trial["problem"]["sizes"] for trial in found["winners"]] == search["shapes"]
    assert "shapes     2 of 2 tuned" in project.cli("status", "out").stdout
    assert not Path("out/tensorboard").exists()


def test_a_driver_waits_for_a_probe_of_its_lock(tmp_path):
    assert not is_running(tmp_path / "absent")
    with Ledger.create(tmp_path, {}):
        assert is_running(tmp_path)
    with (tmp_path / "driver.lock").open() as probe:
        fcntl.flock(probe, fcntl.LOCK_SH)
        assert not is_running(tmp_path)
        threading.Timer(0.2, probe.close).start()
        with Ledger.open(tmp_path, write=True):
            assert is_running(tmp_path)


def test_a_flood_of_trials_shares_a_task_name(monkeypatch):
    now = 0.0
    monkeypatch.setattr("tunewright.executors.ray.dashboard.monotonic", lambda: now)
    names = TaskNames("net", "cpu")
    given = [names.of(f"trial {number}") for number in range(1000) for _epoch in range(2)]
    assert given[198:201] == ["net [cpu] trial 99", "net [cpu] trial 99", None]
    assert len(set(given)) == 101
    now = 1.0
    name = names.of("trial 1000: text=a\nb\ud800" + "c" * 999)
    assert name.startswith("net [cpu] trial 1000: text=a b c") and len(name) == 200
