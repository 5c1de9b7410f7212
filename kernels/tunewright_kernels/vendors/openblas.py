"""OpenBLAS through NumPy, which ships it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .host import HostBlas


class OpenBlas(HostBlas):
    name = "openblas"

    @staticmethod
    @functools.cache
    def is_installed() -> bool:
        config: Any = np.show_config(mode="dicts")
        return "openblas" in config.get("Build Dependencies", {}).get("blas", {}).get("name", "").lower()

    @staticmethod
    def matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> Callable[[], object]:
        return functools.partial(np.matmul, left, right, out=out)
