"""NVIDIA GPUs through CUDA. The only module that imports CuPy."""

import ctypes
import functools
import sys
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from ..errors import (
    BuildError,
    DescriptionError,
    DeviceFault,
    InvalidConfiguration,
    KernelError,
    NoDeviceError,
    UnsupportedError,
)
from . import dlpack, nvrtc, signatures
from .device import Buffer, Device, DeviceInfo, Dispatch, Kernel, Loans, Parameter, View
from .sensors import sensors_of
from .views import extent

FILL_GROUP_SIZE = 256
_CUDA_ERRORS = (driver.CUDADriverError, runtime.CUDARuntimeError)
# Status codes, which the driver and the runtime share.
_OUT_OF_MEMORY, _FOREIGN_HANDLE = 2, 400
_REFUSED_LAUNCH = (1, 9, 701, 912)  # invalid value, invalid configuration, out of resources, cluster size
_BAD_IMAGE = (200, 209, 218, 222, 500)  # invalid, for another GPU, bad PTX, PTX too new, name not found
# CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, on top of the default mode, which has no TF32.
_CUBLAS_FULL_PRECISION = 16
# What DLPack calls the default stream, and a consumer that waits by itself.
_LEGACY_STREAM, _NO_STREAM = 1, -1
_VECTOR_BYTES = 16


def list_devices() -> list[DeviceInfo]:
    try:
        return [_describe(index) for index in range(runtime.getDeviceCount())]
    except (RuntimeError, NoDeviceError):  # no driver, one too old, every GPU hidden, or no NVRTC
        return []


def _describe(index: int) -> DeviceInfo:
    properties = runtime.getDeviceProperties(index)
    name = properties["name"].decode().strip()
    major, minor = divmod(runtime.driverGetVersion(), 1000)
    card = _card(index, is_slice=" MIG " in name)
    sensors = sensors_of(card)
    return DeviceInfo(
        id=f"cuda:{index}",
        kind=f"cuda:{name}",
        backend="cuda",
        name=name,
        vendor="NVIDIA",
        driver=f"CUDA {major}.{minor // 10}, NVRTC {nvrtc.version()}",
        type="gpu",
        compute_units=properties["multiProcessorCount"],
        max_group_size=properties["maxThreadsPerBlock"],
        local_memory_bytes=max(properties["sharedMemPerBlock"], properties["sharedMemPerBlockOptin"]),
        global_memory_bytes=properties["totalGlobalMem"],
        max_buffer_bytes=properties["totalGlobalMem"],
        vector_bytes=4,
        shares_host_memory=bool(properties["integrated"]),
        dtypes=("float16", "bfloat16", "float32", "int32", "int64", "float64"),
        tensor_cores=properties["major"] >= 8,
        compute_capability=10 * properties["major"] + properties["minor"],
        card=card,
        cache_bytes=properties["l2CacheSize"],
        max_clock_mhz=runtime.deviceGetAttribute(runtime.cudaDevAttrClockRate, index) // 1000,
        max_memory_clock_mhz=runtime.deviceGetAttribute(runtime.cudaDevAttrMemoryClockRate, index) // 1000,
        measures_power=bool(sensors and sensors.measures_power),
    )


def _card(index: int, is_slice: bool) -> str:
    """As `nvidia-smi -L` names it. CuPy lacks this call, the one that tells a card's MIG slices apart."""
    library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    device, found = ctypes.c_int(), ctypes.create_string_buffer(16)
    if library.cuDeviceGet(ctypes.byref(device), index) or library.cuDeviceGetUuid_v2(found, device):
        return ""
    return f"{'MIG' if is_slice else 'GPU'}-{uuid.UUID(bytes=found.raw)}"


def device_of_stream(stream: Any) -> str:
    """The id of the GPU that CuPy's or PyTorch's stream names; else that of the thread's current one."""
    index = getattr(stream, "device_id", getattr(stream, "device_index", -1))
    return f"cuda:{index if index >= 0 else runtime.getDevice()}"


