"""Two plain kernels that serve the others: one copies views, and one checks results."""

from collections.abc import Mapping
from math import prod

import numpy as np

from ..backends.device import Buffer, Device, Dispatch, View
from ..backends.views import indexed, is_dense
from ..templates.base import read_source, type_defines
from ..templates.recipe import Launch

_GROUP_SIZE = 256
_DIMENSIONS = 4
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "int64"}


def copy_view(device: Device, to: View, source: View) -> None:
    """Both have one shape and type, any strides, and no element in common."""
    if not (count := prod(to.shape)):
        return
    if is_dense(to) and is_dense(source):
        device.copy(to.buffer, source.buffer, count * to.dtype.itemsize)
        return
    if len(to.shape) > _DIMENSIONS:
        for index in range(to.shape[0]):
            copy_view(device, indexed(to, index), indexed(source, index))
        return
    padding = _DIMENSIONS - len(to.shape)
    arguments: list[str | np.generic] = [*map(np.int32, (count, *((1,) * padding + to.shape)[1:]))]
    for name, view in ("to", to), ("from", source):
        arguments += [name, *map(np.int64, (view.offset, *(0,) * padding, *view.strides))]
    defines = {"ELEMENT": _INTEGERS[to.dtype.itemsize]}
    _launch(device, "copy_strided", defines, count, arguments, {"to": to.buffer, "from": source.buffer})


def lies_within(
    device: Device, elements: Buffer, lowest: Buffer, highest: Buffer, count: int, dtype: np.dtype
) -> bool:
    """Whether each element lies between its own two bounds. Only the answer leaves the device."""
    defines = {"ELEMENT": f"{'unsigned' if dtype.kind == 'u' else 'signed'} {_INTEGERS[dtype.itemsize]}"}
    if dtype.kind not in "iu":
        defines["SIGN_BIT"] = f"(-{2 ** (8 * dtype.itemsize - 1) - 1} - 1)"
    found = np.zeros(1, np.int32)
    buffers = {"elements": elements, "lowest": lowest, "highest": highest, "found": device.allocate(4)}
    device.fill(buffers["found"], found[0])
    _launch(device, "find_stray", defines, count, [np.int32(count), *buffers], buffers)
    device.read(buffers["found"], found)
    return not found[0]


def _launch(
    device: Device,
    entry: str,
    defines: Mapping[str, str],
    count: int,
    arguments: list[str | np.generic],
    buffers: Mapping[str, Buffer],
) -> None:
    group = min(_GROUP_SIZE, device.info.max_group_size)
    prelude_needs = {**type_defines("int32"), "VECTOR_WIDTH": 1}
    launch = Launch(read_source(entry), {**prelude_needs, **defines, "GROUP_SIZE": group}, entry, (), (), ())
    kernel = device.build(launch.text(device.info.backend), entry)
    device.launch([Dispatch(kernel, (-(-count // group) * group,), (group,), tuple(arguments))], buffers)
