"""The CUDA device itself. Skipped without an NVIDIA GPU."""

import itertools
import subprocess
import sys
from random import Random

import numpy as np
import pytest

from tunewright_kernels.device import Dispatch
from tunewright_kernels.errors import BuildError, InvalidConfiguration, UnsupportedError
from tunewright_kernels.measure import Testbed
from tunewright_kernels.templates import TEMPLATES
from tunewright_kernels.templates.gemm import LAYOUTS, gemm_template

SIDES = [1, 3, 8, 24, 64, 97, 136, 256, 300]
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
from tunewright_kernels.device import Dispatch
from tunewright_kernels.discovery import open_device

device = open_device(backend="cuda")
kernel = device.build("__global__ void stray() { *(volatile int*)16 = 1; }", "stray")
device.time_ms([Dispatch(kernel, (1,), (1,), ())], {})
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
    ("name", "dtype"), [(name, dtype) for name, template in TEMPLATES.items() for dtype in template.dtypes]
)
def test_every_family_is_correct_on_any_shape(cuda_device, sample_families, name, dtype):
    template, rng = TEMPLATES[name], Random(f"{name} {dtype}")
    space = template.space(cuda_device.info, dtype)
    drawn = sample_families(space, f"{name} {dtype}")
    for _ in range(4):
        testbed = Testbed(
            cuda_device, template, dtype, {size: rng.choice(SIDES) for size in template.size_names}
        )
        for params in [space.starts[0], *(sample[0] for sample in drawn.values())]:
            assert testbed.check(params).dispatches


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("family", "dtype"),
    [("pipelined", "float32"), ("pipelined", "float64"), ("tensor", "float16"), ("warpgroup", "float16")],
)
def test_cudas_own_families_are_correct_with_an_epilogue_and_split_k(
    cuda_device, sample_families, family, dtype, layout
):
    rng = Random(f"{family} {dtype} {layout}")
    templates = gemm_template(layout), gemm_template(layout, alpha=0.5, beta=2, bias=True, relu=True)
    sample = sample_families(templates[0].space(cuda_device.info, dtype), layout, count=3).get(family)
    if not sample:
        pytest.skip(f"{cuda_device.info.name} cannot run the {family} family")
    shapes = [(136, 72, 520), (520, 528, 1096), *(rng.choices(SIDES, k=3) for _ in range(3))]
    for template, shape in itertools.product(templates, shapes):
        testbed = Testbed(cuda_device, template, dtype, dict(zip("mnk", shape, strict=True)))
        for params, split_k in itertools.product(sample, (1, 3)):
            assert testbed.check(params | {"split_k": split_k}).dispatches
