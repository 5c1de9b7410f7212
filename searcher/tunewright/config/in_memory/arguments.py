"""A script's arrays and numbers as the `arguments` of the `kernel` trainable."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from tunewright.config.in_memory.kept import KeptFiles
from tunewright.core.errors import InputError
from tunewright_trainables.kernels.user_settings import DTYPES

_PYTHON_TYPES = {bool: np.int32, int: np.int32, float: np.float32}


def by_name(given: Any, declared: Sequence[str] | None, entry: str) -> dict[str, Any]:
    """In the kernel's order. `declared` are the names in its source, where those could be read."""
    if isinstance(given, Mapping):
        for name in given:
            if not (isinstance(name, str) and name.isidentifier()):
                raise InputError(f"{name!r} is no name; use letters, digits and _", "arguments")
        if declared and len(given) < len(declared):
            raise _wrong_count(entry, declared, given)
        if not (declared and set(declared) <= set(given)):
            return dict(given)
        return {name: given[name] for name in (*declared, *given)}
    if not isinstance(given, list | tuple):
        raise InputError(f"should be a dict or a list, not a {type(given).__name__}", "arguments")
    if declared and len(declared) != len(given):
        raise _wrong_count(entry, declared, given)
    return dict(zip(declared or (f"argument_{at}" for at in range(len(given))), given, strict=True))


def _wrong_count(entry: str, declared: Sequence[str], given: Sized) -> InputError:
    message = f"`{entry}` takes {len(declared)} ({', '.join(declared)}), not {len(given)}; give one for each"
    return InputError(message, "arguments")


def described(name: str, given: Any, kept: KeptFiles, *, output: bool) -> dict[str, Any]:
    """`given` is an array, a number, or a dict of a search file's keys whose `data` may be an array."""
    keys = dict(given) if isinstance(given, Mapping) else {"data": given}
    keys |= {"output": True} if output else {}
    if isinstance(keys.get("dtype"), type | np.dtype):
        keys["dtype"] = np.dtype(keys["dtype"]).name
    if "data" not in keys:
        return keys
    key = f"arguments.{name}"
    array = _as_array(keys.pop("data"), key)
    if array.ndim == 0:
        if keys.get("output"):
            raise InputError("is a number, so it cannot be an output; pass an array of one element", key)
        return {"dtype": array.dtype.name, "value": array.item()} | keys
    if keys.get("output") and (array == array.flat[0]).all():
        # Whoever runs the tuned kernel then need not pass this buffer.
        return {"dtype": array.dtype.name, "shape": list(array.shape), "fill": array.flat[0].item()} | keys
    return {"file": kept.array(name, array)} | keys


def _as_array(given: Any, key: str) -> np.ndarray:
    try:
        if type(given) in _PYTHON_TYPES:
            with np.errstate(over="raise"):
                given = _PYTHON_TYPES[type(given)](given)
    except ArithmeticError:
        raise InputError(f"{given} does not fit 32 bits; give it a type, such as np.int64", key) from None
    try:
        if not hasattr(given, "__array__"):
            raise TypeError(f"it is a {type(given).__name__}")
        array = np.asarray(given)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"should be a NumPy array or a number ({error})", key) from None
    if not array.size:
        raise InputError("is empty; give it at least one element", key)
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    if array.dtype.kind == "c":  # as float2 or double2
        return np.stack([array.real, array.imag], axis=-1)
    if array.dtype.name not in DTYPES:
        raise InputError(f"holds {array.dtype} values; use one of: {', '.join(DTYPES)}", key)
    return array
