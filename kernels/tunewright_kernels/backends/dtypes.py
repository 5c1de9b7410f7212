"""NumPy's types by name, bfloat16 among them."""

from typing import Any

import numpy as np


def as_dtype(name: Any) -> np.dtype:
    """After it has been asked for bfloat16, NumPy knows that name too."""
    if isinstance(name, str) and name == "bfloat16":
        import ml_dtypes  # noqa: F401  (only now, as it takes most of a second)
    return np.dtype(name)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16"