@dataclass(frozen=True, eq=False)
class _Buffer:
    memory: Any
    address: np.uint64
    size_bytes: int


@dataclass(eq=False)
class _Module:
    handle: Any
    binary: nvrtc.Binary
    _symbols: dict[str, tuple[int, int] | None] = field(default_factory=dict)

    def symbol(self, name: str) -> tuple[int, int] | None:
        """A variable's address and size."""
        if name not in self._symbols:
            size = self.binary.symbol_bytes(name)
            self._symbols[name] = (int(self.handle.get_global_var(name)), size) if size else None
        return self._symbols[name]


@dataclass
class _Kernel:
    function: Any
    name: str
    parameters: list[tuple[str, int]] | None
    usage: Mapping[str, int]
    module: _Module | None = None
    allowed_scratch_bytes: int = 0
    checked_types: tuple[type, ...] | None = None

    def check(self, arguments: Sequence[np.generic], names: Sequence[str]) -> None:
        """CuPy would pass anything, and the kernel would read what lies beyond or between."""
        if self.parameters is None or (types := tuple(map(type, arguments))) == self.checked_types:
            return
        if len(arguments) != len(self.parameters):
            raise DescriptionError(
                f"{self.name} takes {len(self.parameters)} arguments, not {len(arguments)}"
            )
        for number, (argument, (kind, size)) in enumerate(zip(arguments, self.parameters, strict=True), 1):
            if size != argument.nbytes or (kind != "b" and (kind == "f") != (argument.dtype.kind == "f")):
                integer = "a pointer or an integer" if size == 8 else "an integer"
                wanted = {"b": "a value", "f": "a floating-point number"}.get(kind, integer)
                given = "a buffer or uint64" if argument.dtype == np.uint64 else argument.dtype
                given = f"{argument.nbytes} bytes" if argument.dtype.names else given
                raise DescriptionError(
                    f"argument {number} of {self.name} is {wanted} of {size} bytes; got {given}"
                    + (f" as `{names[number - 1]}`" if names else "")
                )
        self.checked_types = types


