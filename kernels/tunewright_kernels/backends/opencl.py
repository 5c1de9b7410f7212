"""Devices behind an OpenCL driver. The only module that imports PyOpenCL."""

import ctypes
import functools
import math
import re
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from ..errors import (
    BuildError,
    BuildRequestError,
    DescriptionError,
    DeviceFault,
    InvalidConfiguration,
    KernelError,
    NoDeviceError,
    UnsupportedError,
)
from . import dlpack
from .cpu_driver import ask_for_huge_pages, pinning_new_threads
from .device import (
    Argument,
    Buffer,
    Device,
    DeviceInfo,
    Dispatch,
    Image,
    Kernel,
    Loans,
    LocalMemory,
    Parameter,
    Sampler,
    View,
)
from .dtypes import is_bfloat16
from .opencl_images import Images
from .sensors import sensors_of
from .signatures import OPENCL_TYPES, opencl_probe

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
_KIND_OF_SPACE = {
    cl.kernel_arg_address_qualifier.PRIVATE: "scalar",
    cl.kernel_arg_address_qualifier.LOCAL: "local",
}
_OPAQUE = re.compile(r"image\dd\w*_t|sampler_t")
_DEVICE_UUID_KHR, _DEVICE_PCI_BUS_INFO_KHR = 0x106A, 0x410F


def list_devices() -> list[DeviceInfo]:
    return [_describe(device_id, handle) for device_id, handle in _handles().items()]


def _handles() -> dict[str, Any]:
    try:
        with pinning_new_threads():  # with several drivers, the loader starts each to count its devices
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
    name, kind = handle.name.strip(), types.get(handle.type & ~cl.device_type.DEFAULT, "other")
    # ROCm's name is the instruction set, which cards of unlike speed share.
    board = handle.board_name_amd.strip() if "cl_amd_device_attribute_query" in extensions else ""
    former_kind = f"opencl:{name}" if board else ""
    name = f"{board} ({name})" if board else name
    card = _card(handle) if kind == "gpu" else ""
    sensors = sensors_of(card)
    return DeviceInfo(
        id=device_id,
        kind=f"opencl:{name}",
        backend="opencl",
        name=name,
        vendor=handle.vendor.strip(),
        driver=f"{handle.platform.name.strip()} {handle.driver_version.strip()}",
        type=kind,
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
        card=card,
        cache_bytes=handle.global_mem_cache_size if kind == "cpu" else 0,  # GPUs' drivers give their L1
        max_clock_mhz=handle.max_clock_frequency if kind == "gpu" else 0,
        max_memory_clock_mhz=sensors.max_memory_clock_mhz if sensors else 0,
        measures_power=bool(sensors and sensors.measures_power),
        former_kind=former_kind,
    )


def _card(handle: Any) -> str:
    extensions = handle.extensions.split()
    if "cl_khr_device_uuid" in extensions and any(found := _ask(handle, _DEVICE_UUID_KHR)):
        return f"{'MIG' if ' MIG ' in handle.name else 'GPU'}-{uuid.UUID(bytes=found)}"
    if "cl_khr_pci_bus_info" in extensions and (found := _ask(handle, _DEVICE_PCI_BUS_INFO_KHR)):
        return "PCI-{:04x}:{:02x}:{:02x}.{:x}".format(*np.frombuffer(found, np.uint32))
    if "cl_amd_device_attribute_query" in extensions:
        with suppress(cl.Error):
            place = handle.topology_amd
            return f"PCI-{place.bus & 0xFF:02x}:{place.device:02x}.{place.function:x}"
    return ""


def _ask(handle: Any, name: int) -> bytes:
    """A 16-byte property that PyOpenCL does not know, through the loader that it is linked to."""
    value = ctypes.create_string_buffer(16)
    failed = ctypes.CDLL(cl._cl.__file__).clGetDeviceInfo(
        ctypes.c_void_p(handle.int_ptr), name, ctypes.c_size_t(len(value)), value, None
    )
    return b"" if failed else value.raw


