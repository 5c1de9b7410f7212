"""A kernel campaign that release 0cd0dcc stored, with a budget of one trial for each shape."""

import json
from pathlib import Path

import numpy as np
import pytest

from tunewright import Run
from tunewright_kernels import Library
from tunewright_kernels.backends.discovery import list_devices

WINNERS = [({"n": 128}, {"GROUP": 2}, 0.01585), ({"n": 99}, {"GROUP": 9}, 0.014532)]


def results(trials):
    return [(each["problem"]["sizes"], each["params"], each["metrics"]["time_ms"]) for each in trials]


@pytest.mark.slow
def test_it_opens_and_exports_without_its_device(project, campaign):
    campaign()
    status = project.json("status", "campaign")
    assert (status["state"], status["shapes"]) == ("finished", {"tuned": 2, "total": 2})
    assert results(status["winners"]) == results(project.json("trials", "campaign")) == WINNERS
    project.cli("export", "campaign", "--format", "profiles", "--to", "p.json")
    (entry,) = json.loads(Path("p.json").read_text())["entries"]
    assert entry["device_kind"] == "opencl:Example CPU"
    for sizes, params, _ in WINNERS:
        assert project.json("select", "p.json", "twice", f"n={sizes['n']}")["params"] == params
    project.cli("export", "campaign", "--format", "c", "--to", "c")
    assert "Example CPU" in Path("c/tunewright_profiles.h").read_text()


@pytest.mark.slow
def test_it_resumes_and_repeats_no_trial(project, campaign):
    device = next(info for info in list_devices() if info.backend == "opencl")
    campaign(device.kind.removeprefix("opencl:"))
    before = Run("campaign").trials
    project.cli("resume", "campaign")
    assert Run("campaign").trials == before

    project.cli("resume", "campaign", "--set", "search.budget=2")
    trials = project.json("trials", "campaign")
    assert [(each["params"]["GROUP"], each["status"]) for each in trials] == [(g, "ok") for g in (2, 9, 4, 3)]
    x = np.arange(99, dtype=np.float32)
    library = Library.load("campaign/profiles.json", device=device.id)
    np.testing.assert_array_equal(library.run("twice", {"n": 99}, x=x)["y"], 2 * x)
