"""The simulated GPU passes our GEMM kernels, and finds each barrier or wait that is taken out of them."""

import dataclasses
import re

import pytest

from tunewright_kernels.errors import DeviceFault
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates.gemm import gemm_template

pytestmark = pytest.mark.cuda

# With this k, each ring of stages is last read at its first, whose memory then takes the sums.
SIZES = {"m": 64, "n": 64, "k": 528}
PIPELINED = {"family": "pipelined", "tile_rows": 2, "tile_vectors": 1, "group_rows": 8, "group_cols": 8}
PIPELINED |= {"teams": 1, "stage_depth": 16, "stages": 3, "transpose_stages": False, "cluster_size": 1}
LOCAL = {"family": "local", "tile_rows": 2, "tile_vectors": 1, "vector_width": 4, "stage_depth": 8}
LOCAL |= {"group_rows": 8, "group_cols": 8}
TENSOR = {"family": "tensor", "warps_down": 2, "warp_rows": 16, "warps_across": 1, "warp_cols": 32}
TENSOR |= {"stage_depth": 32, "stages": 4}
WARPGROUP = {"family": "warpgroup", "warps_down": 4, "warp_rows": 16, "warps_across": 1, "warp_cols": 64}
WARPGROUP |= {"stages": 4}
KERNELS = {
    "local": ("float32", LOCAL),
    "pipelined": ("float32", PIPELINED),
    "cluster": ("float32", PIPELINED | {"cluster_size": 2}),
    "tensor": ("float16", TENSOR),
    "warpgroup": ("float16", WARPGROUP),
}

BARRIER, AWAIT_STAGES = r"^ +BARRIER\(\);", r"^ +await_stages<[^>]*>\(\);"
NO_BARRIER, NO_COPY_WAIT = "with no barrier between", "before the cp.async.wait_group"


class Edited:
    """A template in whose first kernel the nth match of a pattern is replaced."""

    def __init__(self, template, pattern, nth, replacement):
        self._template, self._edit = template, (pattern, nth, replacement)

    def __getattr__(self, name):
        return getattr(self._template, name)

    def recipe(self, params, dtype):
        (pattern, nth, replacement), recipe = self._edit, self._template.recipe(params, dtype)
        first, *rest = recipe.launches
        found = list(re.finditer(pattern, first.source, re.MULTILINE))[nth]
        source = first.source[: found.start()] + replacement + first.source[found.end() :]
        assert source != first.source
        return dataclasses.replace(recipe, launches=(dataclasses.replace(first, source=source), *rest))


def check(gpu, template, kernel):
    dtype, params = KERNELS[kernel]
    starts = template.space(gpu.info, dtype).starts
    start = next(start for start in starts if start["family"] == params["family"])
    return Testbed(gpu, template, dtype, SIZES, guard_bytes=0).check(start | params | {"split_k": 1})


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_kernels_pass_as_they_are(gpu, kernel):
    assert check(gpu, gemm_template("nn"), kernel).dispatches


@pytest.mark.parametrize(
    ("kernel", "pattern", "nth", "replacement", "finding"),
    [
        ("local", BARRIER, -1, "", NO_BARRIER),
        ("pipelined", AWAIT_STAGES, -1, "", NO_COPY_WAIT),
        ("pipelined", BARRIER, -3, "", f"{NO_BARRIER}|{NO_COPY_WAIT}"),
        ("pipelined", BARRIER, -2, "", NO_BARRIER),
        ("pipelined", BARRIER, -1, "", NO_BARRIER),
        ("cluster", r"^ +cluster_barrier\(\);", -1, "", "race"),
        ("cluster", r"barrier\.cluster\.arrive;", 0, "barrier.cluster.arrive.relaxed;", NO_BARRIER),
        ("cluster", r"barrier\.cluster\.arrive\.relaxed; barrier\.cluster\.wait;", 0, "", "ends|has ended"),
        ("tensor", AWAIT_STAGES, -1, "await_stages<STAGES - 1>();", NO_COPY_WAIT),
        ("tensor", BARRIER, -2, "", f"{NO_BARRIER}|{NO_COPY_WAIT}"),
        ("tensor", BARRIER, -1, "", NO_BARRIER),
        ("tensor", r"__syncwarp\(\);(?=\s*store_sums)", 0, "", NO_BARRIER),
        ("warpgroup", AWAIT_STAGES, -1, "", NO_COPY_WAIT),
        ("warpgroup", BARRIER, -2, "", f"{NO_BARRIER}|{NO_COPY_WAIT}"),
        ("warpgroup", r"fence\.proxy\.async[\w.:]*;", 0, "", "no fence.proxy.async"),
        ("warpgroup", r"wgmma\.fence[\w.]*;", 0, "", "no wgmma.fence"),
        ("warpgroup", r"await_products<1>\(\);", 0, "", "written before the wgmma.wait_group"),
        ("warpgroup", r"await_products<0>\(\);", 0, "", "before (its|the) wgmma.wait_group"),
    ],
)
def test_a_planted_bug_is_found(gpu, kernel, pattern, nth, replacement, finding):
    with pytest.raises(DeviceFault, match=finding):
        check(gpu, Edited(gemm_template("nn"), pattern, nth, replacement), kernel)
