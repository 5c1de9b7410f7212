"""bfloat16 is rounded as NumPy rounds it, and checked as strictly as the other types."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tunewright_kernels.errors import WrongResult
from tunewright_kernels.launching.plan import Workspaces, plan_profile
from tunewright_kernels.templates import recipe
from tunewright_kernels.templates.gemm import gemm_template
from tunewright_kernels.templates.workload import Expected, check_output, poison

LOCAL = {
    **{"family": "local", "tile_rows": 1, "tile_vectors": 1, "vector_width": 4, "split_k": 1},
    **{"group_rows": 4, "group_cols": 4, "stage_depth": 8},
}
# Rounding its bits as a number's would carry into the sign, and give zero.
FULL_NAN = np.uint32(0x7FFFFFFF).view(np.float32)


def assert_rounds_as_numpy(device, params):
    """Multiplies by factors that give ties, near ties, overflows and NaN."""
    one_binade = np.arange(0x3F80, 0x4000, dtype=np.uint16).view(bfloat16)
    extremes = np.array([3.38e38, 2e-38, np.inf, np.nan, 0], bfloat16)
    for n in (264, 266):  # whole vectors, and single elements
        b = np.concatenate([extremes, -extremes, one_binade, -one_binade])[:n]
        sizes, c = {"m": 1, "n": n, "k": 1}, np.empty_like(b)
        plan = plan_profile(device, gemm_template("nt"), params, "bfloat16", sizes, 2**30)
        buffers = {name: device.allocate(b.nbytes) for name in "abc"} | Workspaces(device).provide(plan)
        device.write(buffers["a"], np.ones(1, bfloat16))
        device.write(buffers["b"], b)
        for alpha in [*np.float32([1, 1.5, 1.5 + 2**-22, 1.5 - 2**-22, 1 + 2**-8]), FULL_NAN]:
            plan.launch(device, buffers | {"alpha": alpha, "beta": np.float32(0)})
            device.read(buffers["c"], c)
            with np.errstate(all="ignore"):
                expected = (alpha * b.astype(np.float32)).astype(bfloat16)
                np.testing.assert_array_equal(c.astype(np.float32), expected.astype(np.float32))


@pytest.mark.slow
def test_a_sum_is_rounded_to_the_nearest_even(device, small_tile):
    assert_rounds_as_numpy(device, LOCAL)
    assert_rounds_as_numpy(device, small_tile)


def test_so_it_is_on_a_gpu_without_the_instruction(cuda_device, monkeypatch):
    prelude = recipe._prelude("cuda")
    older = prelude.replace("__CUDA_ARCH__ >= 800", "0")
    assert older != prelude
    monkeypatch.setattr(recipe, "_prelude", lambda backend: older)
    assert_rounds_as_numpy(cuda_device, LOCAL)


@pytest.mark.parametrize("k", [17, 18, 2**16])
def test_no_sum_is_so_large_that_rounding_hides_a_term(k):
    template = gemm_template("nn", alpha=0.5, beta=2, bias=True)
    workload = template.workload("bfloat16", {"m": 32, "n": 32, "k": k}, np.random.default_rng(k))
    expected, smallest_term = workload.outputs["c"], 0.5 / 4
    assert expected.atol + 2 * expected.rtol * np.abs(expected.values).max() < smallest_term


@pytest.mark.parametrize("rtol", [0, 2**-8])
def test_an_element_that_was_not_written_is_named(rtol):
    output = np.array([1, poison(np.dtype(bfloat16))], bfloat16)
    with pytest.raises(WrongResult, match=r"c\[1\] is nan, not 1.0 \(it was never written"):
        check_output("c", output, Expected(np.ones(2), rtol=rtol))
