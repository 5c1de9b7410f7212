"""The guides for kernels, followed by a reader who has no TensorFlow."""

import json
import re
import shutil

import numpy as np
import pytest
import yaml

from tunewright import Run
from tunewright_kernels import Library

pytestmark = pytest.mark.slow


@pytest.fixture
def terminal(terminal):
    for package in ("tensorflow", "keras"):
        (terminal.home / f"{package}.py").write_text(f"raise ModuleNotFoundError('no {package} here')")
    terminal.run(f"export PYTHONPATH={terminal.home}:$PYTHONPATH")
    return terminal


def test_tune_your_kernel(terminal):
    folder, _ = terminal.follow("docs/guides/kernel.md")
    run = Run(folder / "runs/transpose")
    assert [trial.status for trial in run.trials] == ["ok"] * 6
    assert run.best.finalist
    assert yaml.safe_load((folder / "best.yaml").read_text())["params"] == run.best.params
    assert "GROUP_X" in (folder / "report.html").read_text(encoding="utf-8")
    statuses = {trial.params["ROWS"]: trial.status for trial in Run(folder / "runs/wrong").trials}
    assert statuses == {4: "ok", 16: "wrong_result"}


def test_tuning_a_kernel_from_python(terminal):
    folder, _ = terminal.follow("docs/tune-source.md")
    assert [trial.status for trial in Run(folder / "runs/scale").trials] == ["ok"] * 2
    # It has no sizes.
    scaled = Library.load(folder / "profiles.json").run("scale", {}, x=np.ones(1000, np.float32))["x"]
    assert (scaled == 2).all()


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler is installed")
def test_profile_a_device_and_ship_it(terminal):
    folder, output = terminal.follow("docs/guides/profile.md")
    trials = Run(folder / "runs/gemm").trials
    assert {trial.status for trial in trials} == {"ok"}
    choice = json.loads(terminal.run("tunewright select profiles.json gemm_nn m=700 n=20 k=900 --json"))
    assert choice["params"] in json.loads((folder / "profiles.json").read_text())["entries"][0]["profiles"]
    index, source = re.search(r"profile (\d+) starts with (\S+)", output).groups()
    assert int(index) == choice["index"]
    assert "gemm" in (folder / "kernels" / source).read_text()

    terminal.run("tunewright resume runs/gemm")
    assert Run(folder / "runs/gemm").trials == trials
