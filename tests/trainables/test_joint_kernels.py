"""The parts of a joint search that need no TensorFlow: networks on kernels, and tuning within a trial."""

import fcntl
import tempfile

import numpy as np
import pytest

import tunewright
from tunewright.core.trial import Status, TrialFailure
from tunewright_kernels import KernelError, Network
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.library.network import Layer, Weights, read_network
from tunewright_trainables.kernels.devices import exclusive_use
from tunewright_trainables.models.joint.space import TEMPLATE, layer_sizes

pytestmark = pytest.mark.slow
SIZES = {"m": 8, "n": 16, "k": 16}


@pytest.fixture(scope="module")
def device():
    return open_device()


def random_weights(rng, widths):
    def draw(*shape):
        return rng.normal(size=shape).astype(np.float32)

    layers = [
        Layer(draw(sizes["k"], sizes["n"]), draw(sizes["n"]), relu=number < len(widths) - 2)
        for number, sizes in enumerate(layer_sizes(1, widths))
    ]
    return Weights(draw(widths[0]), layers, [f"class {number}" for number in range(widths[-1])])


@pytest.mark.parametrize("seed", range(5))
def test_a_saved_network_computes_what_numpy_does(device, tmp_path, seed):
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 40, size=2 + seed % 3).tolist()
    weights, features = random_weights(rng, widths), rng.normal(size=(seed * 7, widths[0]))
    weights.add_to(tmp_path / "net", TEMPLATE.space(device.info, "float32", SIZES).starts[0])
    expected = features - weights.mean
    for layer in weights.layers:
        expected = np.maximum(expected @ layer.weights + layer.bias, 0 if layer.relu else -np.inf)
    network = Network.load(tmp_path / "net", device)
    np.testing.assert_allclose(network.logits(features), expected, atol=1e-3)
    assert network.predict(features) == [f"class {index}" for index in expected.argmax(axis=1)]
    with pytest.raises(ValueError, match=rf"shape \(rows, {widths[0]}\)"):
        network.logits(np.zeros(widths[0]))


def test_a_tiling_for_other_hardware_gives_way_to_the_default(device, tmp_path):
    foreign = {"family": "local" if device.info.type == "cpu" else "vector"}
    random_weights(np.random.default_rng(0), [16, 16]).add_to(tmp_path / "net", foreign)
    with pytest.warns(UserWarning, match="untuned defaults"):
        assert Network.load(tmp_path / "net", device).logits(np.zeros((8, 16))).shape == (8, 16)


def test_a_damaged_file_is_named(tmp_path):
    path = tmp_path / "net.npz"
    random_weights(np.random.default_rng(0), [3, 2]).add_to(path, {})
    arrays = dict(np.load(path))
    for name, array in (("bias_0", np.zeros(5)), ("header", "{}"), ("mean", np.array([None] * 3))):
        np.savez(path, **arrays | {f"network/{name}": array})
        with pytest.raises(KernelError, match=r"net\.npz cannot be read as a network"):
            read_network(path)


def test_a_trial_tunes_a_kernel_once_and_times_it_again():
    tuned = tunewright.tune_kernel("gemm", **SIZES, bias=True, budget=2)
    assert tunewright.tune_kernel("gemm", **SIZES, bias=True, budget=2) == tuned
    again = tunewright.time_kernel("gemm", tuned["params"], **SIZES)
    assert again["params"] == tuned["params"]
    assert again["gflops"] == pytest.approx(2 * 8 * 16 * 16 / again["time_ms"] / 1e6)


def test_bad_requests_name_their_cause():
    with pytest.raises(tunewright.InputError, match="gemm"):
        tunewright.tune_kernel("gem", **SIZES)
    with pytest.raises(tunewright.InputError, match="budget"):
        tunewright.tune_kernel("gemm", **SIZES, budget=0)
    with pytest.raises(tunewright.InputError, match=r"settings\.k"):
        tunewright.time_kernel("gemm", m=1, n=1)
    with pytest.raises(TrialFailure, match="needs tile_rows") as failure:
        tunewright.time_kernel("gemm", {"family": "vector"}, **SIZES)
    assert failure.value.status is Status.INVALID


def test_a_device_is_locked_while_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with exclusive_use({"id": "opencl:0:0", "type": "cpu"}):
        (lock,) = tmp_path.iterdir()
        with lock.open() as rival, pytest.raises(BlockingIOError):
            fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with lock.open() as rival:
        fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
