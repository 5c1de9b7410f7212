"""The little that kernels need from a device, whatever its backend."""

import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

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
    """The last cache before memory: a GPU's L2. 0 where the driver's figure cannot be trusted."""
    max_clock_mhz: int = 0
    max_memory_clock_mhz: int = 0
    measures_power: bool = False
    former_kind: str = ""
    """What earlier releases filed its profiles under, if that differs from `kind`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtypes", tuple(self.dtypes))  # JSON hands back a list

    @property
    def kinds(self) -> tuple[str, ...]:
        """What its profiles may be filed under, the present name first."""
        return (self.kind, self.former_kind) if self.former_kind else (self.kind,)

    @property
    def local_array_bytes(self) -> int:
        """The local memory that a source may declare. On CUDA, the rest can only be a launch's scratch."""
        if self.backend == "cuda":
            return min(self.local_memory_bytes, CUDA_LOCAL_ARRAY_BYTES)
        return self.local_memory_bytes


@dataclass(frozen=True)
class LocalMemory:
    size_bytes: int


@dataclass(frozen=True)
class Image:
    """Stands in for the buffer of that name. `stage` and `unstage` copy between them."""

    name: str
    dtype: str
    sides: tuple[int, ...]
    """The width first."""
    channels: int
    normalized: bool
    output: bool


@dataclass(frozen=True)
class Sampler:
    filter: str
    address: str
    normalized: bool


Argument: TypeAlias = str | np.generic | LocalMemory | Image | Sampler


@dataclass(frozen=True)
class Dispatch:
    """One launch with every size worked out."""

    kernel: Kernel
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    arguments: tuple[Argument, ...]
    """A scalar, or the name of a buffer or a NumPy scalar that the caller passes."""
    scratch_bytes: int = 0
    names: tuple[str, ...] = ()
    """What the recipe calls each argument, for messages."""
    options: tuple[str, ...] = ()
    """The compiler's."""
    symbols: tuple[tuple[str, int], ...] = ()
    """CUDA's `__constant__` variables, with the bytes that `stage` copies from the caller's of that name."""

    @cached_property
    def unbound(self) -> tuple[tuple[int, Argument], ...]:
        """The arguments that a launch has to look at, with their places: all but the plain numbers."""
        return tuple((at, item) for at, item in enumerate(self.arguments) if not isinstance(item, np.number))

    @cached_property
    def images(self) -> tuple[Image, ...]:
        return tuple(item for item in self.arguments if type(item) is Image)


@dataclass(frozen=True)
class Parameter:
    """One of a kernel's parameters, as its compiler sees it."""

    kind: Literal["buffer", "scalar", "local", "image", "sampler"]
    spelling: str
    """Its type, for messages."""
    dtype: str | None = None
    """Of the scalar or the elements. None for a type that NumPy lacks, such as a struct."""
    lanes: int = 1


@dataclass(frozen=True)
class View:
    """Where an array's elements lie in a buffer. The strides and the offset count elements."""

    buffer: Buffer
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]
    offset: int = 0
    lender: Any = None
    """What keeps another library's memory alive; None for the device's own."""
    writable: bool = True
    aligned: bool = True
    """Whether the buffer starts where the widest vector may be read."""


class Loans:
    """Keeps other libraries' arrays alive while queued work uses them: a pool would hand their memory out."""

    def __init__(self, is_done: Callable[[Any], bool]) -> None:
        self._is_done = is_done
        self._held: deque[tuple[Any, Sequence[Any]]] = deque()
        self._lock = threading.Lock()

    def hold(self, lenders: Sequence[Any], until: Any) -> None:
        """`until` is the event after that work."""
        self.hand_back()
        self._held.append((until, lenders))

    def hand_back(self) -> None:
        with self._lock:
            while self._held and self._is_done(self._held[0][0]):
                self._held.popleft()


class Device(ABC):
    """Commands run in the order given. Not safe to share between threads without a lock."""

    gated = True
    """Whether a timed run's launches are held back until all are queued, where that is a choice."""

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self._kernels: OrderedDict[object, Kernel] = OrderedDict()

    def build(self, source: str, entry: str, *options: str) -> Kernel:
        """Compile a kernel, or reuse a recent one. Raises BuildError."""
        key = (source, entry, options)
        if key not in self._kernels:
            self._kernels[key] = self._compile(source, entry, *options)
            if len(self._kernels) > MAX_CACHED_KERNELS:
                self._kernels.popitem(last=False)
        self._kernels.move_to_end(key)
        return self._kernels[key]

    def precompile(self, source: str, entry: str, *options: str) -> None:
        """Leaves the kernel's binary in the cache on disk, using the device as little as possible."""
        self.build(source, entry, *options)

    def parameters(self, source: str, entry: str, *options: str) -> Sequence[Parameter] | None:
        """None where the compiler does not tell."""
        return None

    def warm(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> bool:
        """Makes the driver finish and cache whatever it compiles only at launch.

        False if a kernel is left running, so that the process is of no more use.
        """
        return True

    def stage(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:  # noqa: B027
        """Copies buffers to where these kernels read them: images and constant memory."""

    def unstage(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:  # noqa: B027
        """Copies the images that are outputs back."""

    def usage(self, kernel: Kernel) -> Mapping[str, int]:
        """A thread's `registers` and `spill_bytes`, where the compiler tells them."""
        return {}

    def copy(self, to: Buffer, source: Buffer, size_bytes: int) -> None:
        """From the start of one buffer to the start of another."""
        content = np.empty(size_bytes, np.uint8)
        self.read(source, content)
        self.write(to, content)

    def time_queued_ms(self, enqueue: Callable[[], object]) -> float:
        """The time of the commands that `enqueue` gives."""
        self.finish()
        started = time.perf_counter()
        enqueue()
        self.finish()
        return 1e3 * (time.perf_counter() - started)

    def borrow(self, array: Any) -> View | None:
        """Another library's array where it lies; None unless it is in this backend's kind of memory.

        Raises ValueError for one of another device or context.
        """
        return None

    def using(self, lenders: Sequence[Any]) -> AbstractContextManager[None]:
        """Orders the commands within it among the lenders' own, and keeps their memory until those end."""
        return nullcontext()

    def like(self, lender: Any, view: View) -> Any:
        """The view as an array of the lender's own class; None where the backend cannot make one."""
        return None

    def lend(self, view: View, stream: int | None, **options: Any) -> Any:
        """A DLPack capsule, for the arguments of `__dlpack__`."""
        raise BufferError(f"DLPack cannot name the memory of {self.info.name}")

    def dlpack_device(self) -> tuple[int, int]:
        raise BufferError(f"DLPack cannot name the memory of {self.info.name}")

    def locate(self, buffer: Buffer) -> tuple[int, int]:
        """A number for the memory that the buffer is part of, and its start there in bytes."""
        return id(buffer), 0

    @abstractmethod
    def _compile(self, source: str, entry: str, *options: str) -> Kernel: ...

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
