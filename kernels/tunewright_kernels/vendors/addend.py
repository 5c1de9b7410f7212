"""BLAS adds its product to C, so an addend that is not C is copied there first."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..device import Dispatch
from ..recipe import Launch
from ..templates.base import read_source, type_defines
from ..templates.gemm_strides import Strides

_GROUP_SIZE = 64


class AddendCopy:
    def __init__(self, device: Any, dtype: str, m: int, n: int, strides: Strides) -> None:
        self._device = device
        to, source = strides.of("c"), strides.of("addend")
        self._placed_alike = to == source
        elements = strides.batch * m * n
        self._bytes = elements * np.dtype(dtype).itemsize
        self._dispatch = None
        dense = to.offset == 0 and to.ld == n and (strides.batch == 1 or to.stride == m * n)
        if not (dense and self._placed_alike):
            defines = {**type_defines(dtype), "VECTOR_WIDTH": 1, "GROUP_SIZE": _GROUP_SIZE}
            launch = Launch(read_source("copy_addend"), defines, "copy_addend", (), (), ())
            arguments = (m, n, strides.batch, "c", *to, "addend", *source)
            self._dispatch = Dispatch(
                device.build(launch.text(device.info.backend), launch.entry),
                (-(-elements // _GROUP_SIZE) * _GROUP_SIZE,),
                (_GROUP_SIZE,),
                tuple(each if isinstance(each, str) else np.int32(each) for each in arguments),
            )

    def launch(self, arguments: Mapping[str, Any]) -> None:
        if self._placed_alike and arguments["addend"] == arguments["c"]:
            return
        if self._dispatch:
            self._device.launch([self._dispatch], arguments)
        else:
            self._device.copy(arguments["c"], arguments["addend"], self._bytes)
