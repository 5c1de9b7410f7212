"""Runs that time kernels on the same hardware learn of each other."""

import os
import random
import subprocess
import sys
import tempfile

import pytest

from tunewright.executors.worker.claims import Claim


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_the_rivals_are_the_other_runs_that_hold_that_hardware_now(tmp_path):
    generator, held = random.Random(0), []
    for _ in range(200):
        if held and generator.random() < 0.45:
            held.pop(generator.randrange(len(held)))[0].close()
            continue
        hardware, run = generator.choice(["cpu", "GPU-1", "a/b*"]), generator.choice(["a", "b", "runs/é"])
        claim = Claim(hardware, run)
        assert claim.rivals == sorted({name for _, device, name in held if device == hardware} - {run})
        held.append((claim, hardware, run))
    for claim, *_ in held:
        claim.close()
    assert list(tmp_path.iterdir()) == []


def test_a_killed_run_is_no_rival_and_its_file_goes(tmp_path):
    program = f"from {Claim.__module__} import Claim; c = Claim('cpu', 'first'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        during = Claim("cpu", "second")
        first.kill()
    after = Claim("cpu", "second")
    during.close()
    after.close()
    assert (during.rivals, after.rivals, list(tmp_path.iterdir())) == (["first"], [], [])


def test_a_stray_pipe_is_not_waited_for_and_a_name_stays_text(tmp_path):
    first = Claim("cpu", "a\x1b[2J\nb")
    (path,) = tmp_path.iterdir()
    os.mkfifo(f"{path}0")
    second = Claim("cpu", "second")
    first.close()
    second.close()
    assert second.rivals == ["a [2J b"]


def test_a_folder_that_cannot_be_written_costs_only_the_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    claim = Claim("cpu", "run")
    claim.close()
    assert claim.rivals == []


@pytest.mark.slow
def test_a_kernel_search_names_the_run_that_already_times_its_device(project):
    project.write("s.yaml", "{trainable: fill, settings: {n: 64}, search: {budget: 1}}")
    claim = Claim("cpu", "runs/other")
    said = project.cli("run", "s.yaml", "--executor", "local", "--set", "resources.gpus=0").stderr
    claim.close()
    assert "is also being timed by runs/other" in said
