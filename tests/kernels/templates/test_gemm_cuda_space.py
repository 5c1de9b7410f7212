"""Where CUDA's own GEMM families are offered, and that they fit. test_cuda.py runs them."""

import dataclasses
import itertools

import pytest

from tunewright.core.space import Space
from tunewright_kernels.errors import InvalidConfiguration
from tunewright_kernels.launching.plan import draft_plan
from tunewright_kernels.templates import get_template
from tunewright_kernels.templates.gemm import LAYOUTS


def gpu(h100, capability):
    kilobytes = {75: 64, 86: 99, 90: 227, 120: 99}[capability]
    return dataclasses.replace(
        h100,
        compute_capability=capability,
        tensor_cores=capability >= 80,
        local_memory_bytes=kilobytes * 1024,
    )


@pytest.mark.parametrize(
    ("capability", "dtype", "families"),
    [
        (75, "float32", []),
        (75, "float16", []),
        (86, "float64", ["pipelined"]),
        (86, "float16", ["tensor"]),
        (90, "float32", ["pipelined"]),
        (90, "float16", ["warpgroup", "tensor"]),
        (120, "float16", ["tensor"]),
        (75, "bfloat16", []),
        (90, "bfloat16", ["warpgroup", "tensor"]),
    ],
)
def test_a_gpu_is_offered_what_it_can_run(gemm, h100, capability, dtype, families):
    space = gemm.space(gpu(h100, capability), dtype)
    assert space.parameters["family"] == [*families, "local", "vector"]
    assert space.starts[0]["family"] == ("tensor" if "tensor" in families else "local")
    assert {start["family"] for start in space.starts} == {*families, "local"}


def test_clusters_need_hopper(gemm, h100):
    assert gemm.space(gpu(h100, 86), "float32").parameters["cluster_size"]["choices"] == [1]


@pytest.mark.parametrize(
    ("name", "dtype", "change", "message"),
    [
        ("gemm_nn", "float16", {}, "takes only float32 and float64"),
        ("gemm_nn", "float32", {"teams": 4, "stage_depth": 8}, "make it a multiple of 16"),
        ("gemm_tn", "float32", {"tile_rows": 5, "transpose_stages": False}, "make it a multiple of 4"),
        ("gemm_nn", "float64", {"tile_rows": 5, "transpose_stages": True}, "make it a multiple of 2"),
    ],
)
def test_a_broken_rule_is_named(gemm, h100, name, dtype, change, message):
    start = next(start for start in gemm.space(h100, "float32").starts if start["family"] == "pipelined")
    with pytest.raises(InvalidConfiguration, match=message):
        get_template(name).recipe(start | change, dtype)


def test_tensor_cores_take_only_float16(gemm, h100):
    with pytest.raises(InvalidConfiguration, match="only float16"):
        gemm.recipe(gemm.space(h100, "float16").starts[0], "float32")


@pytest.mark.slow
@pytest.mark.parametrize("capability", [86, 90])
def test_the_starts_lie_in_the_space(h100, capability):
    kinds = itertools.cycle(itertools.product(LAYOUTS, ["float16", "float32", "float64"]))
    for shape, (layout, dtype) in zip(itertools.product([1, 17, 100, 8192], repeat=3), kinds, strict=False):
        sizes = dict(zip("mnk", shape, strict=True))
        tuning = get_template(f"gemm_{layout}").space(gpu(h100, capability), dtype, sizes)
        space = Space(tuning.parameters, tuning.constraints)
        assert tuning.parameters["family"][0] in [start["family"] for start in tuning.starts]
        assert [start for start in tuning.starts if space.find(start) is None] == [], shape


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "dtype", "capability"),
    [("nn", "float32", 86), ("tn", "float64", 90), ("nt", "float16", 86), ("tt", "float16", 90)],
)
def test_every_configuration_fits_the_gpu(h100, sample_families, layout, dtype, capability):
    info, template = gpu(h100, capability), get_template(f"gemm_{layout}")
    for sample in sample_families(template.space(info, dtype), layout, count=40).values():
        for params in sample:
            assert draft_plan(
                info, template.recipe(params, dtype), dict.fromkeys("mnk", 99), 2**30
            ).dispatches
