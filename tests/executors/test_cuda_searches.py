"""Whole searches on the CUDA devices at hand, real or simulated."""

import numpy as np
import pytest

import tunewright
from tunewright.executors.ray.cluster import environment
from tunewright_kernels import Library
from tunewright_kernels.backends.discovery import list_devices
from tunewright_kernels.profiles import ProfileSet

pytestmark = pytest.mark.cuda
SOURCE = """
extern "C" __global__ void twice(float* y, const float* x, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (FAULT == 2) y[i + (1ll << 40)] = 0;
    if (i < n) y[i] = (FAULT == 1 && i == 7 ? 3 : 2) * x[i];
}
"""
SEARCH = """
trainable: kernel
settings:
  source: twice.cu
  entry: twice
  sizes: {n: 100}
  global_size: [n]
  local_size: [GROUP]
  arguments:
    y: {dtype: float32, shape: [n], output: true}
    x: {dtype: float32, shape: [n]}
    n: {dtype: int32, value: n}
  reference: check.py:expected
space: {GROUP: [32], FAULT: [0]}
search: {strategy: grid}
"""
# It runs in the process that times the kernel.
REFERENCE = """
from tunewright_kernels.backends.discovery import list_devices
def expected(y, x, n):
    with open("cards", "a") as file:
        print(*{info.card for info in list_devices() if info.backend == "cuda"}, file=file)
    return {"y": 2 * x}
"""


@pytest.fixture(scope="module")
def gpus():
    found = [info for info in list_devices() if info.backend == "cuda"]
    if not found:
        pytest.skip("there is no CUDA device; scripts/simulated-gpu gives some")
    return found


@pytest.fixture(scope="module")
def cluster(gpus):
    """Ray finds the GPUs itself, and gets a core for each."""
    variables = {
        "RAY_OVERRIDE_RESOURCES": f'{{"CPU": {len(gpus)}}}',
        "WITHOUT_RAYS": "autoscaler log_monitor dashboard",
    }
    with environment(variables), tunewright.cluster("local"):
        yield


@pytest.fixture
def file(project, gpus):
    project.write("twice.cu", SOURCE)
    project.write("check.py", REFERENCE)
    return project.write("s.yaml", SEARCH)


def test_a_wrong_result_and_an_illegal_access_each_cost_one_trial(project, file):
    overrides = {
        "space.FAULT": [1, 2, 0],
        "resources.workers": 1,
        "require": "spill_bytes == 0 and registers < 256",
    }
    run = tunewright.search(file, "out", overrides=overrides, executor="local")
    assert [trial.status for trial in run.trials] == ["wrong_result", "crashed", "ok"]
    assert "y[7]" in run.trials[0].error
    assert (run.best.number, run.best.finalist) == (2, True)
    assert "power_w" not in run.best.metrics


@pytest.mark.parametrize("executor", ["local", pytest.param("ray", marks=pytest.mark.ray)])
def test_an_id_means_that_very_card(project, file, gpus, executor, request):
    if executor == "ray":
        request.getfixturevalue("cluster")
    overrides = {"settings.device": gpus[-1].id, "resources.workers": 1}
    if gpus[-1].measures_power:
        overrides["objective"] = {"minimize": "energy_j"}
    run = tunewright.search(file, "out", overrides=overrides, executor=executor)
    assert (project.folder / "cards").read_text().split() == [gpus[-1].card]
    assert [(device["id"], device["card"]) for device in run.facts["devices"]] == [
        (gpus[-1].id, gpus[-1].card)
    ]
    assert run.best.metrics[run.objective.metric] > 0
    with pytest.raises(tunewright.TunewrightError, match=r"matches 'cuda:99'; this machine has .*cuda:0"):
        tunewright.search(file, "absent", overrides={"settings.device": "cuda:99"}, executor=executor)


@pytest.mark.ray
def test_profile_tunes_gemm_on_every_gpu_and_the_library_serves_unseen_shapes(project, gpus, cluster):
    # With the constraint no one profile serves every shape, whatever the timings, so a forest is needed.
    project.write(
        "gemm.yaml",
        """
        trainable: gemm
        settings: {vendor: false}
        shapes: [{m: 48, n: 48, k: 32}, {m: 96, n: 4, k: 32}, {m: 8, n: 8, k: 256}]
        constraints: ['(family == "pipelined") == (k > 128)']
        search: {budget: 3}
        """,
    )
    project.cli("profile", "gemm.yaml", "--out", "out")
    run = tunewright.Run("out")
    assert all(trial.status in ("ok", "invalid") for trial in run.trials)
    assert len(run.winners) == 3 * len({info.kind for info in gpus})
    assert len({trial.worker.split("/")[1] for trial in run.trials}) >= min(len(gpus), 2)
    assert all(entry.forest for entry in ProfileSet.load("out/profiles.json").entries)

    library, rng = Library.load("out/profiles.json", device="cuda:0"), np.random.default_rng(0)
    for m, n, k in ((37, 53, 29), (70, 3, 41), (5, 9, 200)):
        a, b = rng.random((m, k), np.float32), rng.random((k, n), np.float32)
        np.testing.assert_allclose(library.gemm(a, b), a @ b, rtol=1e-4)
        assert library.choice("gemm_nn", m=m, n=n, k=k).origin == "profile"
