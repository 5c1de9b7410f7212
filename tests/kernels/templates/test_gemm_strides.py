"""Leading dimensions, offsets and batches, in every family and through every vendor."""

import random
from dataclasses import replace

import pytest

from tunewright_kernels.errors import InvalidConfiguration
from tunewright_kernels.launching.plan import plan_profile
from tunewright_kernels.templates import get_template
from tunewright_kernels.templates.gemm import LAYOUTS
from tunewright_kernels.templates.gemm.strides import Strides
from tunewright_kernels.vendors import NAMES
from tunewright_kernels.vendors.routine import installed_vendors

from .configurations import small_local
from .strided_gemm import check_random_product

SIZES = {"m": 5, "n": 6, "k": 7}
DENSE = Strides.dense("nn", SIZES)
PIPELINED = {
    **{"family": "pipelined", "tile_rows": 4, "tile_vectors": 1, "group_rows": 4, "group_cols": 4},
    **{"teams": 2, "stage_depth": 16, "stages": 2, "transpose_stages": False, "cluster_size": 1},
}
TENSOR = {
    **{"family": "tensor", "warp_rows": 16, "warp_cols": 16, "warps_down": 1, "warps_across": 2},
    **{"stage_depth": 16, "stages": 2},
}
WARPGROUP = {
    **{"family": "warpgroup", "warp_rows": 16, "warp_cols": 64, "warps_down": 4, "warps_across": 1},
    "stages": 3,
}


def check_products(device, layout, dtype, params, count, **options):
    rng = random.Random(f"{layout} {dtype} {params}")
    for _ in range(count):
        check_random_product(
            device, layout, dtype, params | {"split_k": rng.choice([1, 1, 3])}, rng, **options
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "dtype", "change"),
    [
        ("nn", "float32", {"pack_b": False}),
        ("tt", "bfloat16", {}),
        ("nn", "float32", {"vector_axis": "m"}),
        ("nt", "float32", {"vector_axis": "k"}),
        ("tt", "float32", {"vector_axis": "k"}),
    ],
)
def test_the_vector_family(device, small_tile, layout, dtype, change):
    check_products(device, layout, dtype, small_tile | change, 40)


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "dtype"), [("nn", "float32"), ("tt", "float16"), ("nt", "bfloat16")])
def test_the_local_family(device, layout, dtype):
    check_products(device, layout, dtype, small_local(layout, dtype), 40)


@pytest.mark.parametrize(
    ("layout", "dtype", "params", "capabilities"),
    [
        ("nn", "float32", PIPELINED, range(80, 999)),
        ("tt", "float64", PIPELINED | {"transpose_stages": True, "cluster_size": 2}, range(90, 999)),
        ("nn", "float16", TENSOR, range(80, 999)),
        ("tt", "bfloat16", TENSOR, range(80, 999)),
        ("nn", "bfloat16", WARPGROUP, [90]),
        ("tt", "float16", WARPGROUP, [90]),
    ],
)
def test_cudas_own_families(cuda_device, layout, dtype, params, capabilities):
    if cuda_device.info.compute_capability not in capabilities:
        pytest.skip(f"{cuda_device.info.name} cannot run this configuration")
    check_products(cuda_device, layout, dtype, params, 40, sides=[1, 7, 16, 34, 68, 72, 131])


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_vendors(device, name):
    if name not in installed_vendors(device):
        pytest.skip(f"{name} is not installed for {device.info.name}")
    rng, gemm = random.Random(name), get_template("gemm_nn")
    for layout in LAYOUTS * 15:
        check_random_product(device, layout, "float32", {"vendor": name}, rng, blas=True)
    with pytest.raises(InvalidConfiguration, match="b's have 6 elements, and ldb is 0"):
        plan_profile(device, gemm, {"vendor": name}, "float32", SIZES, 2**30, replace(DENSE, ldb=0))


def test_dense_strides_are_the_default_and_others_need_no_compiler(device, gemm, small_tile):
    default, dense, batched = (
        plan_profile(device, gemm, small_tile | {"split_k": 2}, "float32", SIZES, 2**30, strides)
        for strides in (None, DENSE, replace(DENSE, batch=9, stride_c=30, offset_a=1))
    )
    for given, usual in zip(dense.dispatches, default.dispatches, strict=True):
        assert (
            replace(given, arguments=tuple(dense.offsets.get(item, item) for item in given.arguments))
            == usual
        )
    for one, many in zip(default.dispatches, batched.dispatches, strict=True):
        assert many.kernel is one.kernel


@pytest.mark.parametrize(
    ("change", "split_k", "message"),
    [
        ({"batch": 0}, 1, "batch must be from 1"),
        ({"lda": -7}, 1, "lda must be from 0"),
        ({"offset_b": 2**31}, 1, "offset_b must be from 0 to 2,147,483,647"),
        ({"ldc": 5}, 1, "c's rows overlap"),
        ({"batch": 2}, 1, "c's matrices overlap"),
        ({"batch": 2**27, "stride_c": 30}, 1, "kernels index at most"),
        ({"batch": 2**26, "stride_c": 30}, 64, "the workspace needs"),
    ],
)
def test_impossible_strides_are_refused(device, gemm, small_tile, change, split_k, message):
    params = small_tile | {"split_k": split_k}
    with pytest.raises(InvalidConfiguration, match=message):
        plan_profile(device, gemm, params, "float32", SIZES, 2**30, replace(DENSE, **change))
