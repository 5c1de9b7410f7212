import pytest

from tunewright_kernels.files import cache_home


@pytest.fixture(scope="module", autouse=True)
def private_cache(tmp_path_factory):
    """Checkpoints of earlier test runs would stand in for training. Compiled kernels stay shared."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_CACHE_DIR", str(cache_home() / "pocl" / "kcache"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
