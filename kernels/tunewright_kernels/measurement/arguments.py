"""Holds the arguments that a kernel is given against the types that it was compiled with."""

from collections.abc import Mapping

import numpy as np

from ..backends.device import Device, Dispatch, Parameter
from ..errors import KernelError

# A buffer's type, or a scalar. A workspace has no type to keep to.
Declared = Mapping[str, np.dtype | np.generic | None]
_KINDS = {
    "buffer": "a buffer",
    "scalar": "a scalar",
    "local": "local memory",
    "image": "an image or a sampler",
}


def check_arguments(device: Device, draft: Dispatch, declared: Declared) -> list[str]:
    """Raises KernelError, or gives the mismatches that may be meant: buffers that it reads as integers."""
    source, entry = draft.kernel
    if (parameters := device.parameters(source, entry)) is None:
        return []
    if draft.scratch_bytes and parameters and parameters[-1].kind == "local":
        parameters = parameters[:-1]
    if len(parameters) != len(draft.arguments):
        raise KernelError(
            f"{entry} takes {len(parameters)} arguments, not {len(draft.arguments)}: it has "
            f"({', '.join(each.spelling for each in parameters)}), and is given ({', '.join(draft.names)})"
        )
    doubts = []
    for name, argument, parameter in zip(draft.names, draft.arguments, parameters, strict=True):
        given = declared.get(argument) if isinstance(argument, str) else argument
        kind = "scalar" if isinstance(given, np.generic) else "buffer"
        takes = f"but {entry} takes `{parameter.spelling}` there"
        if kind != parameter.kind:
            raise KernelError(
                f"the argument `{name}` is {_KINDS[kind]}, {takes}, which is {_KINDS[parameter.kind]}"
            )
        if given is None or parameter.dtype is None:
            continue
        wanted = np.dtype(parameter.dtype)
        if isinstance(given, np.generic):
            if not _scalar_fits(given, parameter):
                remedy = f"declare it as {wanted}" if parameter.lanes == 1 else "pass its parts one by one"
                raise KernelError(f"the argument `{name}` is the {given.dtype} {given}, {takes}; {remedy}")
        elif not _alike(given, wanted):
            mismatch = f"the argument `{name}` holds {given}, {takes}; declare it as {wanted}"
            if wanted.kind == "f" or wanted.itemsize > given.itemsize > 2:
                raise KernelError(mismatch)
            doubts.append(mismatch)
    return doubts


def _alike(one: np.dtype, other: np.dtype) -> bool:
    return one == other or (one.kind in "iu" and other.kind in "iu" and one.itemsize == other.itemsize)


def _scalar_fits(given: np.generic, parameter: Parameter) -> bool:
    """The sign of an integer type matters only if it changes the value."""
    wanted = np.dtype(parameter.dtype)
    return (
        parameter.lanes == 1
        and _alike(given.dtype, wanted)
        and (given.dtype == wanted or given.view(wanted).item() == given.item())
    )
