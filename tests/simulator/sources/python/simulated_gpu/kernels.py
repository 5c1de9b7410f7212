"""Loading kernels into the interpreter, and launching them within an H100's limits."""

import ctypes
import math
import weakref
from collections.abc import Sequence

import numpy as np

from . import ptx
from .assembly import SHARED_START, Assembly
from .devices import PROPERTIES, Device, current_device
from .errors import Failure, Status
from .libraries import libinterpreter
from .streams import Stream

Sides = tuple[int, int, int]
libinterpreter.load_program.restype = ctypes.c_void_p


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32 * 3) for name in ("grid", "block", "cluster")),
        *((name, ctypes.c_uint32) for name in ("shared_end", "dynamic_shared_bytes", "local_bytes")),
        *((name, ctypes.c_uint32) for name in ("parameter_bytes", "region_count")),
        ("parameters", ctypes.c_char_p),
        ("regions", ctypes.c_void_p),
    )


class _Report(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("instruction", ctypes.c_int), ("message", ctypes.c_char * 500))


class Module:
    def __init__(self, text: str) -> None:
        self.device, self.source = current_device(), ptx.Module(text)
        variables = [variable for variable in self.source.variables.values() if variable.space != "shared"]
        memory = self.device.memory
        self.addresses = {variable.name: memory.allocate(variable.size) for variable in variables}
        for variable in variables:
            address = self.addresses[variable.name]
            memory.view(address, variable.size)[:] = bytearray(variable.initial_bytes(self.addresses))
            weakref.finalize(self, memory.release, address).atexit = False


class Kernel:
    def __init__(self, module: Module, name: str) -> None:
        function = module.source.functions.get(name)
        if function is None or not function.is_kernel:
            raise Failure(Status.NOT_FOUND, f"the module has no kernel {name}")
        self._module, self._name, self._function = module, name, function
        assembly = Assembly(module.source, name, module.addresses)
        self._statements, self._ends = assembly.statements, assembly.ends
        self._parameter_offsets = assembly.parameter_offsets
        self._cluster = (*function.directives.get("reqnctapercluster", ()), 1, 1, 1)[:3]
        self._static_shared_bytes = assembly.ends["shared"] - SHARED_START
        self._most_dynamic_bytes = PROPERTIES["sharedMemPerBlock"] - self._static_shared_bytes

        forms, report = "\n".join(assembly.forms).encode(), _Report()
        code, values = np.array(assembly.code, np.int32), np.array(assembly.slot_values, np.uint64)
        arguments = forms, code.ctypes, len(code), values.ctypes, len(values), ctypes.byref(report)
        self._program = ctypes.c_void_p(libinterpreter.load_program(*arguments))
        if report.status:
            raise Failure(report.status, report.message.decode())
        weakref.finalize(self, libinterpreter.free_program, self._program).atexit = False

    def allow_dynamic_shared_memory(self, size: int) -> None:
        if not 0 <= size <= PROPERTIES["sharedMemPerBlockOptin"] - self._static_shared_bytes:
            raise Failure(Status.INVALID_VALUE, f"a block cannot have {size} bytes of dynamic shared memory")
        self._most_dynamic_bytes = size

    def launch(
        self, grid: Sides, block: Sides, arguments: Sequence[bytes], dynamic_bytes: int, stream: Stream
    ) -> None:
        device = current_device()
        if device is not self._module.device:
            raise Failure(Status.INVALID_HANDLE, f"{self._name} was loaded on another device")
        self._check_limits(grid, block, dynamic_bytes)
        parameters = self._pack(arguments)
        shared_end, local_bytes = self._ends["shared"] + dynamic_bytes, self._ends["local"]
        sizes = shared_end, dynamic_bytes, local_bytes, len(parameters)
        launch = _Launch(grid, block, self._cluster, *sizes, parameters=parameters)
        stream.enqueue(lambda: self._run(device, launch))

    def _check_limits(self, grid: Sides, block: Sides, dynamic_bytes: int) -> None:
        limits = PROPERTIES["maxGridSize"] + PROPERTIES["maxThreadsDim"]
        most_threads = math.prod(self._function.directives.get("maxntid", [PROPERTIES["maxThreadsPerBlock"]]))
        if not all(1 <= side <= limit for side, limit in zip(grid + block, limits, strict=True)):
            raise Failure(Status.INVALID_VALUE, f"the sides of a grid and a block are 1 to {limits}")
        if math.prod(block) > most_threads:
            raise Failure(Status.INVALID_VALUE, f"a block of {self._name} has at most {most_threads} threads")
        if dynamic_bytes > self._most_dynamic_bytes:
            detail = f"{self._name} may have {self._most_dynamic_bytes} bytes of dynamic shared memory"
            raise Failure(Status.INVALID_VALUE, detail)
        if math.prod(self._cluster) > 8 or np.mod(grid, self._cluster).any():
            raise Failure(Status.INVALID_CLUSTER_SIZE, f"no grid of {grid} has clusters of {self._cluster}")

    def _pack(self, arguments: Sequence[bytes]) -> bytes:
        """A real driver would read whatever lies beside a short argument."""
        wanted, given = [each.size for each in self._function.parameters], list(map(len, arguments))
        if wanted != given:
            raise Failure(
                Status.INVALID_VALUE, f"{self._name} takes arguments of {wanted} bytes, not {given}"
            )
        packed = b""
        for offset, argument in zip(self._parameter_offsets, arguments, strict=True):
            packed = packed.ljust(offset, b"\xff") + argument
        return packed

    def _run(self, device: Device, launch: _Launch) -> None:
        allocations, report = device.memory.reachable(), _Report()
        regions = np.array([(each.address, each.size, each.host_address) for each in allocations], np.uint64)
        launch.regions, launch.region_count = regions.ctypes.data, len(regions)
        libinterpreter.run_program(self._program, ctypes.byref(launch), ctypes.byref(report))
        if report.status:
            statement = " ".join(self._statements[report.instruction].split())[:120]
            raise Failure(report.status, f"{report.message.decode()} of {self._name}, at `{statement}`")
