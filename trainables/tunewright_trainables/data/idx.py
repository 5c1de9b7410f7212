"""Reads IDX, the format of MNIST and its relatives."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from tunewright.core.errors import InputError

MAX_ARRAY_BYTES = 8_000_000_000
# Every feature becomes a float32, however small it is in the file.
FEATURE_BYTES = 4
_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def is_idx(path: Path) -> bool:
    return bool(re.search(r"[-.]idx(\d-\w+)?(\.gz)?$", path.name, re.IGNORECASE))


def refuse_oversize(size: int, path: Path) -> None:
    if size > MAX_ARRAY_BYTES:
        message = f"needs {size:,} bytes of memory, and the limit is {MAX_ARRAY_BYTES:,}; give a part of it"
        raise InputError(message, file=str(path))


def read_idx(path: Path) -> np.ndarray:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            zero, type_code, rank = struct.unpack(">HBB", file.read(4))
            if zero or type_code not in _TYPES:
                raise ValueError("it does not start as one")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[type_code])
            size = math.prod(shape) * dtype.itemsize
            refuse_oversize(math.prod(shape) * max(dtype.itemsize, FEATURE_BYTES), path)
            # One byte more shows a file that is too long, without unpacking the rest.
            content = file.read(size + 1)
        if len(content) != size:
            raise ValueError(f"its header declares {size:,} bytes of values, which is not what follows")
        return np.frombuffer(content, dtype).reshape(shape)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, struct.error, zlib.error) as error:
        raise InputError(
            f"cannot be read as an IDX file ({error}); get a whole copy of it", file=str(path)
        ) from None
