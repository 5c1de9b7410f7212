"""DLPack, the protocol by which array libraries lend each other their memory."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .device import View
from .dtypes import as_dtype, is_bfloat16

CPU, CUDA, PINNED, OPENCL, MANAGED = 1, 2, 3, 4, 13
_PLACES = {
    CPU: "the host",
    CUDA: "CUDA device",
    OPENCL: "OpenCL device",
    10: "ROCm device",
    14: "oneAPI device",
}
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BFLOAT, _READ_ONLY = 4, 1
_VERSIONED = b"dltensor_versioned"

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("dl_tensor", _DLTensor),
    )


@dataclass(frozen=True, eq=False)
class Tensor:
    """Borrowed memory, which stays valid for as long as this lives. Strides count elements."""

    data: int
    byte_offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    writable: bool
    capsule: Any
    """Never marked as used, so that it hands the memory back when it is dropped."""

    def on_host(self) -> np.ndarray:
        if not math.prod(self.shape):
            return np.empty(self.shape, self.dtype)
        return array_at(self.data + self.byte_offset, self, self.writable).view(self.dtype)


def device_of(array: Any) -> tuple[int, int]:
    """The kind of memory and the device's number; zeros for what has no DLPack."""
    kind, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (0, 0)
    return int(kind), int(number or 0)


def describe_place(device: tuple[int, int]) -> str:
    kind, number = device
    return f"{_PLACES.get(CUDA if kind == MANAGED else kind, f'DLPack device type {kind}, number')} {number}"


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def consume(array: Any, **options: Any) -> Tensor:
    """`options` go to its `__dlpack__`. Raises TypeError."""
    try:
        try:
            capsule = array.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # the protocol's way to find a library from before version 1
            capsule = array.__dlpack__(**options)
    except BufferError as error:
        raise TypeError(f"cannot be borrowed through DLPack: {error}") from None
    tensor, flags = _open(capsule)
    name = "bool" if tensor.code == 6 else f"{_FAMILIES.get(tensor.code)}{tensor.bits}"
    if tensor.lanes != 1 or (name not in np.sctypeDict and name != "bfloat16"):
        raise TypeError(f"has a type that no kernel takes (DLPack's code {tensor.code}, {tensor.bits} bits)")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else dense_strides(shape)
    return Tensor(
        tensor.data, tensor.byte_offset, shape, strides, as_dtype(name), not flags & _READ_ONLY, capsule
    )


def produce(view: View, device: tuple[int, int], data: int, byte_offset: int = 0, **options: Any) -> Any:
    """A capsule that keeps the view alive. NumPy makes it, as its deleter is safe to call from anywhere."""
    stand_in = array_at(data, view, view.writable)
    capsule = (stand_in if is_bfloat16(view.dtype) else stand_in.view(view.dtype)).__dlpack__(**options)
    tensor, _ = _open(capsule)
    tensor.device[:], tensor.byte_offset = device, byte_offset
    if is_bfloat16(view.dtype):
        tensor.code = _BFLOAT
    return capsule


def array_at(address: int, layout: View | Tensor, writable: bool = False) -> np.ndarray:
    """Unsigned elements laid out like that, and keeping it alive. Only the host's memory may be read."""
    itemsize = layout.dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, not writable),
        "shape": layout.shape,
        "strides": tuple(stride * itemsize for stride in layout.strides),
        "typestr": f"=u{itemsize}" if itemsize <= 8 else f"|V{itemsize}",
    }
    return np.asarray(_Memory(interface, layout))


@dataclass
class _Memory:
    __array_interface__: dict[str, Any]
    owner: Any


def _open(capsule: Any) -> tuple[_DLTensor, int]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name != _VERSIONED:
        return _DLTensor.from_address(address), 0
    managed = _DLManagedTensorVersioned.from_address(address)
    return managed.dl_tensor, managed.flags
