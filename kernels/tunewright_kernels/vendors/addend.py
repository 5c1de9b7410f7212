"""BLAS adds its product to C, so an addend that is not C is copied there first."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..backends.device import Device, View
from ..templates.gemm.strides import Strides
from ..untuned import copy_view


class AddendCopy:
    def __init__(self, device: Device, dtype: str, m: int, n: int, strides: Strides) -> None:
        self._device, self._dtype, self._shape = device, np.dtype(dtype), (int(strides.batch), m, n)
        self._places = {name: strides.of(name) for name in ("c", "addend")}
        offset, ld, stride = self._places["c"]
        self._dense = offset == 0 and ld == n and (strides.batch == 1 or stride == m * n)

    def launch(self, arguments: Mapping[str, Any]) -> None:
        placed_alike = self._places["addend"] == self._places["c"]
        if placed_alike and arguments["addend"] == arguments["c"]:
            return
        if placed_alike and self._dense:
            size_bytes = math.prod(self._shape) * self._dtype.itemsize
            self._device.copy(arguments["c"], arguments["addend"], size_bytes)
            return
        to, source = (
            View(arguments[name], self._shape, self._dtype, (stride, ld, 1), offset)
            for name, (offset, ld, stride) in self._places.items()
        )
        copy_view(self._device, to, source)
