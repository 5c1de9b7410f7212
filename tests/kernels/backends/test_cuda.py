"""The CUDA device itself. It needs an NVIDIA GPU, or scripts/simulated-gpu."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from tunewright_kernels.backends import sensors
from tunewright_kernels.backends.device import Dispatch
from tunewright_kernels.backends.discovery import list_devices
from tunewright_kernels.errors import BuildError, InvalidConfiguration, KernelError, UnsupportedError
from tunewright_kernels.measurement.testbed import Testbed

SIMULATED = find_spec("simulated_gpu") is not None
NUMBER_THREADS = """
__global__ void number_threads(long long* out, long long first) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    const int z = blockIdx.z * blockDim.z + threadIdx.z;
    const int at = (z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x;
    out[at] = first + at;
}
"""
USE_SCRATCH = """
extern __shared__ int scratch[];
extern "C" __global__ void use_scratch(int* out, int last) {
    if (threadIdx.x == 1) scratch[last] = 7;
    __syncthreads();
    if (threadIdx.x == 0) *out = scratch[last];
}
"""
ILLEGAL_ACCESS = """
from tunewright_kernels.backends.device import Dispatch
from tunewright_kernels.backends.discovery import open_device

device = open_device(backend="cuda")
kernel = device.build("__global__ void stray() { *(volatile int*)16 = 1; }", "stray")
device.time_ms([Dispatch(kernel, (1,), (1,), ())], {})
"""
MANY_SUMS = """
__global__ void __launch_bounds__(THREADS) many_sums(float* x, int n) {
    float sums[80] = {};
    for (int step = 0; step < n; step++)
        _Pragma("unroll") for (int at = 0; at < 80; at++) sums[at] += x[80 * step + at + threadIdx.x];
    _Pragma("unroll") for (int at = 0; at < 80; at++) x[at] = sums[at];
}
"""
CONTEXTS = """
import numpy as np
from cupy.cuda import driver
from simulated_gpu import devices_with_context
from tunewright_kernels.backends.discovery import open_device

device = open_device("cuda:1")
device.precompile("__global__ void nothing() {}", "nothing")
print(devices_with_context())
device.fill(device.allocate(64), np.float32(1))
device.finish()
print(devices_with_context(), driver.ctxGetCurrent())
"""


def read(device, buffer, count, dtype):
    result = np.empty(count, dtype)
    device.read(buffer, result)
    return result


@pytest.mark.parametrize("value", [np.uint8(255), np.float16(1.5), np.float32("nan"), np.int64(-(2**40))])
def test_fill_then_write_at_an_offset(cuda_device, value):
    expected = np.full(5003, value)
    buffer = cuda_device.allocate(expected.nbytes)
    cuda_device.fill(buffer, value)
    expected[7:10] = 1, 2, 3
    cuda_device.write(buffer, expected[7:10], 7 * value.nbytes)
    np.testing.assert_array_equal(read(cuda_device, buffer, 5003, value.dtype), expected)


@pytest.mark.parametrize(("items", "group"), [((96,), (32,)), ((12, 8), (4, 2)), ((4, 6, 4), (2, 3, 2))])
def test_a_cpp_kernel_runs_in_up_to_three_dimensions(cuda_device, items, group):
    buffer = cuda_device.allocate(96 * 8)
    dispatch = Dispatch(cuda_device.build(NUMBER_THREADS, "number_threads"), items, group, ("out", "first"))
    assert cuda_device.time_ms([dispatch], {"out": buffer, "first": np.int64(2**40)}) > 0
    np.testing.assert_array_equal(read(cuda_device, buffer, 96, np.int64), 2**40 + np.arange(96))


def test_all_the_local_memory_is_usable_and_a_refused_launch_does_no_harm(cuda_device):
    buffer, most = cuda_device.allocate(4), cuda_device.info.local_memory_bytes
    kernel, arguments = cuda_device.build(USE_SCRATCH, "use_scratch"), ("out", np.int32(most // 4 - 1))
    for group, scratch_bytes in [(32, 2 * most), (4096, most)]:
        with pytest.raises(InvalidConfiguration, match="cannot launch use_scratch"):
            cuda_device.time_ms(
                [Dispatch(kernel, (group,), (group,), arguments, scratch_bytes)], {"out": buffer}
            )
    cuda_device.launch([Dispatch(kernel, (32,), (32,), arguments, most)], {"out": buffer})
    assert read(cuda_device, buffer, 1, np.int32) == 7


def test_a_missing_mangled_name_is_a_build_error(cuda_device):
    with pytest.raises(BuildError, match="_Z6absentv"):
        cuda_device.build(NUMBER_THREADS, "_Z6absentv")


def test_too_much_memory_is_refused(cuda_device):
    with pytest.raises(UnsupportedError, match="cannot allocate"):
        cuda_device.allocate(2**50)


@pytest.mark.usefixtures("cuda_device")
def test_an_illegal_access_is_a_device_fault():
    result = subprocess.run([sys.executable, "-c", ILLEGAL_ACCESS], capture_output=True, text=True)
    assert "DeviceFault" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("out",), "number_threads takes 2 arguments, not 1"),
        (
            ("out", np.int32(1)),
            "argument 2 of number_threads is a pointer or an integer of 8 bytes; got int32",
        ),
        (("out", np.float64(1)), "argument 2 .* got float64"),
        ((np.float32(1), np.int64(1)), "argument 1 .* got float32"),
    ],
)
def test_arguments_are_held_against_the_kernels_parameters(cuda_device, arguments, message):
    kernel, buffers = cuda_device.build(NUMBER_THREADS, "number_threads"), {"out": cuda_device.allocate(8)}
    cuda_device.launch([Dispatch(kernel, (1,), (1,), ("out", np.int64(0)))], buffers)
    with pytest.raises(KernelError, match=message):
        cuda_device.launch([Dispatch(kernel, (1,), (1,), arguments)], buffers)


def test_registers_and_spills_are_the_assemblers(cuda_device):
    roomy, tight = (
        cuda_device.usage(cuda_device.build(MANY_SUMS.replace("THREADS", threads), "many_sums"))
        for threads in ("32", "1024")
    )
    assert (roomy["registers"] > 64, roomy["spill_bytes"]) == (True, 0)
    assert (tight["registers"] <= 64, tight["spill_bytes"] > 0) == (True, True)


def test_a_measurement_records_the_kernel_and_the_clocks(cuda_device, gemm, small_tile, monkeypatch):
    if not cuda_device.info.measures_power:
        pytest.skip("NVML does not report this GPU's power")
    monkeypatch.setattr(sensors, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(sensors, "METERING_SECONDS", 0.1)
    result = Testbed(cuda_device, gemm, "float32", dict.fromkeys("mnk", 8), measure_power=True).measure(
        small_tile
    )
    assert 16 <= result["registers"] <= 255
    assert 0 < result["clock_mhz"] <= 1.5 * cuda_device.info.max_clock_mhz
    assert 1 < result["power_w"] < 2000
    assert result["energy_j"] == pytest.approx(result["power_w"] * result["time_ms"] / 1000)


@pytest.mark.usefixtures("cuda_device")
def test_only_the_gpu_that_is_used_gets_a_context_and_compiling_needs_none():
    if not (SIMULATED and sum(info.backend == "cuda" for info in list_devices()) > 1):
        pytest.skip("only the simulator tells who has a context, and this needs two of its GPUs")
    assert subprocess.check_output([sys.executable, "-c", CONTEXTS], text=True).split() == ["[]", "[1]", "0"]
