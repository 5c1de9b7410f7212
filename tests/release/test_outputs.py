"""The `--json` keys and the exit statuses of release 0cd0dcc. These tests also pass on that release."""

import json
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# For each command line, the path and the type of every key that the release printed.
KEYS = json.loads((HERE / "json-keys-0cd0dcc.json").read_text())
TYPES = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}


def keys(value, path=""):
    """A key whose value is null has no type."""
    if isinstance(value, list):
        for each in value:
            yield from keys(each, f"{path}[]")
    elif isinstance(value, dict):
        for name, each in value.items():
            yield f"{path}.{name}"
            if each is not None:
                yield f"{path}.{name}: {TYPES[type(each)]}"
            yield from keys(each, f"{path}.{name}")


@pytest.fixture(autouse=True)
def files(project, campaign):
    campaign()
    shutil.copytree(HERE.parent / "formats" / "v1", project.folder, dirs_exist_ok=True)
    project.write("table.csv", "x,value\n1,\n2,8\n3,2\n4,4\n")
    project.write("s.yaml", "trainable: f.py:score\nspace: {x: [1]}")
    project.write(
        "f.py",
        """
        import os, signal, time

        def score(config):
            if config["x"] == "interrupt":
                os.kill(os.getppid(), signal.SIGINT)
                time.sleep(60)
            return 1 / config["x"]
        """,
    )


@pytest.mark.parametrize("line", KEYS)
def test_json_has_every_key_that_it_had(project, line):
    assert sorted(set(KEYS[line]) - set(keys(project.json(*line.split())))) == []


def test_every_command_with_json_is_recorded():
    commands = json.loads((HERE / "surface-0cd0dcc.json").read_text())["commands"]
    with_json = {name.split()[1] for name, flags in commands.items() if "--json 0 optional" in flags}
    assert {line.split()[0] for line in KEYS} == with_json


def test_success_is_0(project):
    project.cli("run", "s.yaml", "--out", "out", "--executor", "local", status=0)
    project.cli("resume", "out", status=0)


def test_no_successful_trial_is_1(project):
    project.cli("run", "s.yaml", "--out", "out", "--executor", "local", "--set", "space.x=[0]", status=1)
    for line in ("resume out", "best out", "export out --format yaml --to best.yaml"):
        project.cli(*line.split(), status=1)
    for line in ("trials out", "status out"):
        project.cli(*line.split(), status=0)


@pytest.mark.parametrize(
    "line",
    [
        "rnu s.yaml",
        "run s.yaml --no-such-flag",
        "run absent.yaml",
        "check s.yaml --set search.budget=0",
        "profile s.yaml --executor local",
        "resume absent",
        "status absent",
        "export run --format absent --to x",
        "select s.yaml gemm_nn m=1",
        "list absent",
    ],
)
def test_bad_input_is_2(project, line):
    project.cli(*line.split(), status=2)


@pytest.mark.slow
def test_an_interruption_is_130(project):
    options = ["--out", "out", "--executor", "local", "--set", "space.x=[interrupt]"]
    with project.spawn("run", "s.yaml", *options) as driver:
        messages = driver.communicate(timeout=60)[1]
    assert driver.returncode == 130, messages
