"""A script's arrays and numbers as the `arguments` of the `kernel` trainable."""

import math
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from tunewright.config.in_memory.kept import KeptFiles
from tunewright.core.errors import InputError
from tunewright_kernels.backends.c_types import VECTORS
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
    dtype = _type_of(array.dtype, key)
    if array.ndim == 0:
        if keys.get("output"):
            raise InputError("is a number, so it cannot be an output; pass an array of one element", key)
        if array.dtype.kind == "f" and np.isnan(array):
            raise InputError("is NaN, which a scalar cannot be; pass a number or np.inf", key)
        return {"dtype": dtype, "value": _value_of(array, dtype)} | keys
    if isinstance(dtype, dict):
        return {"dtype": dtype, "file": kept.array(name, array)} | keys
    if dtype in VECTORS:
        array, dtype = _as_numbers(array), VECTORS[dtype][0]
    if dtype == "bfloat16":  # which a .npy file cannot name
        array = array.astype(np.float32)
    if keys.get("output") and "dtype" not in keys and (array == array.flat[0]).all():
        # Whoever runs the tuned kernel then need not pass this buffer.
        return {"dtype": dtype, "shape": list(array.shape), "fill": array.flat[0].item()} | keys
    return {"dtype": dtype, "file": kept.array(name, array)} | keys


def _type_of(dtype: np.dtype, key: str) -> str | dict[str, str]:
    if vector := _vector_type(dtype):
        return vector
    if not dtype.names:
        return _number_type(dtype, key)
    members = {}
    for name in dtype.names:
        base, count = dtype[name].base, math.prod(dtype[name].shape)
        members[name] = (_vector_type(base) or _number_type(base, key)) + f"[{count}]" * bool(
            dtype[name].shape
        )
    return members


def _number_type(dtype: np.dtype, key: str) -> str:
    if dtype.name not in DTYPES:
        raise InputError(f"holds {dtype} values; use one of: {', '.join(DTYPES)}", key)
    return dtype.name


def _vector_type(dtype: np.dtype) -> str | None:
    """Complex numbers and PyOpenCL's vectors are C's vectors. PyOpenCL also calls a first lane `s0`."""
    if dtype.kind == "c":
        parts = (np.finfo(dtype).dtype.name, 2)
    elif dtype.names and dtype.fields and "s0" in dtype.fields:
        parts = (dtype[0].name, sum(not name.startswith("padding") for name in dtype.names))
    else:
        return None
    return next((name for name, each in VECTORS.items() if each == parts), None)


def as_stored(array: np.ndarray) -> np.ndarray:
    return _as_numbers(array) if _vector_type(array.dtype) else array


def _as_numbers(vectors: np.ndarray) -> np.ndarray:
    """With one more side, for the lanes."""
    lanes = [vectors[name] for name in vectors.dtype.names or ()] or [vectors.real, vectors.imag]
    return np.stack(lanes, axis=-1)


def _value_of(scalar: np.ndarray, dtype: str | dict[str, str]) -> Any:
    if isinstance(dtype, dict):
        return {name: _value_of(scalar[name], member) for name, member in dtype.items()}
    if dtype in VECTORS:
        return _as_numbers(scalar).tolist()[: VECTORS[dtype][1]]
    return scalar.tolist()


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
    return array.astype(np.uint8) if array.dtype.kind == "b" else array
