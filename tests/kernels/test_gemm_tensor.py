"""Where the tensor-core family is offered, and that it fits. test_cuda.py runs it."""

import dataclasses
import itertools

import pytest

from tunewright.core.space import Space
from tunewright_kernels.errors import InvalidConfiguration
from tunewright_kernels.templates import get_template
from tunewright_kernels.templates.gemm import LAYOUTS


def test_it_is_offered_only_for_float16_on_tensor_cores(gemm, h100):
    start = gemm.space(h100, "float16").starts[0]
    assert start["family"] == "tensor"
    assert "tensor" not in gemm.space(h100, "float32").parameters["family"]
    older = dataclasses.replace(h100, tensor_cores=False)
    assert "tensor" not in gemm.space(older, "float16").parameters["family"]
    with pytest.raises(InvalidConfiguration, match="only float16"):
        gemm.recipe(start, "float32")


@pytest.mark.parametrize("kilobytes", [99, 227])
def test_its_starts_lie_in_the_space(gemm, h100, kilobytes):
    info = dataclasses.replace(h100, local_memory_bytes=kilobytes * 1024)
    for shape in itertools.product([1, 17, 100, 8192], repeat=3):
        tuning = gemm.space(info, "float16", dict(zip("mnk", shape, strict=True)))
        space = Space(tuning.parameters, tuning.constraints)
        assert tuning.starts[0]["family"] == "tensor"
        assert [start for start in tuning.starts if space.find(start) is None] == [], shape


@pytest.mark.parametrize("layout", LAYOUTS)
def test_its_stages_fit_the_local_memory(h100, sample_families, layout):
    info, template = dataclasses.replace(h100, local_memory_bytes=99 * 1024), get_template(f"gemm_{layout}")
    for params in sample_families(template.space(info, "float16"), layout, count=100)["tensor"]:
        assert template.recipe(params, "float16").launches[0].scratch_bytes <= info.local_memory_bytes
