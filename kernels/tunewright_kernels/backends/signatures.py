"""Makes a compiler tell the types behind a kernel's typedefs, macros and templates."""

import re
from collections.abc import Sequence

from .device import Parameter

_ELEMENTS = {
    **{"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16", "int": "int32"},
    **{"uint": "uint32", "long": "int64", "ulong": "uint64"},
    **{"half": "float16", "float": "float32", "double": "float64"},
}
# By name, the type of the elements and their number.
OPENCL_TYPES = {
    f"{name}{lanes if lanes > 1 else ''}": (dtype, lanes)
    for name, dtype in _ELEMENTS.items()
    for lanes in (1, 2, 3, 4, 8, 16)
}
_CUDA_TYPES = {
    **{"char": ("int8", 1), "signed char": ("int8", 1), "bool": ("uint8", 1), "__half": ("float16", 1)},
    "__nv_bfloat16": ("bfloat16", 1),
    **{"long long": ("int64", 1), "unsigned long long": ("uint64", 1)},
    **{
        re.sub("^u", "unsigned ", name) if lanes == 1 else name: (dtype, lanes)
        for name, (dtype, lanes) in OPENCL_TYPES.items()
        if dtype != "float16" and lanes <= 4
    },
}
_POINTER = 1000
CUDA_PROBE = "\n".join(
    [
        "\n\nstruct __half;\nstruct __nv_bfloat16;",
        "template <class T> struct tunewright_code { enum { value = 0 }; };",
        *(
            f"template <> struct tunewright_code<{name}> {{ enum {{ value = {code} }}; }};"
            for code, name in enumerate(_CUDA_TYPES, 1)
        ),
        *(
            f"template <class T> struct tunewright_code<{form}> "
            f"{{ enum {{ value = {added} + tunewright_code<T>::value % {_POINTER} }}; }};"
            for form, added in (("T*", _POINTER), ("const T", 0), ("volatile T", 0), ("const volatile T", 0))
        ),
        "template <int...> struct tunewright_codes {};",
        "template <class... T> __device__ tunewright_codes<tunewright_code<T>::value...> "
        "tunewright_codes_of(void (*)(T...));",
        "template <class T> __global__ void tunewright_signature() {}\n",
    ]
)


def cuda_probe_entry(entry: str) -> str:
    """A kernel of CUDA_PROBE, whose mangled name holds a code for each of the entry's parameters."""
    return f"tunewright_signature<decltype(tunewright_codes_of({entry}))>"


def cuda_parameters(symbol: str) -> list[Parameter]:
    known, parameters = [("a struct or another type", (None, 1)), *_CUDA_TYPES.items()], []
    for code in re.findall(r"Li(\d+)E", symbol):
        is_pointer, place = divmod(int(code), _POINTER)
        name, (dtype, lanes) = known[place]
        spelling = (f"{name}*" if dtype else "a pointer") if is_pointer else name
        parameters.append(Parameter("buffer" if is_pointer else "scalar", spelling, dtype, lanes))
    return parameters


def opencl_probe(typedefs: Sequence[str]) -> str:
    """A kernel for each, whose required group size is 1 more than the type's place from 1 in OPENCL_TYPES.

    That size can be asked for without a launch.
    """
    lines = ["\n"]
    for number, typedef in enumerate(typedefs):
        lines.append("__kernel __attribute__((reqd_work_group_size(1")
        for code, (name, (dtype, _)) in enumerate(OPENCL_TYPES.items(), 1):
            extension = {"float16": "defined(cl_khr_fp16)", "float64": "defined(cl_khr_fp64)"}.get(dtype, "1")
            lines += [
                f"#if {extension}",
                f"+ {code} * __builtin_types_compatible_p({typedef}, {name})",
                "#endif",
            ]
        lines.append(f", 1, 1))) void tunewright_type_{number}(void) {{}}")
    return "\n".join(lines) + "\n"
