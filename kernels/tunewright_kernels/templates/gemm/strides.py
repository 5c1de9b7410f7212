"""Where the matrices of a GEMM lie in their buffers."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from ...errors import InvalidConfiguration
from ..base import MAX_ELEMENTS

OFFSETS = ("offset_a", "offset_b", "offset_c", "offset_addend", "offset_bias")


class Placement(NamedTuple):
    """One operand's part of `Strides`."""

    offset: int
    ld: int
    stride: int


@dataclass(frozen=True)
class Strides:
    """In elements. Element (row, col) of A's matrix i is at `offset_a + i * stride_a + row * lda + col`.

    Rows are the stored ones, so a transposed A has k of them. An operand that is only read may have any
    leading dimension and stride from 0 up: 0 repeats one row, or shares one matrix.
    """

    batch: int
    lda: int
    ldb: int
    ldc: int
    ld_addend: int
    stride_a: int = 0
    stride_b: int = 0
    stride_c: int = 0
    stride_addend: int = 0
    offset_a: int = 0
    offset_b: int = 0
    offset_c: int = 0
    offset_addend: int = 0
    offset_bias: int = 0

    @classmethod
    def dense(cls, layout: str, sizes: Mapping[str, int]) -> "Strides":
        """One product, whose operands fill their buffers."""
        return cls(1, **{name: int(sizes[size]) for name, size in _row_lengths(layout).items()})

    def of(self, operand: str) -> Placement:
        if operand == "bias":
            return Placement(self.offset_bias, 0, 0)
        ld = self.ld_addend if operand == "addend" else getattr(self, f"ld{operand}")
        return Placement(getattr(self, f"offset_{operand}"), ld, getattr(self, f"stride_{operand}"))

    def offsets(self) -> dict[str, np.int32]:
        return {name: np.int32(getattr(self, name)) for name in OFFSETS}

    def without_offsets(self) -> "Strides":
        return replace(self, **dict.fromkeys(OFFSETS, 0))

    def check(self, m: int, n: int) -> None:
        """Refuses what no kernel or library could do."""
        for name, value in vars(self).items():
            if not (lowest := int(name == "batch")) <= value < 2**31:
                raise InvalidConfiguration(f"{name} must be from {lowest} to {2**31 - 1:,}; got {value:,}")
        if m > 1 and self.ldc < n:
            raise InvalidConfiguration(f"c's rows overlap: they have {n} elements, and ldc is {self.ldc}")
        if self.batch > 1 and self.stride_c < n:
            raise InvalidConfiguration(
                f"c's matrices overlap: their rows have {n} elements, and stride_c is {self.stride_c}"
            )
        if (elements := int(self.batch) * m * n) > MAX_ELEMENTS:
            raise InvalidConfiguration(
                f"the batch has {elements:,} results, and kernels index at most {MAX_ELEMENTS:,}"
            )


def dense_scalars(layout: str) -> dict[str, str]:
    """`Strides.dense` as a recipe's scalars."""
    return {field.name: "0" for field in fields(Strides)} | {"batch": "1"} | _row_lengths(layout)


def _row_lengths(layout: str) -> dict[str, str]:
    return {
        "lda": "m" if layout[0] == "t" else "k",
        "ldb": "k" if layout[1] == "t" else "n",
        "ldc": "n",
        "ld_addend": "n",
    }
