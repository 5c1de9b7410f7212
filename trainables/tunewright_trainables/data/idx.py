"""Reads IDX, the format of MNIST and its relatives."""

import gzip
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from tunewright.core.errors import InputError

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def is_idx(path: Path) -> bool:
    return bool(re.search(r"[-.]idx(\d-\w+)?(\.gz)?$", path.name, re.IGNORECASE))


def read_idx(path: Path) -> np.ndarray:
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".gz":
            content = gzip.decompress(content)
        zero, type_code, rank = struct.unpack_from(">HBB", content)
        if zero or type_code not in _TYPES:
            raise ValueError("it does not start as one")
        shape = struct.unpack_from(f">{rank}I", content, 4)
        return np.frombuffer(content, _TYPES[type_code], offset=4 + 4 * rank).reshape(shape)
    except (OSError, ValueError, EOFError, struct.error, zlib.error) as error:
        raise InputError(
            f"cannot be read as an IDX file ({error}); get a whole copy of it", file=str(path)
        ) from None