def describe_queue(queue: Any) -> DeviceInfo:
    """The device of an application's queue, if `Library` can use that queue."""
    if not isinstance(queue, cl.CommandQueue):
        raise TypeError(f"queue must be a pyopencl.CommandQueue; got {type(queue).__name__}")
    if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        raise ValueError("the queue runs its commands out of order; pass an in-order queue of its context")
    ids = (device_id for device_id, handle in _handles().items() if handle == queue.device)
    return _describe(next(ids, "opencl:sub-device"), queue.device)


@dataclass
class _Kernel:
    handle: Any
    declared_local_bytes: int
    knows_scalar_types: bool = False
    parameters: Sequence[Parameter] | None = None
    # The dispatch whose arguments the kernel holds, and the numbers that its caller passed, by place.
    set_for: weakref.ref[Dispatch] | None = None
    numbers: Mapping[int, np.number] = field(default_factory=dict)


class OpenCLDevice(Device):
    def __init__(self, info: DeviceInfo, queue: Any = None) -> None:
        """With an application's `queue`, it works there and in that queue's context."""
        super().__init__(info)
        # The kernels launched within `time_queued_ms`.
        self._timed: list[Any] | None = None
        self._loans = Loans(
            lambda event: event.command_execution_status <= cl.command_execution_status.COMPLETE
        )
        if queue is not None:
            self._context, self._queue = queue.context, queue
            return
        try:
            handle = _handles()[info.id]
            with pinning_new_threads():  # newer drivers start theirs here
                self._context = cl.Context([handle])
            self._queue = cl.CommandQueue(
                self._context, properties=cl.command_queue_properties.PROFILING_ENABLE
            )
        except cl.Error as error:
            raise NoDeviceError(f"cannot open {info.id} ({info.name}): {error}") from None

    def _compile(self, source: str, entry: str, *options: str) -> Kernel:
        try:
            kernel = cl.Kernel(self._program(source, options), entry)
        except cl.Error as error:
            log = str(error)  # PyOpenCL puts the compiler's output in the message
            if error.code == cl.status_code.INVALID_KERNEL_NAME:
                raise BuildRequestError(f"the compiled source has no kernel `{entry}`", log) from None
            if error.code == cl.status_code.INVALID_BUILD_OPTIONS:
                raise BuildRequestError(
                    f"the compiler refuses the options `{' '.join(options)}`", log
                ) from None
            cause = next((line for line in log.splitlines() if "error" in line), log.partition("\n")[0])
            raise BuildError(f"{entry} does not build: {cause}", log) from None
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._queue.device)
        self._check_local_memory(entry, needed)
        return _Kernel(kernel, needed)

    def _check_local_memory(self, entry: str, needed: int) -> None:
        if needed > self.info.local_memory_bytes:  # some drivers would abort the process at the launch
            raise InvalidConfiguration(
                f"{entry} needs {needed:,} bytes of local memory, "
                f"and {self.info.name} has {self.info.local_memory_bytes:,}"
            )

    def _program(self, source: str, options: Sequence[str], **keywords: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(self._context, source)
            return program.build(["-cl-kernel-arg-info", *options], devices=[self._queue.device], **keywords)

    def parameters(self, source: str, entry: str, *options: str) -> Sequence[Parameter] | None:
        kernel = self.build(source, entry, *options)
        if kernel.parameters is None:
            try:
                kernel.parameters = self._parameters_of(kernel.handle, source, options)
            except cl.Error:  # a binary from PyOpenCL's cache has lost them
                with suppress(cl.Error):
                    fresh = cl.Kernel(self._program(source, options, cache_dir=False), entry)
                    kernel.parameters = self._parameters_of(fresh, source, options)
        return kernel.parameters

    def _parameters_of(self, kernel: Any, source: str, options: Sequence[str]) -> list[Parameter]:
        places = range(kernel.num_args)
        spellings = [kernel.get_arg_info(at, cl.kernel_arg_info.TYPE_NAME).strip("\0 ") for at in places]
        bases = [spelling.rstrip("* ").replace("unsigned ", "u") for spelling in spellings]
        typedefs = sorted({base for base in bases if base.isidentifier()} - {*OPENCL_TYPES, "void"})
        meanings = self._resolve(source, options, [name for name in typedefs if not _OPAQUE.fullmatch(name)])
        parameters = []
        for at, spelling, base in zip(places, spellings, bases, strict=True):
            space = kernel.get_arg_info(at, cl.kernel_arg_info.ADDRESS_QUALIFIER)
            kind: Any = "image" if _OPAQUE.fullmatch(base) else _KIND_OF_SPACE.get(space, "buffer")
            kind = "sampler" if base == "sampler_t" else kind
            shown = f"{spelling} ({spelling.replace(base, meanings[base])})" if base in meanings else spelling
            parameters.append(Parameter(kind, shown, *OPENCL_TYPES.get(meanings.get(base, base), (None, 1))))
        return parameters

    def _resolve(self, source: str, options: Sequence[str], typedefs: Sequence[str]) -> dict[str, str]:
        """The built-in type behind each that has one."""
        meanings, names = {}, list(OPENCL_TYPES)
        if not typedefs:
            return {}
        with suppress(cl.Error):
            program = self._program(source + opencl_probe(typedefs), options)
            for number, typedef in enumerate(typedefs):
                code = cl.Kernel(program, f"tunewright_type_{number}").get_work_group_info(
                    cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, self._queue.device
                )[0]
                if code > 1:
                    meanings[typedef] = names[code - 2]
        return meanings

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
            self._call(cl.enqueue_copy, self._queue, buffer, _plain(array), dst_offset=offset_bytes)

    def read(self, buffer: Buffer, array: np.ndarray, offset_bytes: int = 0) -> None:
        if array.size:
            self._call(cl.enqueue_copy, self._queue, _plain(array), buffer, src_offset=offset_bytes)

    def fill(self, buffer: Buffer, value: np.generic) -> None:
        if size_bytes := buffer.size - buffer.size % value.nbytes:
            self._call(cl.enqueue_fill_buffer, self._queue, buffer, _plain(value), 0, size_bytes)

    @functools.cached_property
    def _images(self) -> Images:
        return Images(self._queue)

    def stage(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        for image in _images_of(dispatches):
            self._call(self._images.load, image, buffers[image.name])

    def unstage(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        for image in _images_of(dispatches):
            if image.output:
                self._call(self._images.store, image, buffers[image.name])

    def launch(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> None:
        for dispatch in dispatches:
            self._enqueue(dispatch, buffers)
        self._queue.flush()

    def time_ms(self, dispatches: Sequence[Dispatch], buffers: Mapping[str, Buffer]) -> float:
        with self._held_back(self.gated and len(dispatches) > 1):
            events = [self._enqueue(dispatch, buffers) for dispatch in dispatches]
        return self._span_ms(events)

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
        self._loans.hand_back()

    @property
    def queue_address(self) -> int:
        """The `cl_command_queue`, for a library that adds commands of its own."""
        return self._queue.int_ptr

    def flush(self) -> None:
        self._call(self._queue.flush)

    def copy(self, to: Buffer, source: Buffer, size_bytes: int) -> None:
        self._call(cl.enqueue_copy, self._queue, to, source, byte_count=size_bytes)

    def time_queued_ms(self, enqueue: Callable[[], object]) -> float:
        """From the first kernel's start to the last one's end; for other commands, between markers."""
        kernels: list[Any] = []
        with self._held_back(self.gated):
            started, self._timed = cl.enqueue_marker(self._queue), kernels
            try:
                enqueue()
            finally:
                self._timed = None
            ended = cl.enqueue_marker(self._queue)
        self._call(ended.wait)
        return self._span_ms(kernels) if kernels else max(ended.profile.end - started.profile.end, 1) / 1e6

    def _span_ms(self, events: Sequence[Any]) -> float:
        self._call(events[-1].wait)
        return max(events[-1].profile.end - events[0].profile.start, 1) / 1e6

    @contextmanager
    def _held_back(self, wanted: bool) -> Iterator[None]:
        """Nothing queued within it starts before it ends, so that Python's gaps are not timed."""
        if not wanted:
            yield
            return
        gate = cl.UserEvent(self._context)
        try:
            self._call(cl.enqueue_barrier, self._queue, wait_for=[gate])
            yield
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)

    def borrow(self, array: Any) -> View | None:
        buffer: Any
        lender: Any
        if isinstance(array, cl.array.Array):
            buffer, lender, writable = array.base_data, array, True
            shape, dtype, strides, offset = array.shape, array.dtype, array.strides, array.offset
        elif dlpack.device_of(array)[0] == dlpack.OPENCL:
            lender = tensor = dlpack.consume(array)
            buffer, writable = cl.Buffer.from_int_ptr(tensor.data), tensor.writable
            shape, dtype, offset = tensor.shape, tensor.dtype, tensor.byte_offset
            strides = tuple(stride * dtype.itemsize for stride in tensor.strides)
        else:
            return None
        if not math.prod(shape):
            buffer = self.allocate(0)
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise TypeError("is in shared virtual memory; allocate it as a buffer")
        if buffer.get_info(cl.mem_info.CONTEXT) != self._context:
            raise ValueError(
                "belongs to another OpenCL context; pass its queue to `Library.load(path, queue=...)`"
            )
        if any(step % dtype.itemsize for step in (*strides, offset)):
            raise ValueError(f"has strides or an offset that are no multiple of {dtype.itemsize} bytes")
        flags: Any = buffer.get_info(cl.mem_info.FLAGS)
        return View(
            buffer,
            tuple(map(int, shape)),
            dtype,
            tuple(int(stride) // dtype.itemsize for stride in strides),
            int(offset) // dtype.itemsize,
            lender,
            writable=writable and not flags & cl.mem_flags.READ_ONLY,
            aligned=not flags & cl.mem_flags.USE_HOST_PTR,
        )

    @contextmanager
    def using(self, lenders: Sequence[Any]) -> Iterator[None]:
        arrays = [lender for lender in lenders if isinstance(lender, cl.array.Array)]
        queues = {array.queue for array in arrays if array.queue and array.queue != self._queue}
        earlier = [event for array in arrays for event in array.events]
        for queue in queues:
            earlier.append(cl.enqueue_marker(queue))
            queue.flush()
        if earlier:
            self._call(cl.enqueue_barrier, self._queue, wait_for=earlier)
        yield
        done = cl.enqueue_marker(self._queue)
        self._queue.flush()
        self._loans.hold(lenders, until=done)
        for queue in queues:
            cl.enqueue_barrier(queue, wait_for=[done])
        for array in arrays:
            # Not `add_event`, which waits once there are a dozen. `done` comes after all of them.
            array.events[:] = [done]

    def like(self, lender: Any, view: View) -> Any:
        if not isinstance(lender, cl.array.Array):
            return None
        done = cl.enqueue_marker(self._queue)
        return cl.array.Array(self._queue, view.shape, view.dtype, data=view.buffer, events=[done])

    def lend(self, view: View, stream: int | None, **options: Any) -> Any:
        self.finish()  # DLPack has no way to name a queue
        offset_bytes = view.offset * view.dtype.itemsize
        return dlpack.produce(view, self.dlpack_device(), view.buffer.int_ptr, offset_bytes, **options)

    def dlpack_device(self) -> tuple[int, int]:
        return dlpack.OPENCL, self._context.devices.index(self._queue.device)

    def locate(self, buffer: Buffer) -> tuple[int, int]:
        if (whole := buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)) is None:
            return buffer.int_ptr, 0
        return whole.int_ptr, buffer.get_info(cl.mem_info.OFFSET)

    @contextmanager
    def mapped(self, buffers: Mapping[str, Buffer], written: str) -> Iterator[dict[str, np.ndarray]]:
        """The buffers' bytes as host arrays, after earlier commands. On a CPU, this copies nothing."""
        views: dict[Buffer, Any] = {}
        try:
            for buffer in set(buffers.values()):  # a buffer may go by several names
                flags = cl.map_flags.READ | (cl.map_flags.WRITE if buffer == buffers[written] else 0)
                views[buffer], event = self._map(buffer, flags)
            self._call(event.wait)  # once, as each wait costs as much as a small product
            yield {name: views[buffer] for name, buffer in buffers.items()}
        finally:
            for view in views.values():
                view.base.release(self._queue)

    def _enqueue(self, dispatch: Dispatch, buffers: Mapping[str, Buffer]) -> Any:
        kernel = dispatch.kernel.handle
        try:
            if not _replaced_buffers(dispatch, buffers):
                self._set_arguments(dispatch, buffers)
            event = cl.enqueue_nd_range_kernel(self._queue, kernel, dispatch.global_size, dispatch.local_size)
        except cl.Error as error:
            if error.code == cl.status_code.INVALID_ARG_SIZE:
                raise DescriptionError(
                    f"{kernel.function_name} takes a value of another size among "
                    f"({', '.join(dispatch.names)}): {error}"
                ) from None
            failure = InvalidConfiguration if error.code in _REFUSED_LAUNCH else KernelError
            raise failure(
                f"{self.info.name} cannot launch {kernel.function_name} "
                f"in groups of {dispatch.local_size}: {error}"
            ) from None
        if self._timed is not None:
            self._timed.append(event)
        return event

    def _set_arguments(self, dispatch: Dispatch, buffers: Mapping[str, Buffer]) -> None:
        state, kernel = dispatch.kernel, dispatch.kernel.handle
        arguments: list[Any] = list(dispatch.arguments)
        for at, item in dispatch.unbound:
            arguments[at] = self._handle(item, buffers)
        if local_bytes := sum(item.size_bytes for _, item in dispatch.unbound if type(item) is LocalMemory):
            self._check_local_memory(kernel.function_name, state.declared_local_bytes + local_bytes)
        if dispatch.scratch_bytes:
            arguments.append(cl.LocalMemory(dispatch.scratch_bytes))
        if not state.knows_scalar_types:
            if kernel.num_args != len(arguments):
                raise DescriptionError(
                    f"{kernel.function_name} takes {kernel.num_args} arguments, not {len(arguments)}"
                )
            # Left to guess, PyOpenCL spends longer on each scalar than on the launch.
            kernel.set_scalar_arg_dtypes([getattr(argument, "dtype", None) for argument in arguments])
            state.knows_scalar_types = True
        state.set_for = None
        kernel.set_args(*arguments)
        state.set_for = weakref.ref(dispatch)
        state.numbers = {
            at: arguments[at] for at, _ in dispatch.unbound if isinstance(arguments[at], np.number)
        }

    def _handle(self, argument: Argument, buffers: Mapping[str, Buffer]) -> Any:
        given = buffers[argument] if isinstance(argument, str) else argument
        if isinstance(given, np.generic):
            return given.tobytes() if given.dtype.kind == "V" else given
        if isinstance(given, LocalMemory):
            return cl.LocalMemory(given.size_bytes)
        return self._images.handle(given) if isinstance(given, Image | Sampler) else given

    def _map(self, buffer: Buffer, flags: int) -> tuple[Any, Any]:
        """Its bytes as a host array, and the event after which they may be used."""
        return self._call(
            cl.enqueue_map_buffer,
            self._queue,
            buffer,
            flags,
            0,
            (buffer.size,),
            np.dtype("u1"),
            is_blocking=False,
        )

    def _ask_for_huge_pages(self, buffer: Buffer) -> None:
        view, _ = self._map(buffer, cl.map_flags.READ)
        ask_for_huge_pages(view.ctypes.data, buffer.size)
        view.base.release(self._queue)

    def _call(self, command: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return command(*arguments, **options)
        except cl.MemoryError as error:  # drivers allocate on first use
            raise UnsupportedError(f"{self.info.name} is out of memory: {error}") from None
        except cl.Error as error:
            raise DeviceFault(f"{self.info.name} failed: {error}") from None


def _replaced_buffers(dispatch: Dispatch, buffers: Mapping[str, Buffer]) -> bool:
    """Whether it repeats its kernel's last launch, but for the buffers, which are now set.

    Setting all of a GEMM's arguments takes several times as long as queueing it.
    """
    state = dispatch.kernel
    if state.set_for is None or state.set_for() is not dispatch:
        return False
    for at, item in dispatch.unbound:
        if type(item) is not str:
            return False
        if type(given := buffers[item]) is cl.Buffer and at not in state.numbers:
            state.handle.set_arg(at, given)
        elif at not in state.numbers or given is not state.numbers[at]:
            return False
    return True


def _images_of(dispatches: Sequence[Dispatch]) -> set[Image]:
    return {image for dispatch in dispatches for image in dispatch.images}


def _plain(values: Any) -> Any:
    """Python's buffers have no bfloat16, be it in a struct."""
    if values.dtype.names:
        return values.reshape(-1).view(np.uint8)
    return values.view(np.uint16) if is_bfloat16(values.dtype) else values
