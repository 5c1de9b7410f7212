"""Turns the arguments of a search file into those that a profiles file carries, and makes up their data."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.errors import InputError
from tunewright_kernels.backends.c_types import STRUCT, VECTORS, is_real, stored_lanes
from tunewright_kernels.backends.dtypes import as_dtype
from tunewright_kernels.profiles.kernel_source import KernelArgument, KernelImage, KernelSampler
from tunewright_kernels.templates import Operand
from tunewright_kernels.templates.base import ARANGE, GIVEN
from tunewright_trainables.kernels.user_settings import DTYPES, Argument

_NAMED_FILLS: dict[Any, int] = {"zeros": 0, "ones": 1}


def describe_argument(name: str, given: Argument, stored: Operand | None, backend: str) -> KernelArgument:
    """`stored` is its file's array. A buffer of vectors becomes one of numbers, with one more side."""
    key = f"settings.arguments.{name}"
    if backend == "cuda" and (given.image or given.sampler):
        raise InputError("CUDA's textures are not supported; read a buffer with `__ldg`", key)
    if given.sampler:
        return KernelArgument(name=name, dtype="sampler", sampler=KernelSampler(**dict(given.sampler)))
    members = given.dtype if isinstance(given.dtype, dict) else None
    dtype = STRUCT if members else str(given.dtype or (stored and stored.dtype))
    shape = given.shape
    if dtype in VECTORS and (shape is not None or stored):
        lanes = stored_lanes(dtype, backend)
        if given.output and lanes != VECTORS[dtype][1]:
            raise InputError(
                f"OpenCL leaves a fourth number of {dtype} undefined; use four lanes", f"{key}.dtype"
            )
        dtype, shape = VECTORS[dtype][0], shape and [*shape, str(lanes)]
    if shape is None and stored:
        shape = list(map(str, stored.shape))
    if given.constant and backend == "cuda" and given.is_open:
        raise InputError("a `__constant__` variable needs a `shape` or a `value`", key)
    return KernelArgument(
        name=name,
        dtype=dtype,
        shape=shape,
        value=given.formula,
        output=given.output,
        fill=_fill(given, "uint8" if members else dtype, key),
        members=members,
        workspace=given.workspace,
        local=given.local,
        constant=given.constant,
        image=_image(given, shape or [], key) if given.image else None,
    )


def _image(given: Argument, shape: list[str], key: str) -> KernelImage:
    has_channels = (given.dtype in VECTORS or len(shape) > 2) and shape[-1] in ("2", "4")
    if not 1 <= len(shape) - has_channels <= 3 or (given.dtype in VECTORS and not has_channels):
        raise InputError("an image has one to three sides, and one, two or four channels", f"{key}.shape")
    channels: Any = int(shape[-1]) if has_channels else 1
    return KernelImage(channels=channels, normalized=given.image == "normalized")


def _fill(given: Argument, dtype: str, key: str) -> str | None:
    """As text, which keeps an infinity and all 64 bits in JSON."""
    if given.file or given.is_open:
        return GIVEN
    if given.fill in (None, "random", ARANGE):
        return ARANGE if given.fill == ARANGE else None
    try:
        return str(as_dtype(dtype).type(_filler(given, as_dtype(dtype))).item())
    except (OverflowError, ValueError):
        raise InputError(f"does not fit {dtype}; use another type", f"{key}.fill") from None


def describe_file(path: Path, key: str) -> Operand:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{path} cannot be read ({error}); save an array of numbers with np.save", key
        ) from None
    if (array.dtype.name not in DTYPES and not array.dtype.names) or not array.size:
        raise InputError(f"holds {array.size} {array.dtype} values; save some of {', '.join(DTYPES)}", key)
    return Operand(array.shape, STRUCT if array.dtype.names else array.dtype.name)


def _filler(given: Argument, dtype: np.dtype) -> float:
    number: Any = _NAMED_FILLS.get(given.fill, given.fill)
    return number if is_real(dtype) else int(number)


def generate(
    given: Argument, shape: tuple[int, ...], dtype: np.dtype, rng: np.random.Generator
) -> np.ndarray:
    if dtype.names:
        structs = np.zeros(shape, dtype)
        for name in dtype.names:
            structs[name] = generate(given, structs[name].shape, dtype[name].base, rng)
        return structs
    if given.fill == ARANGE:
        return np.arange(math.prod(shape)).astype(dtype).reshape(shape)
    if given.fill not in (None, "random"):
        return np.full(shape, _filler(given, dtype), dtype)
    if is_real(dtype):
        low, high = given.range or (0, 1)
        return rng.uniform(low, high, shape).astype(dtype)
    low, high = given.range or (0, 100)
    return rng.integers(int(low), int(high), shape, dtype.type)
