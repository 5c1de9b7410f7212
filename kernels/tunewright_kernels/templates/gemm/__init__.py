"""C = relu(alpha A B + beta C + bias), row-major, in four layouts."""

import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field

from ...backends.device import DeviceInfo
from ...errors import UnsupportedError
from ..base import Operand, Product, Template, TuningSpace
from ..recipe import Recipe
from ..workload import Workload
from .recipe import Epilogue, gemm_recipe
from .space import gemm_space
from .strides import Strides
from .workload import gemm_workload

# The first letter is t if A is stored k x m, and the second if B is stored n x k.
Layout = Literal["nn", "nt", "tn", "tt"]
LAYOUTS = get_args(Layout)
TYPICAL_SIZES = {"m": 1024, "n": 1024, "k": 1024}


class Gemm(Template):
    size_names = ("m", "n", "k")
    dtypes = ("float32", "float64", "float16", "bfloat16")
    rate = "gflops"

    def __init__(self, layout: str, epilogue: Epilogue) -> None:
        self.name = f"gemm_{layout}"
        self.layout, self.epilogue = layout, epilogue
        self.product = Product(("a", "b"), "c", layout, epilogue.relu)

    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        self.check_dtype(dtype, info)
        if sizes is not None:
            self.check_sizes(sizes)
        m, n, k = (int((sizes or TYPICAL_SIZES)[name]) for name in self.size_names)
        return gemm_space(info, dtype, self.layout, m, n, k, any_shape=sizes is None)

    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        self.check_dtype(dtype)
        return gemm_recipe(params, dtype, self.layout, self.epilogue)

    def check_strides(self, sizes: Mapping[str, int], strides: Strides) -> None:
        strides.check(int(sizes["m"]), int(sizes["n"]))

    def operands(self, dtype: str, sizes: Mapping[str, int]) -> dict[str, Operand]:
        m, n, k = (int(sizes[name]) for name in self.size_names)
        shapes: dict[str, tuple[int, ...]] = {
            "a": (k, m) if self.layout[0] == "t" else (m, k),
            "b": (n, k) if self.layout[1] == "t" else (k, n),
            "c": (m, n),
        }
        if self.epilogue.beta:
            shapes["addend"] = (m, n)
        if self.epilogue.bias:
            shapes["bias"] = (n,)
        return {name: Operand(shape, dtype) for name, shape in shapes.items()}

    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        m, n, k = (int(sizes[name]) for name in self.size_names)
        return gemm_workload(dtype, self.layout, self.epilogue, m, n, k, rng)


def gemm_template(
    layout: Annotated[
        Layout, Field(description="`t` marks A, then B, as stored transposed. `profile` takes a list too.")
    ] = "nn",
    *,
    alpha: Annotated[float, Field(description="Scales the product.")] = 1.0,
    beta: Annotated[float, Field(description="Scales the C that is added.")] = 0.0,
    bias: Annotated[bool, Field(description="Adds a row of biases.")] = False,
    relu: Annotated[bool, Field(description="Clips the result at zero.")] = False,
) -> Template:
    """`gemm_<layout>`, checked and timed with this epilogue. Its configurations serve any other."""
    if layout not in LAYOUTS:
        raise UnsupportedError(f"layout must be one of {', '.join(LAYOUTS)}; got {layout!r}")
    if not (math.isfinite(alpha) and math.isfinite(beta)):
        raise UnsupportedError(f"alpha and beta must be finite; got {alpha} and {beta}")
    return _shared(layout, Epilogue(float(alpha), float(beta), bool(bias), bool(relu)))


_shared = functools.cache(Gemm)  # plans are cached by template
