"""Arrays that live on a device."""

from typing import Any

import numpy as np

from .device import Device


class DeviceArray:
    """A contiguous row-major array in device memory. `Library` makes them."""

    __slots__ = ("_buffer", "_device", "_dtype", "_shape")

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype, size_bytes: int) -> None:
        self._device, self._shape, self._dtype = device, shape, dtype
        self._buffer = device.allocate(size_bytes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype:
        return self._dtype

    def to_numpy(self) -> np.ndarray:
        """Wait for the work that writes this array, and copy it to the host."""
        array = np.empty(self._shape, self._dtype)
        self._device.read(self._buffer, array)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a device array cannot be viewed from the host without a copy")
        return self.to_numpy().astype(dtype or self._dtype, copy=False)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, device={self._device.info.id!r})"
