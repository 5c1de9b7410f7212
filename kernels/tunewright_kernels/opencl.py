"""Devices behind an OpenCL driver. The only module that imports PyOpenCL."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl

from .cpu_driver import ask_for_huge_pages, pinning_new_threads
from .device import Buffer, Device, DeviceInfo, Dispatch, Kernel
from .errors import (
    BuildError,
    DeviceFault,
    InvalidConfiguration,
    KernelError,
    NoDeviceError,
    UnsupportedError,
)

MIN_HUGE_BYTES = 4 * 2**20
# PoCL has one binary for all grids below this size, so one work-group is enough to get it compiled.
_SMALL_GRID_ITEMS = 65535
_WARM_RUN_SECONDS = 1.0
_REFUSED_LAUNCH = (
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.INVALID_GLOBAL_WORK_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
)


def list_devices() -> list[DeviceInfo]:
    return [_describe(device_id, handle) for device_id, handle in _handles().items()]


def _handles() -> dict[str, Any]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # the loader reports "no driver" as an error
        return {}
    handles = {}
    for platform_index, platform in enumerate(platforms):
        try:
            with pinning_new_threads():
                devices = platform.get_devices()
        except cl.Error:  # a driver whose hardware is absent or hidden
            continue
        for index, device in enumerate(devices):
            if device.available and device.compiler_available:
                handles[f"opencl:{platform_index}:{index}"] = device
    return handles


def _describe(device_id: str, handle: Any) -> DeviceInfo:
    # A simulator claims to be every type at once, which makes it "other".
    types = {cl.device_type.GPU: "gpu", cl.device_type.CPU: "cpu"}
    extensions = handle.extensions.split()
    name = handle.name.strip()
    return DeviceInfo(
        id=device_id,
        kind=f"opencl:{name}",
        backend="opencl",
        name=name,
        vendor=handle.vendor.strip(),
        driver=f"{handle.platform.name.strip()} {handle.driver_version.strip()}",
        type=types.get(handle.type & ~cl.device_type.DEFAULT, "other"),
        compute_units=handle.max_compute_units,
        max_group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_memory_bytes=handle.local_mem_size,
        global_memory_bytes=handle.global_mem_size,
        max_buffer_bytes=handle.max_mem_alloc_size,
        vector_bytes=4 * handle.native_vector_width_float,
        shares_host_memory=bool(handle.host_unified_memory),
        dtypes=(
            *("float16", "bfloat16", "float32", "int32", "int64"),  # every device can store 16 bits
            *(["float64"] if "cl_khr_fp64" in extensions else []),
        ),
    )


@dataclass
class _Kernel:
    handle: Any
    knows_scalar_types: bool = False


class OpenCLDevice(Device):
    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        try:
            handle = _handles()[info.id]
            with pinning_new_threads():  # newer drivers start theirs here
                self._context = cl.Context([handle])
            self._queue = cl.CommandQueue(
                self._context, properties=cl.command_queue_properties.PROFILING_ENABLE
            )
        except cl.Error as error:
            raise NoDeviceError(f"cannot open {info.id} ({info.name}): {error}") from None

    def _compile(self, source: str, entry: str) -> Kernel:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program = cl.Program(self._context, source).build()
            kernel = cl.Kernel(program, entry)
        except cl.Error as error:
            log = str(error)  # PyOpenCL puts the compiler's output in the message
            cause = next((line for line in log.splitlines() if "error" in line), log.partition("\n")[0])
            raise BuildError(f"{entry} does not build: {cause}", log) from None
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._queue.device)
        if needed > self.info.local_memory_bytes:  # some drivers would abort the process at the launch
            raise InvalidConfiguration(
                f"{entry} needs {needed:,} bytes of local memory, "
                f"and {self.info.name} has {self.info.local_memory_bytes:,}"
            )
        return _Kernel(kernel)

    def allocate(self, size_bytes: int) -> Buffer:
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(size_bytes, 1))
            if self.info.type == "cpu" and size_bytes >= MIN_HUGE_BYTES:
                self._ask_for_huge_pages(buffer)
            return buffer
        except cl.Error as error:
            raise UnsupportedError(
                f"{self.info.name} cannot allocate {size_bytes:,} bytes: {error}"
            ) from None

    def write(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        if array.size:
            self._call(cl.enqueue_copy, self._queue, buffer, array, dst_offset=offset_bytes)

    def read(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        if array.size:
            self._call(cl.enqueue_copy, self._queue, array, buffer, src_offset=offset_bytes)

    def fill(self, buffer: Buffer, value: np.generic) -> None:
        if size_bytes := buffer.size - buffer.size % value.nbytes:
            self._call(cl.enqueue_fill_buffer, self._queue, buffer, value, 0, size_bytes)

    def launch(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        for dispatch in dispatches:
            self._enqueue(dispatch, buffers)
        self._queue.flush()

    def time_ms(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> float:
        events = [self._enqueue(dispatch, buffers) for dispatch in dispatches]
        self._call(events[-1].wait)
        return max(events[-1].profile.end - events[0].profile.start, 1) / 1e6

    def warm(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> bool:
        for dispatch in dispatches:
            if max(dispatch.global_size) < _SMALL_GRID_ITEMS:
                dispatch = replace(dispatch, global_size=dispatch.local_size)
            event = self._enqueue(dispatch, buffers)
        self._queue.flush()
        deadline = math.inf
        while (status := event.command_execution_status) > cl.command_execution_status.COMPLETE:
            if status == cl.command_execution_status.RUNNING:
                deadline = min(deadline, time.monotonic() + _WARM_RUN_SECONDS)
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True

    def finish(self) -> None:
        self._call(self._queue.finish)

    @property
    def queue_address(self) -> int:
        """The `cl_command_queue`, for a library that adds commands of its own."""
        return self._queue.int_ptr

    def flush(self) -> None:
        self._call(self._queue.flush)

    def copy(self, to: Buffer, source: Buffer, size_bytes: int) -> None:
        self._call(cl.enqueue_copy, self._queue, to, source, byte_count=size_bytes)

    def time_queued_ms(self, enqueue: Callable[[], object]) -> float:
        """The device's time between markers before and after what `enqueue` puts on the queue."""
        started = cl.enqueue_marker(self._queue)
        enqueue()
        ended = cl.enqueue_marker(self._queue)
        self._call(ended.wait)
        return max(ended.profile.end - started.profile.end, 1) / 1e6

    @contextmanager
    def mapped(self, buffers: Mapping[str, Buffer], written: str) -> Iterator[dict[str, np.ndarray]]:
        """The buffers' bytes as host arrays, after earlier commands. On a CPU, this copies nothing."""
        views: dict[Buffer, Any] = {}
        try:
            for buffer in set(buffers.values()):  # a buffer may go by several names
                flags = cl.map_flags.READ | (cl.map_flags.WRITE if buffer is buffers[written] else 0)
                views[buffer], _ = self._call(
                    cl.enqueue_map_buffer, self._queue, buffer, flags, 0, (buffer.size,), np.dtype("u1")
                )
            yield {name: views[buffer] for name, buffer in buffers.items()}
        finally:
            for view in views.values():
                view.base.release(self._queue)

    def _enqueue(self, dispatch: Dispatch, buffers: Mapping[str, Buffer]) -> Any:
        kernel = dispatch.kernel.handle
        arguments = [buffers[item] if isinstance(item, str) else item for item in dispatch.arguments]
        if dispatch.scratch_bytes:
            arguments.append(cl.LocalMemory(dispatch.scratch_bytes))
        try:
            if not dispatch.kernel.knows_scalar_types:
                if kernel.num_args != len(arguments):
                    raise KernelError(
                        f"{kernel.function_name} takes {kernel.num_args} arguments, not {len(arguments)}"
                    )
                # Left to guess, PyOpenCL spends longer on each scalar than on the launch.
                kernel.set_scalar_arg_dtypes([getattr(argument, "dtype", None) for argument in arguments])
                dispatch.kernel.knows_scalar_types = True
            kernel.set_args(*arguments)
            return cl.enqueue_nd_range_kernel(self._queue, kernel, dispatch.global_size, dispatch.local_size)
        except cl.Error as error:
            failure = InvalidConfiguration if error.code in _REFUSED_LAUNCH else KernelError
            raise failure(
                f"{self.info.name} cannot launch {kernel.function_name} "
                f"in groups of {dispatch.local_size}: {error}"
            ) from None

    def _ask_for_huge_pages(self, buffer: Buffer) -> None:
        mapped: Any = cl.enqueue_map_buffer(
            self._queue, buffer, cl.map_flags.READ, 0, (buffer.size,), np.dtype("u1"), is_blocking=False
        )
        view = mapped[0]
        ask_for_huge_pages(view.ctypes.data, buffer.size)
        view.base.release(self._queue)

    def _call(self, command: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return command(*arguments, **options)
        except cl.MemoryError as error:  # drivers allocate on first use
            raise UnsupportedError(f"{self.info.name} is out of memory: {error}") from None
        except cl.Error as error:
            raise DeviceFault(f"{self.info.name} failed: {error}") from None
