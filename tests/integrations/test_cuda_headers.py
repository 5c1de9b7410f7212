"""The `cuda` extra has the headers that users' kernels include. They take seconds to compile."""

import pytest

from tunewright_kernels.backends import nvrtc

USES = {
    "mma.h": "nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> c; *x = c.num_elements;",
    "cooperative_groups.h": "*x = cooperative_groups::this_thread_block().thread_rank();",
    "cuda_bf16.h": "*x = __bfloat162float(__float2bfloat16(*x));",
}


@pytest.mark.parametrize("header", USES)
def test_a_kernel_may_include(header):
    source = f"#include <{header}>\n__global__ void uses(float* x) {{ {USES[header]} }}"
    assert nvrtc.compile_kernel(source, "uses", 90).parameters == [("u", 8)]
