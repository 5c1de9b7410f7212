"""The few things that checking does to an array, be it NumPy's, PyTorch's, CuPy's or Numba's."""

import copy
import ctypes
from typing import Any

import numpy as np

from tunewright_kernels.backends.dtypes import as_dtype
from tunewright_kernels.templates.workload import poison


def _library(value: Any) -> str | None:
    if isinstance(value, np.ndarray | ctypes.Array):
        return "numpy"
    if hasattr(value, "copy_to_host"):
        return "numba"
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in type(value).__mro__}
    return "torch" if "torch.Tensor" in bases else "cupy" if "cupy.ndarray" in bases else None


def _in_place(array: Any) -> Any:
    """The same memory, in a form that can be assigned to."""
    if isinstance(array, ctypes.Array):
        return np.ctypeslib.as_array(array)
    return array.detach() if _library(array) == "torch" else array


def is_array(value: Any) -> bool:
    return _library(value) is not None


def is_on_gpu(value: Any) -> bool:
    return value.is_cuda if (library := _library(value)) == "torch" else library in ("cupy", "numba")


def dtype_name(array: Any) -> str:
    return str(_in_place(array).dtype).removeprefix("torch.")


def to_host(value: Any) -> np.ndarray:
    """A copy, which nothing that the kernel does can change."""
    match _library(value):
        case "torch":
            tensor = value.detach().cpu()
            if "float8" in (name := dtype_name(tensor)):
                return tensor.float().numpy()
            return (
                tensor.float().numpy().astype(as_dtype(name)) if name == "bfloat16" else tensor.numpy().copy()
            )
        case "cupy":
            return value.get()
        case "numba":
            return value.copy_to_host()
    return np.array(value)


def duplicate(value: Any) -> Any:
    """On the same device. A handle that cannot be copied stays as it is."""
    if _library(value) == "torch":
        return value.detach().clone()
    if _library(value) == "numba":
        return value.copy_to_host()
    try:
        return copy.deepcopy(value)
    except (TypeError, ValueError):
        return value


def _is_writable(array: Any) -> bool:
    if _library(array) == "torch":  # it refuses to write to a sparse or a broadcast tensor
        return str(array.layout) == "torch.strided" and all(
            stride or side < 2 for side, stride in zip(array.shape, array.stride(), strict=True)
        )
    return not isinstance(array, np.ndarray) or array.flags.writeable


def restore(array: Any, saved: Any) -> None:
    """`saved` is its `duplicate`."""
    if _library(array) == "numba":
        array.copy_to_device(saved)
    elif _is_writable(array):
        _in_place(array)[...] = _in_place(saved)


def spoil(value: Any) -> None:
    """Overwrites a result, as its memory may be handed out again, or be kept, for a later call's output."""
    if not (is_array(value) and _is_writable(value)):
        return
    array, name = _in_place(value), dtype_name(value)
    if "float" in name or "complex" in name:
        array[...] = np.nan
    elif name == "bool" or name.startswith(("int", "uint")):
        array[...] = poison(np.dtype(name)).item()
