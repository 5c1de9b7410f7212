"""NVIDIA GPUs through CUDA. The only module that imports CuPy."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from . import nvrtc
from .device import Buffer, Device, DeviceInfo, Dispatch, Kernel
from .errors import (
    BuildError,
    DeviceFault,
    InvalidConfiguration,
    KernelError,
    NoDeviceError,
    UnsupportedError,
)

FILL_GROUP_SIZE = 256
_CUDA_ERRORS = (driver.CUDADriverError, runtime.CUDARuntimeError)
# Status codes, which the driver and the runtime share.
_OUT_OF_MEMORY = 2
_REFUSED_LAUNCH = (1, 9, 701)  # invalid value, invalid configuration, out of resources
_BAD_IMAGE = (200, 209, 218, 222, 500)  # invalid, for another GPU, bad PTX, PTX too new, name not found
# CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, on top of the default mode, which has no TF32.
_CUBLAS_FULL_PRECISION = 16


def list_devices() -> list[DeviceInfo]:
    try:
        return [_describe(index) for index in range(runtime.getDeviceCount())]
    except (RuntimeError, NoDeviceError):  # no driver, one too old, every GPU hidden, or no NVRTC
        return []


def _describe(index: int) -> DeviceInfo:
    properties = runtime.getDeviceProperties(index)
    name = properties["name"].decode().strip()
    major, minor = divmod(runtime.driverGetVersion(), 1000)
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
    )


@dataclass(frozen=True)
class _Buffer:
    memory: Any
    address: np.uint64
    size_bytes: int


@dataclass
class _Kernel:
    function: Any
    name: str
    allowed_scratch_bytes: int = 0


class CudaDevice(Device):
    """Everything runs on the GPU's default stream, so that freed memory is reused in order."""

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self._index = int(info.id.removeprefix("cuda:"))
        support = (resources.files(__package__) / "templates/sources/cuda_support.cu").read_text("utf-8")
        try:
            with self._selected():
                self._stream = cupy.cuda.Stream.null
                self._pool = cupy.cuda.MemoryPool()
                self._started, self._ended = cupy.cuda.Event(), cupy.cuda.Event()
                gate_address = runtime.hostAlloc(4, runtime.hostAllocMapped)
            self._fill = self._compile(support, "fill").function
            self._wait_for_host = self._compile(support, "wait_for_host").function
        except (BuildError, DeviceFault, UnsupportedError) as error:
            raise NoDeviceError(f"cannot open {info.id} ({info.name}): {error}") from None
        self._gate_address, self._gate = np.uint64(gate_address), ctypes.c_int.from_address(gate_address)
        weakref.finalize(self, runtime.freeHost, gate_address).atexit = False

    def _compile(self, source: str, entry: str) -> Kernel:
        binary = nvrtc.compile_kernel(source, entry, self.info.compute_capability)
        with self._selected():
            try:
                module = cupy.cuda.Module()
                module.load(binary.image)
                return _Kernel(module.get_function(binary.symbol), entry)
            except driver.CUDADriverError as error:
                if error.status in _BAD_IMAGE:
                    raise BuildError(f"{entry} does not load: {error}", str(error)) from None
                raise

    def allocate(self, size_bytes: int) -> Buffer:
        with self._selected():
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

    def read(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        address = _address(buffer, array, offset_bytes)
        self._copy(array.ctypes.data, address, array.nbytes, runtime.memcpyDeviceToHost)

    def fill(self, buffer: Buffer, value: np.generic) -> None:
        if size_bytes := buffer.size_bytes - buffer.size_bytes % value.nbytes:
            low, high = np.full(16 // value.nbytes, value).view(np.uint64)
            groups = -(-size_bytes // (16 * FILL_GROUP_SIZE))
            arguments = (buffer.address, np.uint64(size_bytes), low, high)
            with self._selected():
                self._fill((groups,), (FILL_GROUP_SIZE,), arguments, 0, self._stream)

    def launch(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        with self._selected():
            for dispatch in dispatches:
                self._enqueue(dispatch, buffers)

    def time_ms(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> float:
        return self.time_queued_ms(functools.partial(self.launch, dispatches, buffers))

    def time_queued_ms(self, enqueue: Callable[[], object]) -> float:
        """The GPU's time for what `enqueue` puts on the default stream, without the host's gaps."""
        with self._selected():
            self._gate.value = 0
            try:
                self._wait_for_host((1,), (1,), (self._gate_address,), 0, self._stream)
                self._started.record(self._stream)
                enqueue()
                self._ended.record(self._stream)
            finally:
                self._gate.value = 1
            self._ended.synchronize()
            return max(float(cupy.cuda.get_elapsed_time(self._started, self._ended)), 1e-6)

    def finish(self) -> None:
        with self._selected():
            self._stream.synchronize()

    def copy(self, to: Buffer, source: Buffer, size_bytes: int) -> None:
        with self._selected():
            runtime.memcpyAsync(
                int(to.address),
                int(source.address),
                size_bytes,
                runtime.memcpyDeviceToDevice,
                self._stream.ptr,
            )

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
        from cupy.cuda import cublas

        with self._selected(), self._stream:
            try:
                cublas.gemmEx(self.cublas_handle, *arguments)
            except cublas.CUBLASError as error:
                raise KernelError(f"cublas's GEMM failed on {self.info.name}: {error}") from None

    def _copy(self, to: int, source: int, size_bytes: int, direction: int) -> None:
        if size_bytes:
            with self._selected():
                runtime.memcpy(to, source, size_bytes, direction)

    def _enqueue(self, dispatch: Dispatch, buffers: Mapping[str, Buffer]) -> None:
        kernel, group = dispatch.kernel, dispatch.local_size
        grid = tuple(-(-items // size) for items, size in zip(dispatch.global_size, group, strict=True))
        named = [buffers[item] if isinstance(item, str) else item for item in dispatch.arguments]
        arguments = tuple(item.address if isinstance(item, _Buffer) else item for item in named)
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
            previous = runtime.getDevice()
            runtime.setDevice(self._index)
            try:
                yield
            finally:
                if previous != self._index:
                    runtime.setDevice(previous)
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
