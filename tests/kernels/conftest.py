import pytest

from tunewright_kernels.discovery import open_device
from tunewright_kernels.templates import get_template


@pytest.fixture(scope="session")
def device():
    """Shared, so that each kernel compiles once."""
    return open_device()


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
