"""Every family of every template compiles as CUDA and is correct, on a GPU or under scripts/simulated-gpu."""

import itertools
from random import Random

import pytest

from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates import TEMPLATES
from tunewright_kernels.templates.gemm import LAYOUTS, gemm_template

from .configurations import SIMULATED, small_local, unrolled

SIDES = [1, 3, 8, 24, 64, 97, 136, *([] if SIMULATED else [256, 300])]
EVERY_TYPE = [(name, dtype) for name, template in TEMPLATES.items() for dtype in template.dtypes]
# Large tiles take NVRTC seconds. For the simulator, each layout and each type has them once.
ANY_TILE = {"gemm_nn": "float16", "gemm_nt": "float64", "gemm_tn": "float32", "gemm_tt": "bfloat16"}


@pytest.fixture
def draw(cuda_device, sample_families, small_tile):
    """Configurations of each family, the same for every test."""

    def draw(name, dtype):
        space = TEMPLATES[name].space(cuda_device.info, dtype)
        drawn = sample_families(space, f"{name} {dtype}", count=6)
        assert all(drawn.values())
        if not SIMULATED or ANY_TILE.get(name, dtype) == dtype:
            return {family: sample[: 1 if SIMULATED else 3] for family, sample in drawn.items()}
        smallest = {family: [min(sample, key=unrolled)] for family, sample in drawn.items()}
        return smallest | {"vector": [small_tile], "local": [small_local(name.removeprefix("gemm_"), dtype)]}

    return draw


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dtype"), EVERY_TYPE)
def test_no_configuration_declares_more_local_memory_than_cuda_allows(h100, sample_families, name, dtype):
    template = TEMPLATES[name]
    space = template.space(h100, dtype)
    for sample in [space.starts, *sample_families(space, 0, count=40).values()]:
        for params in sample:
            for launch in template.recipe(params, dtype).launches:
                assert launch.local_array_bytes <= h100.local_array_bytes, params


@pytest.mark.parametrize(("name", "dtype"), EVERY_TYPE)
def test_every_family_is_correct_on_any_shape(cuda_device, draw, name, dtype):
    template, rng = TEMPLATES[name], Random(f"{name} {dtype}")
    space = template.space(cuda_device.info, dtype)
    drawn = draw(name, dtype)
    defaults = space.starts[:1] if not SIMULATED or name in ("gemm_nn", "reduce_1d") else []
    for _ in range(2 if SIMULATED else 4):
        testbed = Testbed(
            cuda_device, template, dtype, {size: rng.choice(SIDES) for size in template.size_names}
        )
        for params in [*defaults, *(sample[0] for sample in drawn.values())]:
            assert testbed.check(params).dispatches


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("family", "dtype"),
    [("pipelined", "float32"), ("pipelined", "float64"), ("tensor", "float16"), ("warpgroup", "float16")],
)
def test_cudas_own_families_are_correct_with_an_epilogue_and_split_k(
    cuda_device, draw, family, dtype, layout
):
    rng = Random(f"{family} {dtype} {layout}")
    templates = gemm_template(layout), gemm_template(layout, alpha=0.5, beta=2, bias=True, relu=True)
    sample = draw(f"gemm_{layout}", dtype).get(family)
    if not sample:
        pytest.skip(f"{cuda_device.info.name} cannot run the {family} family")
    # Small tiles are slow to simulate, and a smaller product has as many of them.
    ragged = (136, 72, 520) if not SIMULATED or ANY_TILE[f"gemm_{layout}"] == dtype else (72, 40, 520)
    shapes = [ragged, (520, 528, 1096), *(rng.choices(SIDES, k=3) for _ in range(3))]
    for template, shape in itertools.product(templates, shapes[:1] if SIMULATED else shapes):
        testbed = Testbed(cuda_device, template, dtype, dict(zip("mnk", shape, strict=True)))
        for params, split_k in itertools.product(sample, (1, 3)):
            assert testbed.check(params | {"split_k": split_k}).dispatches
