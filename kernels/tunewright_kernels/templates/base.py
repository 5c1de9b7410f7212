"""What a tunable kernel has to describe."""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from os import PathLike
from typing import Any, Self

import numpy as np

from ..backends.device import DeviceInfo
from ..backends.dtypes import as_dtype, is_bfloat16
from ..errors import InvalidConfiguration, UnsupportedError
from ..expressions import parse
from ..tuning_space import TuningSpace
from .recipe import Recipe
from .workload import Workload

# Stored in 16 bits, and computed as float32.
HALF_DTYPES = ("float16", "bfloat16")
# Kernels count in int32, and step a little past the end before they stop.
MAX_ELEMENTS = 2**31 - 2**20
ARANGE, GIVEN = "arange", "given"


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    dtype: Any
    """NumPy's name for it, or the type itself for a struct."""
    output: bool = False
    """Whether `Library.run` returns it."""
    fill: float | str | None = None
    """What it starts with unless it is passed: a number, ARANGE, or GIVEN if it has to be passed."""
    guarded: bool = True
    """Whether it may be made longer, to show a write past its end. Constant memory has no room for that."""

    def starting_values(self) -> np.generic | np.ndarray:
        """One value for all elements, or the whole array."""
        if self.fill == ARANGE:
            return np.arange(math.prod(self.shape)).astype(self.dtype).reshape(self.shape)
        if (dtype := np.dtype(self.dtype)).names:
            return np.zeros(self.shape, dtype)
        return dtype.type(float(self.fill or 0) if is_bfloat16(dtype) else self.fill or 0)


@dataclass(frozen=True)
class Product:
    """A template's work as a product of two operands, which a vendor's BLAS can do in its place."""

    factors: tuple[str, str]
    output: str
    layout: str = "nn"
    """`t` marks a factor as stored transposed."""
    relu: bool = False


class Template(ABC):
    """A tunable kernel. The keyword arguments of a subclass's `__init__` are settings in a search file."""

    name: str
    """What its profiles are filed under."""
    size_names: tuple[str, ...]
    dtypes: tuple[str, ...]
    """The first is the default."""
    backend: str | None = None
    """"opencl" or "cuda" if its source is in that language; None if it is written for the preludes."""
    files: Sequence[str | PathLike[str]] = ()
    """The absolute paths of the files that it reads, to be sent to the workers and guarded on `resume`."""
    rate: str | None = None
    """The metric that its workload gives beside the time: "gflops" or "gbps"."""
    product: Product | None = None

    @abstractmethod
    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        """What is worth trying on this device, for this shape or (with None) for any."""

    @abstractmethod
    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        """How to run a configuration, in or out of the space. Raises InvalidConfiguration."""

    @abstractmethod
    def operands(self, dtype: str, sizes: Mapping[str, int]) -> dict[str, Operand]:
        """Every input and output buffer."""

    @abstractmethod
    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        """Inputs and a reference on which any skipped work shows."""

    def check_strides(self, sizes: Mapping[str, int], strides: Any) -> None:
        """Raises InvalidConfiguration unless it can run on operands that are placed so."""
        raise InvalidConfiguration(f"{self.name} takes no strides")

    def check_dtype(self, dtype: str, info: DeviceInfo | None = None) -> None:
        if dtype not in self.dtypes:
            raise UnsupportedError(f"{self.name} has no {dtype} kernel; use {' or '.join(self.dtypes)}")
        as_dtype(dtype)  # so that all that follows may give NumPy its name
        if info is not None and dtype not in info.dtypes and np.dtype(dtype).kind not in "iu":
            raise UnsupportedError(f"{info.name} lacks {dtype}; it has {', '.join(info.dtypes)}")

    def check_sizes(self, sizes: Mapping[str, int]) -> None:
        if set(sizes) != set(self.size_names):
            raise UnsupportedError(
                f"{self.name} takes the sizes {', '.join(self.size_names)}; got {', '.join(sizes) or 'none'}"
            )
        for name, size in sizes.items():
            if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
                raise UnsupportedError(f"{name} must be a whole number of at least 1; got {size!r}")


class ConfigurableTemplate(Template):
    """One whose operands, scalars or reference may depend on the configuration.

    Until it is `configured`, it describes only the operands and scalars that do not.
    """

    data_names: frozenset[str] = frozenset()
    """The parameters that they depend on."""
    data_values: Mapping[str, Any] | None = None
    """The values of those, once it is configured."""
    reads_its_data: bool = False
    """Whether its inputs may hold indices or counts, so that it is safe to run on no others."""

    def configured(self, params: Mapping[str, Any]) -> Self:
        bound = copy.copy(self)
        bound.data_values = {name: params[name] for name in sorted(self.data_names) if name in params}
        return bound

    def is_guarded(self, name: str) -> bool:
        """As in `Operand`, for an input whose length only the workload knows."""
        return True

    def can_work_out(self, *expressions: str) -> bool:
        return self.data_values is not None or all(
            self.data_names.isdisjoint(parse(text).names) for text in expressions
        )

    @abstractmethod
    def scalars(self, sizes: Mapping[str, int]) -> dict[str, np.generic]:
        """Those of its workload, without the cost of making that."""


def type_defines(dtype: str) -> dict[str, int | str]:
    """What the preludes need to know of a type."""
    real = {"float32": "float", "float64": "double", "int32": "int", "int64": "int64"}
    return {
        "REAL": real["float32" if dtype in HALF_DTYPES else dtype],
        "HALF_STORAGE": int(dtype in HALF_DTYPES),
        "BFLOAT_STORAGE": int(dtype == "bfloat16"),
    }


@functools.cache
def read_source(*names: str) -> str:
    """These files as one text, which needs no include path. A name without a suffix is a .cl file's."""
    folder = resources.files(__package__) / "sources"
    files = [name if "." in name else f"{name}.cl" for name in names]
    return "\n".join((folder / file).read_text(encoding="utf-8") for file in files)


def describe_allowed(values: range | tuple[Any, ...]) -> str:
    if isinstance(values, tuple):
        return f"one of {', '.join(map(str, values))}"
    kind = "a whole number" if values.step == 1 else f"a multiple of {values.step}"
    return f"{kind} from {values[0]} to {values[-1]}"