class _ForeignStream:
    """A stream in any library's form, for CuPy to wrap."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream  # which must outlive its use
        if hasattr(stream, "__cuda_stream__"):
            self._address = stream.__cuda_stream__()[1]
        else:
            self._address = getattr(stream, "cuda_stream", stream)  # as in PyTorch
        if type(self._address) is not int or self._address < 0:
            raise TypeError(f"stream must be a CUDA stream or its address; got {stream!r}")

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._address


class CudaDevice(Device):
    """Everything runs on one stream, so that freed memory is reused in order.

    It makes its context on first use, since a process that only compiles needs none.
    """

    def __init__(self, info: DeviceInfo, stream: Any = None) -> None:
        """`stream` is an application's; without it, the default stream is used."""
        super().__init__(info)
        self._index = int(info.id.removeprefix("cuda:"))
        self._stream = cupy.cuda.Stream.null
        self._loans = Loans(lambda event: event.done)
        # Kernels of one source share its `__device__` variables.
        self._modules: weakref.WeakValueDictionary[tuple[bytes, str], _Module] = weakref.WeakValueDictionary()
        if stream is not None:
            self._adopt(stream)

    def _adopt(self, stream: Any) -> None:
        with self._selected():
            self._stream = cupy.cuda.Stream.from_external(_ForeignStream(stream))
            try:
                self._mark()
            except runtime.CUDARuntimeError as error:
                if error.status != _FOREIGN_HANDLE:
                    raise
                raise ValueError(
                    f"the stream is not one of {self.info.id}; name its GPU as `device`"
                ) from None

    @functools.cached_property
    def _context(self) -> int:
        def primary() -> int:
            runtime.setDevice(self._index)
            return int(driver.ctxGetCurrent())

        # A thread of its own, as going back to GPU 0 afterwards would make a context there.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(primary).result()
            except _CUDA_ERRORS as error:
                raise NoDeviceError(f"cannot open {self.info.id} ({self.info.name}): {error}") from None

    @functools.cached_property
    def _pool(self) -> Any:
        return cupy.cuda.MemoryPool()

    @functools.cached_property
    def _events(self) -> tuple[Any, Any]:
        return cupy.cuda.Event(), cupy.cuda.Event()

    @functools.cached_property
    def _gate(self) -> ctypes.c_int:
        address = runtime.hostAlloc(4, runtime.hostAllocMapped)
        weakref.finalize(self, runtime.freeHost, address).atexit = False
        return ctypes.c_int.from_address(address)

    @functools.cached_property
    def _support(self) -> dict[str, Any]:
        source = (resources.files("tunewright_kernels") / "templates/sources/cuda_support.cu").read_text(
            "utf-8"
        )
        return {entry: self._compile(source, entry).function for entry in ("fill", "wait_for_host")}

    def precompile(self, source: str, entry: str, *options: str) -> None:
        nvrtc.compile_kernel(source, entry, self.info.compute_capability, *options)

    def parameters(self, source: str, entry: str, *options: str) -> Sequence[Parameter] | None:
        """PTX alone cannot tell a pointer from an integer, nor what it points to."""
        probe = source + signatures.CUDA_PROBE, signatures.cuda_probe_entry(entry)
        try:
            return signatures.cuda_parameters(
                nvrtc.compile_kernel(*probe, self.info.compute_capability, *options).symbol
            )
        except BuildError:  # as for a mangled entry, whose sizes are still checked at the launch
            return None

    def _compile(self, source: str, entry: str, *options: str) -> Kernel:
        binary = nvrtc.compile_kernel(source, entry, self.info.compute_capability, *options)
        usage = {"registers": binary.registers, "spill_bytes": binary.spill_bytes}
        known = {name: amount for name, amount in usage.items() if amount is not None}
        with self._selected():
            try:
                if (module := self._modules.get(key := (binary.image, binary.ptx))) is None:
                    module = _Module(cupy.cuda.Module(), binary)
                    module.handle.load(binary.image)
                    self._modules[key] = module
                function = module.handle.get_function(binary.symbol)
                return _Kernel(function, entry, binary.parameters, known, module)
            except driver.CUDADriverError as error:
                if error.status in _BAD_IMAGE:
                    raise BuildError(f"{entry} does not load: {error}", str(error)) from None
                raise

    def usage(self, kernel: Kernel) -> Mapping[str, int]:
        return kernel.usage

    def allocate(self, size_bytes: int) -> Buffer:
        with self._selected(), self._stream:
            try:
                memory = self._pool.malloc(max(size_bytes, 1))
            except MemoryError as error:
                raise UnsupportedError(
                    f"{self.info.name} cannot allocate {size_bytes:,} bytes: {error}"
                ) from None
        return _Buffer(memory, np.uint64(memory.ptr), size_bytes)

    def write(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        address = _address(buffer, array, offset_bytes)
        self._copy(address, array.ctypes.data, array.nbytes, runtime.memcpyHostToDevice)
        self.finish()  # a copy from pinned memory would go on reading it

    def read(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        address = _address(buffer, array, offset_bytes)
        self._copy(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost)
        self.finish()

    def copy(self, to: Buffer, source: Buffer, size_bytes: int) -> None:
        self._copy(int(to.address), int(source.address), size_bytes, runtime.memcpyDeviceToDevice)

    def fill(self, buffer: Buffer, value: np.generic) -> None:
        if not (size_bytes := buffer.size_bytes - buffer.size_bytes % value.nbytes):
            return
        pattern = np.full(16 // value.nbytes, value).view(np.uint8)
        with self._selected():
            if (pattern == pattern[0]).all():
                runtime.memsetAsync(int(buffer.address), int(pattern[0]), size_bytes, self._stream.ptr)
                return
            groups = -(-size_bytes // (16 * FILL_GROUP_SIZE))
            arguments = (buffer.address, np.uint64(size_bytes), *pattern.view(np.uint64))
            self._support["fill"]((groups,), (FILL_GROUP_SIZE,), arguments, 0, self._stream)

    def stage(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        for name, size_bytes in dict(pair for each in dispatches for pair in each.symbols).items():
            with self._selected():
                places = set(filter(None, (each.kernel.module.symbol(name) for each in dispatches)))
            if not places:
                raise DescriptionError(
                    f"the source has no `__constant__` variable `{name}` outside a namespace"
                )
            for address, room in places:
                if size_bytes > room:
                    raise DescriptionError(
                        f"the argument `{name}` has {size_bytes:,} bytes, and that variable has {room:,}"
                    )
                symbol = _Buffer(None, np.uint64(address), room)
                if isinstance(given := buffers[name], np.generic):
                    self.write(symbol, np.frombuffer(given.tobytes(), np.uint8))
                else:
                    self.copy(symbol, given, size_bytes)

    def launch(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        with self._selected():
            for dispatch in dispatches:
                self._enqueue(dispatch, buffers)

    def time_ms(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> float:
        return self.time_queued_ms(functools.partial(self.launch, dispatches, buffers))

    def time_queued_ms(self, enqueue: Callable[[], object]) -> float:
        """The GPU's time for what `enqueue` puts on the stream, without the host's gaps."""
        with self._selected():
            (started, ended), gate, wait_for_host = self._events, self._gate, self._support["wait_for_host"]
            gate.value = 0
            try:
                wait_for_host((1,), (1,), (np.uint64(ctypes.addressof(gate)),), 0, self._stream)
                started.record(self._stream)
                enqueue()
                ended.record(self._stream)
            finally:
                gate.value = 1
            ended.synchronize()
            return max(float(cupy.cuda.get_elapsed_time(started, ended)), 1e-6)

    def finish(self) -> None:
        with self._selected():
            self._stream.synchronize()
            self._loans.hand_back()

    def borrow(self, array: Any) -> View | None:
        kind, number = place = dlpack.device_of(array)
        if kind not in (dlpack.CUDA, dlpack.MANAGED):
            return None
        if number != self._index:
            raise ValueError(f"is on {dlpack.describe_place(place)}, and this Library is on {self.info.id}")
        with self._selected():  # its library makes our stream wait for the work that writes it
            tensor = dlpack.consume(array, stream=self._stream.ptr or _LEGACY_STREAM)
        itemsize, first = tensor.dtype.itemsize, tensor.data + tensor.byte_offset
        if first % itemsize:
            raise ValueError(f"starts at an address that is no multiple of {itemsize} bytes")
        view = View(None, tensor.shape, tensor.dtype, tensor.strides, 0, tensor, tensor.writable)
        covered = extent(view)  # which starts below 0 if a stride is negative
        start = first + covered.start * itemsize
        buffer = _Buffer(tensor, np.uint64(start), len(covered) * itemsize)
        return replace(view, buffer=buffer, offset=-covered.start, aligned=start % _VECTOR_BYTES == 0)

    @contextmanager
    def using(self, lenders: Sequence[Any]) -> Iterator[None]:
        try:
            yield
        finally:
            with self._selected():
                # A graph's work runs later, and asking after its events would end the capture.
                if not (self._stream.ptr and self._stream.is_capturing()):
                    self._loans.hold(lenders, until=self._mark())

    def lend(self, view: View, stream: int | None, **options: Any) -> Any:
        if stream != _NO_STREAM:
            with self._selected():
                done = self._mark()
                runtime.streamWaitEvent(stream or _LEGACY_STREAM, done.ptr)
        first = int(view.buffer.address) + view.offset * view.dtype.itemsize
        return dlpack.produce(view, self.dlpack_device(), first, **options)

    def dlpack_device(self) -> tuple[int, int]:
        return dlpack.CUDA, self._index

    def locate(self, buffer: Buffer) -> tuple[int, int]:
        return 0, int(buffer.address)

    @functools.cached_property
    def cublas_handle(self) -> int | None:
        """None without cuBLAS. CuPy's shared handle would follow the application's TF32 setting."""
        with self._selected():
            try:
                from cupy.cuda import cublas

                handle = cublas.create()
                cublas.setMathMode(handle, _CUBLAS_FULL_PRECISION)
            except (ImportError, OSError, RuntimeError):
                return None
        weakref.finalize(self, cublas.destroy, handle).atexit = False
        return handle

    def cublas_gemm(self, *arguments: int) -> None:
        """`cublasGemmEx`, with the arguments that follow the handle."""
        self._call_cublas("gemmEx", arguments)

    def cublas_gemm_batched(self, *arguments: int) -> None:
        """`cublasGemmStridedBatchedEx`, likewise."""
        self._call_cublas("gemmStridedBatchedEx", arguments)

    def _call_cublas(self, routine: str, arguments: Sequence[int]) -> None:
        from cupy.cuda import cublas

        with self._selected(), self._stream:
            try:
                getattr(cublas, routine)(self.cublas_handle, *arguments)
            except cublas.CUBLASError as error:
                raise KernelError(f"cublas's GEMM failed on {self.info.name}: {error}") from None

    def _mark(self) -> Any:
        """An event after all that is queued so far."""
        return self._stream.record(cupy.cuda.Event(disable_timing=True))

    def _copy(self, to: int, source: int, size_bytes: int, direction: int) -> None:
        if size_bytes:
            with self._selected():
                runtime.memcpyAsync(to, source, size_bytes, direction, self._stream.ptr)

    def _enqueue(self, dispatch: Dispatch, buffers: Mapping[str, Buffer]) -> None:
        kernel, group = dispatch.kernel, dispatch.local_size
        grid = tuple(-(-items // size) for items, size in zip(dispatch.global_size, group, strict=True))
        named = [buffers[item] if isinstance(item, str) else item for item in dispatch.arguments]
        arguments: Any = tuple(item.address if isinstance(item, _Buffer) else item for item in named)
        kernel.check(arguments, dispatch.names)
        # CuPy passes a type that it does not know by value if it is an array of one.
        arguments = tuple(np.array([each]) if each.dtype.kind == "V" else each for each in arguments)
        try:
            if dispatch.scratch_bytes > kernel.allowed_scratch_bytes:  # over 48 KB has to be asked for
                attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                driver.funcSetAttribute(kernel.function.ptr, attribute, dispatch.scratch_bytes)
                kernel.allowed_scratch_bytes = dispatch.scratch_bytes
            kernel.function(grid, group, arguments, dispatch.scratch_bytes, self._stream)
        except (*_CUDA_ERRORS, OverflowError) as error:
            if isinstance(error, OverflowError) or error.status in _REFUSED_LAUNCH:
                raise InvalidConfiguration(
                    f"{self.info.name} cannot launch {kernel.name} in {grid} groups of {group}: {error}"
                ) from None
            raise

    @contextmanager
    def _selected(self) -> Iterator[None]:
        """Makes this GPU the thread's current one for a while, and translates CUDA's errors."""
        try:
            own, previous = self._context, driver.ctxGetCurrent()
            if previous != own:
                driver.ctxSetCurrent(own)
            try:
                yield
            finally:
                # CuPy remembers that a thread has a context, so GPU 0's, the default, must stay.
                if previous != own and (previous or self._index):
                    driver.ctxSetCurrent(previous)
        except _CUDA_ERRORS as error:
            if error.status == _OUT_OF_MEMORY:
                raise UnsupportedError(f"{self.info.name} is out of memory: {error}") from None
            raise DeviceFault(f"{self.info.name} failed: {error}") from None


def _address(buffer: _Buffer, array: np.ndarray, offset_bytes: int) -> int:
    """CUDA copies raw addresses, and checks nothing."""
    if not array.flags.c_contiguous or not 0 <= offset_bytes <= buffer.size_bytes - array.nbytes:
        raise ValueError(
            f"a copy needs a contiguous array that fits the buffer of {buffer.size_bytes:,} bytes; "
            f"got {array.nbytes:,} bytes at offset {offset_bytes:,}"
        )
    return int(buffer.address) + offset_bytes
