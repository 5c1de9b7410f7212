import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tunewright_kernels.backends.device import Dispatch
from tunewright_kernels.backends.discovery import open_device

SCRIPT = Path(__file__).parents[2] / "scripts" / "simulated-gpu"


@pytest.fixture(scope="session")
def script():
    pytest.importorskip("cuda.pathfinder")
    return SCRIPT


@pytest.fixture
def run_simulated(script, monkeypatch):
    """Runs Python in a new process with two simulated GPUs, and gives what it printed."""

    def run(code):
        monkeypatch.setenv("SIMULATED_GPUS", "2")
        command = [script, sys.executable, "-c", textwrap.dedent(code)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return run


@pytest.fixture(scope="session")
def _simulated_device():
    pytest.importorskip("simulated_gpu", reason="needs scripts/simulated-gpu")
    return open_device("cuda:0")


@pytest.fixture
def gpu(_simulated_device):
    """The simulated device. A test may leave it with a fault."""
    import simulated_gpu

    yield _simulated_device
    simulated_gpu.reset_faults()


@pytest.fixture
def launch(gpu):
    """Runs a kernel on arrays, which it updates, and on NumPy scalars."""

    def run(source, entry, *arguments, threads=32, blocks=1):
        arrays = {str(at): each for at, each in enumerate(arguments) if isinstance(each, np.ndarray)}
        buffers = {name: gpu.allocate(array.nbytes) for name, array in arrays.items()}
        for name, array in arrays.items():
            gpu.write(buffers[name], array)
        named = tuple(str(at) if str(at) in arrays else each for at, each in enumerate(arguments))
        group, total = np.atleast_1d(threads).tolist(), np.atleast_1d(np.multiply(threads, blocks)).tolist()
        gpu.launch([Dispatch(gpu.build(source, entry), tuple(total), tuple(group), named)], buffers)
        gpu.finish()
        for name, array in arrays.items():
            gpu.read(buffers[name], array)

    return run
