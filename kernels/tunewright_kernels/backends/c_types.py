"""C's vectors and structs as NumPy's types, laid out as a kernel's compiler lays them out."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .dtypes import as_dtype, is_bfloat16
from .signatures import OPENCL_TYPES

STRUCT = "struct"
# OpenCL's `int8` and `float16` are vectors too, but here those names mean what they do in NumPy.
VECTORS = {name: parts for name, parts in OPENCL_TYPES.items() if parts[1] > 1 and name not in np.sctypeDict}
MEMBER = re.compile(r"(?P<type>\w+)(?:\[(?P<count>[1-9]\d{0,3})\])?")
_CUDA_ALIGNMENT = 16


def stored_lanes(vector: str, backend: str) -> int:
    """OpenCL keeps a vector of three in the room of four."""
    lanes = VECTORS[vector][1]
    return 4 if lanes == 3 and backend == "opencl" else lanes


def element_type(name: str, members: Mapping[str, str] | None, backend: str) -> np.dtype:
    """A vector is a struct with one member. A member's type may end in a length, as `float32[3]` does."""
    if name in VECTORS:
        members = {"lanes": name}
    if not members:
        return as_dtype(name)
    formats, offsets, end, widest = [], [], 0, 1
    for text in members.values():
        if not (member := MEMBER.fullmatch(text)):
            raise TypeError(f"`{text}` is no member's type")
        base, lanes = VECTORS.get(member["type"], (member["type"], 1))
        count = int(member["count"] or 1)
        room = stored_lanes(member["type"], backend) if lanes > 1 else 1
        size = alignment = as_dtype(base).itemsize * room
        if backend == "cuda":
            alignment = size // 3 if lanes == 3 else min(size, _CUDA_ALIGNMENT)
        shape = ((count,) if member["count"] else ()) + ((room if count > 1 else lanes,) if lanes > 1 else ())
        formats.append(np.dtype((base, shape)))
        offsets.append(-(-end // alignment) * alignment)
        end, widest = offsets[-1] + size * count, max(widest, alignment)
    itemsize = -(-end // widest) * widest
    return np.dtype({"names": list(members), "formats": formats, "offsets": offsets, "itemsize": itemsize})


def number_types(dtype: np.dtype) -> Iterator[np.dtype]:
    """The type of each number in one element, in order."""
    for member in [dtype[name] for name in dtype.names] if dtype.names else [dtype]:
        yield from [member.base] * math.prod(member.shape)


def is_real(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def pack(dtype: np.dtype, numbers: Sequence[Any]) -> np.generic:
    """One element from its numbers. Raises ValueError where they do not fit."""
    types = list(number_types(dtype))
    if len(numbers) != len(types):
        raise ValueError(f"has {len(numbers)} numbers, and its type holds {len(types)}")
    for number, each in zip(numbers, types, strict=True):
        if not is_real(each) and not (np.iinfo(each).min <= number <= np.iinfo(each).max and number % 1 == 0):
            raise ValueError(f"{number} does not fit {each}")
    if not dtype.names:
        return dtype.type(numbers[0])
    element, rest = np.zeros(1, dtype), iter(numbers)
    for name in dtype.names:
        element[name].flat[:] = [next(rest) for _ in range(element[name].size)]
    return element[0]


def as_scalar(value: Any, dtype: np.dtype) -> np.generic:
    """From a number, a vector's numbers, or a struct as NumPy's, a dict or a tuple. Raises ValueError."""
    if dtype.names and (isinstance(value, Mapping) or getattr(getattr(value, "dtype", None), "names", None)):
        given = list(value) if isinstance(value, Mapping) else value.dtype.names
        if set(given) == set(dtype.names):
            value = [value[name] for name in dtype.names]
        elif isinstance(value, Mapping) or len(dtype.names) > 1:
            raise ValueError(f"has the members {', '.join(given)}, not {', '.join(dtype.names)}")
        else:  # as PyOpenCL's vectors, where a fourth lane may be padding
            value = [value[name] for name in given if not name.startswith("padding")]
    parts = value if isinstance(value, list | tuple) else [value]
    numbers = [number for part in parts for number in np.ravel(part).tolist()]
    if not all(isinstance(number, int | float) for number in numbers):
        raise ValueError(f"is {value!r:.60}, which is no number")
    return pack(dtype, numbers)


def as_array(values: Any, dtype: np.dtype) -> np.ndarray:
    """Real numbers are rounded, and whole ones must fit. Raises ValueError."""
    array = np.asarray(values)
    if dtype.names:
        if set(array.dtype.names or ()) != set(dtype.names):
            raise ValueError(f"holds {array.dtype}, and needs the members {', '.join(dtype.names)}")
        converted = np.zeros(array.shape, dtype)
        for name in dtype.names:
            converted[name] = as_array(array[name], dtype[name].base)
        return converted
    if array.dtype.kind not in "biu" and not is_real(array.dtype):
        raise ValueError(f"holds {array.dtype}, not {dtype}")
    with np.errstate(invalid="ignore"):
        converted = np.asarray(array, dtype, order="C")
    if not is_real(dtype) and array.dtype != dtype and not np.array_equal(converted, array):
        raise ValueError(f"holds {array.dtype} values that do not fit {dtype}")
    return converted
