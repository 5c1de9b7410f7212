"""Searches on a mock of ROCm's OpenCL, which notes the cards that really run kernels."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tunewright import Run
from tunewright.ledger import FORMAT_VERSION
from tunewright_kernels.backends.discovery import list_devices

pytestmark = pytest.mark.slow
SEARCH = """
trainable: kernel
settings:
  source: ones.cl
  entry: ones
  global_size: [64]
  local_size: [GROUP]
  arguments: {x: {dtype: float32, shape: [64], output: true}}
  reference: none
  cache: warm
space: {GROUP: [1, 2]}
search: {strategy: grid}
"""


@pytest.fixture
def amd(project):
    """Runs Python on a machine with these cards. Gives its output, and the card of each timing process."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("two workers need two cores")
    if any(info.type == "gpu" for info in list_devices()):
        pytest.skip("this machine's own GPUs would be used")
    project.write("ones.cl", "__kernel void ones(__global float* x) { x[get_global_id(0)] = 1; }")
    project.write("s.yaml", SEARCH)
    log = project.folder / "cards"

    def run(*arguments, cards=("MI300X", "MI300X"), variables=None, status=0, **mock):
        log.write_text("")
        environment = {name: value for name, value in os.environ.items() if "VISIBLE_DEVICES" not in name} | {
            "PYTHONPATH": os.pathsep.join(
                [str(Path(__file__).with_name("rocm")), os.environ.get("PYTHONPATH", "")]
            ),
            "ROCM_MOCK": json.dumps({"cards": cards, "log": str(log), **mock}),
            **(variables or {}),
        }
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr, sorted(log.read_text().split())

    return run


def local(*overrides):
    sets = [part for override in overrides for part in ("--set", override)]
    return "-m", "tunewright", "run", "s.yaml", "--out", "out", "--executor", "local", *sets


def test_each_worker_has_its_own_of_the_cards_that_the_user_left(amd):
    variables = {"ROCR_VISIBLE_DEVICES": "1,2,3", "HIP_VISIBLE_DEVICES": "0,2"}
    assert amd(*local(), cards=["MI300X"] * 4, variables=variables)[1] == ["1", "3"]


def test_so_it_has_where_the_driver_neither_hides_nor_names_them(amd):
    assert amd(*local(), deaf=True, named=False)[1] == ["0", "1"]


def test_an_id_means_the_same_device_where_hiding_gpus_renumbers_it(amd):
    assert set(amd(*local("settings.device=opencl:1:0", "resources.gpus=0", "search.budget=1"))[1]) == {"cpu"}


def test_a_run_that_knew_the_card_by_its_instruction_set_resumes(amd):
    assert amd(*local("settings.device=opencl:0:1", "search.budget=1"))[1] == ["1"]
    with closing(sqlite3.connect("out/ledger.sqlite")) as ledger:
        dump = "\n".join(ledger.iterdump()).replace("opencl:MI300X (gfx942)", "opencl:gfx942")
    Path("out/ledger.sqlite").unlink()
    with closing(sqlite3.connect("out/ledger.sqlite")) as ledger:
        ledger.executescript(f"{dump}\nPRAGMA user_version = {FORMAT_VERSION};")
    assert amd("-m", "tunewright", "resume", "out", "--set", "search.budget=2")[1] == ["1"]
    assert [trial.device_kind for trial in Run("out").trials] == ["opencl:gfx942"] * 2


@pytest.mark.ray
def test_rays_workers_have_a_card_each_though_ray_hides_none_from_opencl(amd, project):
    project.write(
        "both.py",
        """
        import os, pathlib, time
        def wait(x, GROUP):
            pathlib.Path(f"started-{os.getpid()}").touch()
            while GROUP > 1 and len(list(pathlib.Path().glob("started-*"))) < 2:
                time.sleep(0.05)
            return {"x": [1.0] * 64}
        """,
    )
    # The start is rehearsed on one worker, so it cannot wait for the other.
    search = SEARCH.replace("none", "both.py:wait").replace("grid}", "grid, start: {GROUP: 1}}")
    project.write("s.yaml", search.replace("[1, 2]", "[1, 2, 4, 8, 16, 32]"))
    variables = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 2}', "GPU_DEVICE_ORDINAL": "1,2"}
    variables["WITHOUT_RAYS"] = "autoscaler log_monitor dashboard"
    output, cards = amd(
        "-m", "tunewright", "run", "s.yaml", "--out", "out", cards=["MI300X"] * 3, variables=variables
    )
    assert cards == ["1", "2"], output
