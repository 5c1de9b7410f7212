"""The model guide's three scripts, on two nodes that share no folder, each through a killed worker."""

import re
import runpy
import shlex
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from tunewright import Run

ROOT = Path(__file__).parents[2]
GUIDES = runpy.run_path(ROOT / "tests/guides/conftest.py")
lab = runpy.run_path(ROOT / "tests/jobs/conftest.py")["lab"]

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(not all(map(find_spec, ("keras", "torch", "xgboost"))), reason="lacks a framework"),
]


@pytest.fixture(scope="module", autouse=True)
def lean_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WITHOUT_RAYS", "autoscaler dashboard")
        yield


def guide():
    """The files and the commands that the guide's own test passes over."""
    files, commands = {}, []
    for excused, _, text in GUIDES["BLOCK"].findall((ROOT / "docs/guides/model.md").read_text()):
        if excused and (name := GUIDES["FILE_NAME"].match(text)):
            files[name[1]] = text
        elif excused:
            commands += map(shlex.split, text.splitlines())
    return files, commands


def workers_of(machine):
    """The actors that have started a process for trials."""
    workers = []
    for process in psutil.Process(machine.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "".join(process.cmdline()).startswith("ray::") and process.children():
                workers.append(process)
    return workers


def search_through_a_killed_worker(lab, project, command):
    driver = lab["driver"]
    out = driver.disk / command[command.index("--out") + 1]
    search = driver.spawn(*command, "--address", lab.address)
    project.wait_for(lambda: any(out.glob("trials/*/checkpoint.*")) or search.poll() is not None, 400)
    for worker in workers_of(lab["head"]):
        worker.kill()
    output = search.communicate(timeout=400)[0]
    assert search.returncode == 0, output
    assert output.count("runs once more") == 1, output
    print(output)
    return Run(out)


def test_three_scripts_are_tuned_and_their_winners_loaded(lab, project):
    files, commands = guide()
    driver = lab.add("driver")
    lab.output(driver.start_ray("--num-cpus=0", "--num-gpus=0"))
    for name, text in files.items():
        assert text.count("# Tunewright") <= 3
        driver.write(name, text)

    for command, epochs in zip(commands, (12, 12, 60), strict=True):
        run = search_through_a_killed_worker(lab, project, command)
        assert len(run.trials) == 8
        assert {trial.status for trial in run.trials} == {"ok", "pruned"}
        for trial in run.trials:
            assert trial.worker.startswith(lab["head"].ip)
            assert [each["epoch"] for each in trial.epochs] == [*range(1, len(trial.epochs) + 1)]
            assert (len(trial.epochs) == epochs) == trial.ok
        assert sum("Going on from" in (trial.dir / "log").read_text() for trial in run.trials) == 1
    assert not (lab["head"].disk / "runs").exists()

    output = driver.run("python", "winners.py")
    for name in ("Keras", "PyTorch", "XGBoost"):
        assert float(re.search(rf"{name} ([01]\.\d+)", output)[1]) > 0.9, output
