"""A reference and its tolerance as two arrays of the output's type, which any device can compare with."""

import numpy as np

from .workload import Expected, is_close

_CHUNK_ELEMENTS = 2**16


def bounds_of(expected: Expected, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray] | None:
    """Whatever lies between them passes `check_output`. None if, somewhere, no value of the type would."""
    wanted = expected.values.reshape(-1)
    lowest = np.empty(wanted.size, dtype)
    highest = np.empty_like(lowest) if expected.atol or expected.rtol else lowest
    for start in range(0, wanted.size, _CHUNK_ELEMENTS):  # chunks keep the temporaries in cache
        chunk = slice(start, start + _CHUNK_ELEMENTS)
        for bounds, direction in [(lowest, -1)] if highest is lowest else [(lowest, -1), (highest, 1)]:
            with np.errstate(all="ignore"):
                if (bound := _farthest(wanted[chunk], expected, dtype, direction)) is None:
                    return None
            bounds[chunk] = bound
    return lowest, highest


def _farthest(wanted: np.ndarray, expected: Expected, dtype: np.dtype, direction: int) -> np.ndarray | None:
    if not (expected.atol or expected.rtol):
        bound = wanted.astype(dtype)
        return bound if is_close(bound, wanted, expected).all() else None
    exact = wanted.astype(np.float64)
    edge = exact + direction * (expected.atol + expected.rtol * np.abs(exact))
    if dtype.kind in "iu":
        whole = np.floor(edge) if direction > 0 else np.ceil(edge)
        bound = whole.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    else:
        bound = edge.astype(dtype)
        # Rounding may have carried it over the edge.
        inner = np.nextafter(bound, dtype.type(-direction * np.inf))
        bound = np.where(is_close(bound, wanted, expected), bound, inner)
    if (close := is_close(bound, wanted, expected)).all():
        return bound
    bound = np.where(close, bound, wanted.astype(dtype))  # as for an infinity, which only itself matches
    return bound if is_close(bound, wanted, expected).all() else None
