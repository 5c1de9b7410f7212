"""Holds the arguments that a kernel is given against the types that it was compiled with."""

from collections.abc import Mapping

import numpy as np

from ..backends.c_types import is_real, number_types
from ..backends.device import Device, Dispatch, Image, LocalMemory, Parameter, Sampler
from ..backends.dtypes import as_dtype, is_bfloat16
from ..errors import DescriptionError

# A buffer's type, or a scalar. A workspace has no type to keep to.
Declared = Mapping[str, np.dtype | np.generic | None]
_KINDS = {
    "buffer": "a buffer",
    "scalar": "a scalar",
    "local": "local memory",
    "image": "an image",
    "sampler": "a sampler",
}
_KIND_OF_CLASS = {LocalMemory: "local", Image: "image", Sampler: "sampler"}
_REMEDIES = {
    "local": "; give it `local: true`",
    "image": "; give it `image: true`",
    "sampler": "; declare it as `{sampler: {}}`",
}


def check_arguments(device: Device, draft: Dispatch, declared: Declared) -> list[str]:
    """Raises DescriptionError, or gives the mismatches that may be meant, such as floats read as bits."""
    source, entry = draft.kernel
    if (parameters := device.parameters(source, entry, *draft.options)) is None:
        return []
    if draft.scratch_bytes and parameters and parameters[-1].kind == "local":
        parameters = parameters[:-1]
    if len(parameters) != len(draft.arguments):
        raise DescriptionError(
            f"{entry} takes {len(parameters)} arguments, not {len(draft.arguments)}: it has "
            f"({', '.join(each.spelling for each in parameters)}), and is given ({', '.join(draft.names)})"
        )
    doubts = []
    for name, argument, parameter in zip(draft.names, draft.arguments, parameters, strict=True):
        given = declared.get(argument) if isinstance(argument, str) else argument
        kind = "scalar" if isinstance(given, np.generic) else _KIND_OF_CLASS.get(type(given), "buffer")
        takes = f"but {entry} takes `{parameter.spelling}` there"
        if kind != parameter.kind:
            raise DescriptionError(
                f"the argument `{name}` is {_KINDS[kind]}, {takes}, which is {_KINDS[parameter.kind]}"
                + _REMEDIES.get(parameter.kind, "")
            )
        if isinstance(given, Image) and f"image{len(given.sides)}d_t" not in parameter.spelling:
            raise DescriptionError(
                f"the argument `{name}` is an image of {len(given.sides)} dimensions, {takes}"
            )
        if parameter.dtype is None:
            continue
        wanted = as_dtype(parameter.dtype)
        if isinstance(given, np.generic):
            if not _scalar_fits(given, parameter):
                remedy = f"declare it as {wanted if parameter.lanes == 1 else 'that vector type'}"
                shown = f"{'struct or vector' if given.dtype.names else given.dtype} {given}"
                raise DescriptionError(f"the argument `{name}` is the {shown}, {takes}; {remedy}")
        elif isinstance(given, np.dtype) and not all(_alike(each, wanted) for each in number_types(given)):
            mismatch = f"the argument `{name}` holds {given}, {takes}; declare it as {wanted}"
            if not given.names and (is_real(wanted) or wanted.itemsize > given.itemsize > 2):
                raise DescriptionError(mismatch)
            doubts.append(mismatch)
    return doubts


def _alike(one: np.dtype, other: np.dtype) -> bool:
    if is_bfloat16(one) and other.kind in "iu":  # OpenCL has no such type, so kernels take its bits
        return other.itemsize == 2
    return one == other or (one.kind in "iu" and other.kind in "iu" and one.itemsize == other.itemsize)


def _scalar_fits(given: np.generic, parameter: Parameter) -> bool:
    """The sign of an integer type matters only if it changes the value."""
    wanted, numbers = as_dtype(parameter.dtype), list(number_types(given.dtype))
    if len(numbers) != parameter.lanes or not all(_alike(each, wanted) for each in numbers):
        return False
    return given.dtype.kind not in "iu" or given.view(wanted).item() == given.item()
