import functools
from random import Random

import ml_dtypes  # noqa: F401  (the tests name bfloat16 to NumPy)
import pytest

from tunewright.core.sampling import Sampler
from tunewright.core.space import Space
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.backends.discovery import list_devices, open_device
from tunewright_kernels.errors import NoDeviceError
from tunewright_kernels.templates import get_template

BACKENDS = sorted({info.backend for info in list_devices()}) or ["opencl"]
# Test files whose kernels are in OpenCL's own language.
WRITTEN_IN_OPENCL = {"test_measure.py", "test_opencl.py"}
# Shared, so that each kernel compiles once.
_open = functools.cache(open_device)


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        only_opencl = metafunc.definition.path.name in WRITTEN_IN_OPENCL
        backends = [
            pytest.param(backend, marks=[pytest.mark.cuda] * (backend == "cuda"))
            for backend in (["opencl"] if only_opencl else BACKENDS)
        ]
        metafunc.parametrize("device", backends, indirect=True, scope="session")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cuda_device" in item.fixturenames:
            item.add_marker(pytest.mark.cuda)


@pytest.fixture(scope="session")
def device(request):
    """The best device of each backend that this machine has."""
    return _open(backend=request.param) if request.param in BACKENDS else _open_or_skip(request.param)


@pytest.fixture(scope="session")
def cuda_device():
    return _open_or_skip("cuda")


def _open_or_skip(backend):
    try:
        return _open(backend=backend)
    except NoDeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def h100():
    """What the CUDA backend would report, for tests that need no real GPU."""
    return DeviceInfo(
        id="cuda:0",
        kind="cuda:NVIDIA H100",
        backend="cuda",
        name="NVIDIA H100",
        vendor="NVIDIA",
        driver="CUDA 13.0",
        type="gpu",
        compute_units=132,
        max_group_size=1024,
        local_memory_bytes=227 * 1024,
        global_memory_bytes=80 * 2**30,
        max_buffer_bytes=80 * 2**30,
        vector_bytes=4,
        shares_host_memory=False,
        dtypes=("float16", "bfloat16", "float32", "int32", "int64", "float64"),
        tensor_cores=True,
        compute_capability=90,
    )


@pytest.fixture(scope="session")
def sample_families():
    """Draws `count` valid configurations of each family in a space; the key is None if it has none."""

    def sample(tuning_space, seed, count=1):
        drawn, parameters = {}, tuning_space.parameters
        for family in parameters.get("family", [None]):
            only = {} if family is None else {"family": [family]}
            space = Space(parameters | only, tuning_space.constraints)
            sampler, rng = Sampler(space), Random(f"{seed} {family}")
            points = [sampler.draw(rng) for _ in range(count)]
            drawn[family] = [space.decode(point) for point in points if point is not None]
        return drawn

    return sample


@pytest.fixture(scope="session")
def gemm():
    return get_template("gemm_nn")


@pytest.fixture
def small_tile():
    """A configuration that every device can run."""
    return {
        "family": "vector",
        "tile_rows": 2,
        "tile_vectors": 1,
        "vector_width": 4,
        "split_k": 1,
        "vector_axis": "n",
        "block_rows": 12,
        "block_cols": 16,
        "block_depth": 32,
        "pack_b": True,
    }
