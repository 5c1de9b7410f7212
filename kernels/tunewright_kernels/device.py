"""The little that kernels need from a device, whatever its backend."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

MAX_CACHED_KERNELS = 256
CUDA_LOCAL_ARRAY_BYTES = 48 * 1024

# Handles that only the device that made them can use.
Buffer: TypeAlias = Any
Kernel: TypeAlias = Any


@dataclass(frozen=True)
class DeviceInfo:
    """A device's identity and limits, as plain JSON values."""

    id: str
    kind: str
    """Equal for devices whose timings may compete; profiles are filed under it."""
    backend: str
    name: str
    vendor: str
    driver: str
    type: str
    """One of "gpu", "cpu" and "other"."""
    compute_units: int
    max_group_size: int
    local_memory_bytes: int
    global_memory_bytes: int
    max_buffer_bytes: int
    vector_bytes: int
    """The width of a vector register."""
    shares_host_memory: bool
    dtypes: tuple[str, ...]
    tensor_cores: bool = False
    """Whether kernels can use NVIDIA's float16 matrix instructions (compute capability 8.0 or later)."""
    compute_capability: int = 0
    """On CUDA, 90 for 9.0 and so on."""
    card: str = ""
    """Names the physical GPU alike in every process of a machine. Empty where the driver does not say."""
    cache_bytes: int = 0
    """The last cache before memory: a GPU's L2."""
    max_clock_mhz: int = 0
    max_memory_clock_mhz: int = 0
    measures_power: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtypes", tuple(self.dtypes))  # JSON hands back a list

    @property
    def local_array_bytes(self) -> int:
        """The local memory that a source may declare. On CUDA, the rest can only be a launch's scratch."""
        if self.backend == "cuda":
            return min(self.local_memory_bytes, CUDA_LOCAL_ARRAY_BYTES)
        return self.local_memory_bytes


@dataclass(frozen=True)
class Dispatch:
    """One launch with every size worked out."""

    kernel: Kernel
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    arguments: tuple[str | np.generic, ...]
    """A scalar, or the name of a buffer or a NumPy scalar that the caller passes."""
    scratch_bytes: int = 0


class Device(ABC):
    """Commands run in the order given. Not safe to share between threads without a lock."""

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self._kernels: OrderedDict[object, Kernel] = OrderedDict()

    def build(self, source: str, entry: str) -> Kernel:
        """Compile a kernel, or reuse a recent one. Raises BuildError."""
        key = (source, entry)
        if key not in self._kernels:
            self._kernels[key] = self._compile(source, entry)
            if len(self._kernels) > MAX_CACHED_KERNELS:
                self._kernels.popitem(last=False)
        self._kernels.move_to_end(key)
        return self._kernels[key]

    def precompile(self, source: str, entry: str) -> None:
        """Leaves the kernel's binary in the cache on disk, using the device as little as possible."""
        self.build(source, entry)

    def warm(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> bool:
        """Makes the driver finish and cache whatever it compiles only at launch.

        False if a kernel is left running, so that the process is of no more use.
        """
        return True

    @abstractmethod
    def _compile(self, source: str, entry: str) -> Kernel: ...

    @abstractmethod
    def allocate(self, size_bytes: int) -> Buffer:
        """Memory that is freed once the handle and the commands that use it are gone."""

    @abstractmethod
    def write(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        """Copy a contiguous array in. The array may be changed as soon as this returns."""

    @abstractmethod
    def read(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        """Wait for earlier commands, then copy out into a contiguous array."""

    @abstractmethod
    def fill(self, buffer: Buffer, value: np.generic) -> None:
        """Set every element."""

    @abstractmethod
    def launch(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        """Start the kernels without waiting for them."""

    @abstractmethod
    def time_ms(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> float:
        """Run the kernels; give the device's time from the first one's start to the last one's end."""

    @abstractmethod
    def finish(self) -> None:
        """Wait for every command."""
