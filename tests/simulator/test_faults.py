"""What the simulated GPU refuses."""

import numpy as np
import pytest

from tunewright_kernels.errors import BuildError, DeviceFault

pytestmark = pytest.mark.cuda

STRAY = """
__global__ void global_at(int* data, int at) { data[0] = data[at]; }
__global__ void shared_at(int* data, int at) {
    __shared__ int shared[5];
    if (threadIdx.x < 5) shared[threadIdx.x] = 1;
    __syncthreads();
    data[0] = shared[at];
}
__global__ void local_at(int* data, int at) {
    int local[5];
    for (int each = 0; each < 5; each++) local[each] = data[each];
    data[0] = local[at];
}
__global__ void misaligned(int* data, int at) { data[0] = *(int*)((char*)data + at); }
__global__ void deadlock(int* data, int at) {
    if (threadIdx.x < at) __syncwarp(); else __syncthreads();
}
__global__ void trap(int* data, int at) { if (at) __trap(); }
__global__ void asserts(int* data, int at) { assert(at == 0); }
__global__ void half_synced(int* data, int at) {
    __shared__ int shared[32];
    shared[threadIdx.x] = threadIdx.x;
    __syncwarp(threadIdx.x < 16 ? 0xFFFF : 0xFFFF0000);
    data[0] = shared[threadIdx.x ^ at];
}
__global__ void unset(float* out, const float* never_written) {
    __shared__ float shared[32];
    out[0] = ((volatile float*)shared)[threadIdx.x];
}
"""
HEADER = ".version 8.0\n.target sm_90\n.address_size 64\n"


@pytest.mark.parametrize(
    ("entry", "good", "bad", "finding"),
    [
        ("global_at", 4, 5, "ILLEGAL_ADDRESS.* offset 20 of an allocation of 20 bytes.* at `ld.global"),
        ("global_at", 0, -1, "ILLEGAL_ADDRESS"),
        ("shared_at", 4, 5, "ILLEGAL_ADDRESS.* offset 20 of 20 bytes of shared memory"),
        ("shared_at", 0, -1, "ILLEGAL_ADDRESS.* shared memory"),
        ("local_at", 4, 5, "ILLEGAL_ADDRESS.* local memory"),
        ("misaligned", 4, 2, "MISALIGNED_ADDRESS"),
        ("deadlock", 32, 16, "deadlock"),
        ("trap", 0, 1, "LAUNCH_FAILED.* trap"),
        ("asserts", 0, 1, "ASSERT"),
        ("half_synced", 15, 16, "no barrier between"),
    ],
)
def test_a_fault_is_named_and_stays(gpu, launch, entry, good, bad, finding):
    launch(STRAY, entry, np.zeros(5, np.int32), np.int32(good))
    with pytest.raises(DeviceFault, match=finding):
        launch(STRAY, entry, np.zeros(5, np.int32), np.int32(bad))
    with pytest.raises(DeviceFault, match=finding):
        gpu.allocate(4)


def test_memory_starts_as_nan(gpu, launch):
    shared, fresh = np.zeros(1, np.float32), np.zeros(3)
    launch(STRAY, "unset", shared, np.uint64(0))
    gpu.read(gpu.allocate(fresh.nbytes), fresh)
    assert np.isnan([*shared, *fresh]).all()


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("frobnicate.b32 %r0, %r1;", "unknown instruction frobnicate.b32"),
        ("mbarrier.init.shared.b64 [%r0], 1;", "unknown instruction mbarrier.init"),
        ("add.sat.s32 %r0, %r0, %r1;", r"unknown modifier \.sat in add.sat.s32"),
        ("ld.global.mmio.u32 %r0, [%r1];", r"unknown modifier \.mmio"),
        ("cvt.rn.e4m3x2.f32 %r0, %r1, %r1;", "unknown instruction cvt.rn.e4m3x2.f32"),
        ("max.f32 %r0, %r0, %r1, %r1;", "unknown form of operands for max.f32"),
        ("mov.u32 %r0, %pm0;", "unknown register %pm0"),
        ("mov.u32 %r0, elsewhere;", "unknown name elsewhere"),
    ],
)
def test_what_is_unknown_is_named(gpu, statement, finding):
    from cupy.cuda import Module, driver

    module = Module()
    module.load(f"{HEADER}.entry odd() {{ .reg .b32 %r<2>; {statement} ret; }}".encode())
    with pytest.raises(driver.CUDADriverError, match=finding):
        module.get_function("odd")


def test_a_kernel_with_an_unknown_instruction_does_not_build(gpu):
    with pytest.raises(BuildError, match="unknown instruction pmevent"):
        gpu.build('__global__ void odd() { asm volatile("pmevent 1;"); }', "odd")
