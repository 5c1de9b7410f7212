"""Vendors' libraries, which compete with the tuned kernels as the profile `{"vendor": NAME}`.

Importing this package loads no backend and none of those libraries.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

_GEMMS = ("gemm_nn", "gemm_nt", "gemm_tn", "gemm_tt")
_PRODUCTS = (*_GEMMS, "reduce_1d", "reduce_2d_rows", "reduce_2d_cols")


class Vendor(NamedTuple):
    routine: str
    """MODULE:CLASS in this package."""
    operations: tuple[str, ...]
    dtypes: tuple[str, ...]


# Only cuBLAS sums 16-bit types in float32, as the built-in kernels do.
VENDORS = {
    "openblas": Vendor("openblas:OpenBlas", _PRODUCTS, ("float32", "float64")),
    "mkl": Vendor("mkl:Mkl", _PRODUCTS, ("float32", "float64")),
    "clblast": Vendor("clblast:ClBlast", _GEMMS, ("float32", "float64")),
    "cublas": Vendor("cublas:CuBlas", _GEMMS, ("float16", "bfloat16", "float32", "float64")),
}
NAMES = tuple(VENDORS)


def supports(name: str, operation: str, dtype: str) -> bool:
    """Whether the library `name` computes the operation in this type, wherever it is installed."""
    return name in VENDORS and operation in VENDORS[name].operations and dtype in VENDORS[name].dtypes


def is_vendor(params: Mapping[str, Any]) -> bool:
    """Whether a profile names a vendor's library, and not a kernel's parameters."""
    return params.keys() == {"vendor"}
