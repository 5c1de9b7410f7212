"""Arrays that live on a device, and taking in those of other libraries."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np

from ..backends import dlpack
from ..backends.device import Buffer, Device, View
from ..backends.views import extent, indexed, is_dense


class DeviceArray:
    """An array in device memory. `Library` makes them, and other libraries take them through DLPack."""

    __slots__ = ("_dense", "_device", "_form", "_given", "_view")

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype, size_bytes: int) -> None:
        self._view = View(device.allocate(size_bytes), shape, dtype, dlpack.dense_strides(shape))
        self._device, self._dense = device, True
        # The other library's array that it stands for during one call.
        self._given: Any = None
        # All that a call's checks depend on, for an array that is a whole buffer of its own; else None.
        self._form: tuple[Any, ...] | None = device, shape, dtype

    @classmethod
    def _of(cls, device: Device, view: View, given: Any = None) -> Self:
        array = cls.__new__(cls)
        array._device, array._view, array._dense, array._given = device, view, is_dense(view), given
        array._form = None
        return array

    @property
    def _buffer(self) -> Buffer:
        return self._view.buffer

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype:
        return self._view.dtype

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped."""
        if len(self.shape) < 2:
            raise ValueError(f"only a matrix, or a batch of them, has a transpose; got shape {self.shape}")
        shape, strides = (sides[:-2] + sides[:-3:-1] for sides in (self.shape, self._view.strides))
        return self._of(self._device, replace(self._view, shape=shape, strides=strides))

    @property
    def T(self) -> Self:
        """A view with the axes reversed."""
        view = self._view
        return self._of(self._device, replace(view, shape=view.shape[::-1], strides=view.strides[::-1]))

    def __getitem__(self, index: Any) -> Self:
        """A view of the same memory, by integers and slices."""
        return self._of(self._device, indexed(self._view, index))

    def to_numpy(self) -> np.ndarray:
        """Wait for the work that writes this array, and copy it to the host."""
        view, covered, itemsize = self._view, extent(self._view), self.dtype.itemsize
        in_order = self._dense or not covered
        memory = np.empty(self.shape if in_order else len(covered), self.dtype)
        with using(self._device, self):
            self._device.read(view.buffer, memory, covered.start * itemsize)
        if in_order:
            return memory
        offset, strides = (view.offset - covered.start) * itemsize, [s * itemsize for s in view.strides]
        return np.ndarray(self.shape, self.dtype, memory.view(np.uint8), offset, strides).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a device array cannot be viewed from the host without a copy")
        return self.to_numpy().astype(dtype or self.dtype, copy=False)

    def __dlpack__(
        self, *, stream: int | None = None, dl_device: Any = None, copy: bool | None = None, **options: Any
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a device array is lent as it is; `to_numpy` makes a copy on the host")
        return self._device.lend(self._view, stream, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.dlpack_device()

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self._device.info.id!r})"


Array: TypeAlias = np.ndarray | DeviceArray


def using(device: Device, *arrays: DeviceArray) -> AbstractContextManager[None]:
    """Encloses every command on these arrays, since some may be borrowed."""
    lenders = [array._view.lender for array in arrays if array._view.lender is not None]
    return device.using(lenders) if lenders else nullcontext()


def lent_array(device: Device, name: str, array: Any) -> Array | None:
    """The same memory, on this device or the host. None for what lends no memory, such as a list."""
    if isinstance(array, np.ndarray):
        return array
    if isinstance(array, DeviceArray):
        if array._device is not device:
            raise ValueError(f"{name} belongs to another Library; move it with `to_device(array.to_numpy())`")
        return array
    try:
        if view := device.borrow(array):
            return DeviceArray._of(device, view, given=array)
        if (place := dlpack.device_of(array))[0] in (dlpack.CPU, dlpack.PINNED):
            return dlpack.consume(array).on_host()
    except (TypeError, ValueError) as error:  # they say what is wrong, and not with which array
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{name} {error}") from None
    is_pyopencls = isinstance(array, getattr(sys.modules.get("pyopencl.array"), "Array", ()))
    if place[0] or is_pyopencls:
        where = "an OpenCL device" if is_pyopencls else dlpack.describe_place(place)
        raise ValueError(
            f"{name} is on {where}, and this Library is on {device.info.id} ({device.info.name}); "
            "load one for that device, or move the array"
        )
    return None
