"""Every configuration in a space is correct on every shape, and the spaces suit their devices."""

import itertools
import random

import numpy as np
import pytest

from tunewright_kernels.errors import InvalidConfiguration, UnsupportedError, WrongResult
from tunewright_kernels.expressions import parse
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates.gemm import LAYOUTS, gemm_template
from tunewright_kernels.templates.workload import check_output

from .configurations import AVX2, DEVICES, choices, holds, is_simulated, small_local, valid_configurations

SIDES = [1, 2, 3, 7, 16, 31, 48, 64, 97, 131, 256]


def sizes_of(shape):
    return dict(zip("mnk", shape, strict=True))


def assert_correct(device, layout, dtype, params, shapes, rng):
    for shape in shapes:
        template = gemm_template(
            layout,
            alpha=rng.choice([1, -3]),
            beta=rng.choice([0, 0.3]),
            bias=rng.random() < 0.5,
            relu=rng.random() < 0.3,
        )
        assert Testbed(device, template, dtype, sizes_of(shape)).check(params).dispatches, (params, shape)


def random_shapes(device, rng, count):
    sides = SIDES[:-2] if is_simulated(device) else SIDES
    return [(1, 1, 1), *(rng.choices(sides, k=3) for _ in range(count))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "dtype", "kind", "axis", "pack_b"),
    [
        ("nn", "float32", "avx2", "n", False),
        ("nt", "float16", "avx2", "n", True),
        ("tn", "float64", "avx2", "n", True),
        ("tt", "float32", "avx512", "n", True),
        ("nn", "float16", "avx512", "m", True),
        ("nt", "float32", "avx2", "m", True),
        ("tt", "float64", "avx512", "m", False),
        ("nn", "float64", "avx2", "k", True),
        ("nt", "float32", "avx512", "k", True),
        ("tt", "float16", "avx2", "k", True),
    ],
)
def test_the_vector_family_is_correct_on_any_shape(device, layout, dtype, kind, axis, pack_b):
    rng = random.Random(f"{layout} {dtype} {axis}")
    tile = next(
        params
        for params in valid_configurations(gemm_template(layout).space(DEVICES[kind], dtype), rng)
        if (params.get("vector_axis"), params.get("pack_b")) == (axis, pack_b)
    )
    if device.info.backend == "cuda":  # no GPU's space has a CPU's large tiles, which take NVRTC seconds
        tile |= {
            "tile_rows": min(tile["tile_rows"], 2),
            "tile_vectors": min(tile["tile_vectors"], 2),
            "vector_width": 4,
        }
    for _ in range(10):  # these need at most one more compilation
        blocks = {
            "block_rows": rng.choice([1, 12, 50, 1536]),
            "block_cols": rng.choice([1, 16, 50]),
            "block_depth": rng.choice([16, 48, 64]) if pack_b else tile["block_depth"],
            "split_k": rng.choice([1, 1, 2, 3, 64]),
        }
        assert_correct(device, layout, dtype, tile | blocks, random_shapes(device, rng, 5), rng)


@pytest.mark.slow
@pytest.mark.parametrize(("layout", "axis"), [("nn", "n"), ("nt", "m")])
def test_columns_past_the_last_whole_vector_are_correct(device, small_tile, layout, axis):
    """In a deep product they are dot products, and depths that are no whole vectors leave a tail."""
    shapes = [(5, 5, 256), (3, 6, 275), (7, 10, 301), (2, 13, 258)]
    shapes = [(n, m, k) if axis == "m" else (m, n, k) for m, n, k in shapes]
    assert_correct(device, layout, "float32", small_tile | {"vector_axis": axis}, shapes, random.Random(0))


@pytest.mark.parametrize("kind", ["avx2", "avx512"])
@pytest.mark.parametrize(
    ("layout", "shape", "kernel"),
    [
        ("nn", (1, 3072, 1024), "stream"),
        ("nn", (32, 2560, 2560), "stream"),
        ("tn", (4096, 8, 1024), "stream"),
        ("nt", (1, 4096, 4096), "dot"),
        ("nt", (64, 2560, 2560), "outer"),
        ("nn", (1024, 1024, 1024), "outer"),
    ],
)
def test_a_search_starts_with_the_kernel_made_for_the_shape(kind, layout, shape, kernel):
    template = gemm_template(layout)
    start = template.space(DEVICES[kind], "float32", sizes_of(shape)).starts[0]
    assert template.recipe(start, "float32").launches[0].entry == f"gemm_vector_{kernel}"


@pytest.mark.parametrize("tile_rows", [1, 2, 3, 4, 5, 6, 8, 12])
@pytest.mark.parametrize("pack_b", [True, False])
def test_a_released_configuration_needs_no_more_local_memory_than_it_did(small_tile, tile_rows, pack_b):
    params = small_tile | {"tile_rows": tile_rows, "block_rows": 384, "block_cols": 1024, "pack_b": pack_b}
    launch = gemm_template("tn").recipe(params, "float32").launches[0]
    assert launch.scratch_bytes <= (1024 + 48 // tile_rows * tile_rows) * params["block_depth"] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "dtype", "width"),
    [("nn", "float32", 4), ("nt", "float64", 2), ("tn", "float32", 1), ("tt", "float16", 4)],
)
def test_the_local_family_is_correct_on_any_shape(device, layout, dtype, width):
    rng, params = random.Random(layout), small_local(layout, dtype, width)
    for split_k in (1, 3, 64):
        assert_correct(
            device, layout, dtype, params | {"split_k": split_k}, random_shapes(device, rng, 10), rng
        )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_very_deep_product_is_correct(device, small_tile, dtype):
    m, n = (2, 3) if is_simulated(device) else (3, 5)
    assert_correct(device, "nn", dtype, small_tile, [(m, n, 2**16), (m, n, 500_009)], random.Random(0))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("k", [2, 17, 1024, 2**16, 300_001])
@pytest.mark.parametrize("alpha", [1, 1e-6])
def test_one_dropped_term_fails_the_check_in_any_element(dtype, k, alpha):
    workload = gemm_template("nt", alpha=alpha).workload(dtype, sizes_of((3, 4, k)), np.random.default_rng(k))
    a, b = (workload.inputs[name].astype(np.float64) for name in "ab")
    right = workload.scalars["alpha"] * (a @ b.T)
    check_output("c", right.astype(dtype), workload.outputs["c"])
    for row, col in np.ndindex(right.shape):
        wrong = right.copy()
        terms = a[row] * b[col]
        wrong[row, col] -= workload.scalars["alpha"] * terms[np.abs(terms).argmin()]
        with pytest.raises(WrongResult):
            check_output("c", wrong.astype(dtype), workload.outputs["c"])


@pytest.mark.parametrize("threads", [2, 6, 64])
@pytest.mark.parametrize("shape", [(777, 640, 901), (5000, 40, 300), (16, 9000, 512), (1024, 1024, 1024)])
def test_a_square_profile_keeps_the_threads_busy_on_other_shapes(gemm, threads, shape):
    recipe = gemm.recipe(gemm.space(AVX2, "float32").starts[0], "float32")
    values = sizes_of(shape) | {"compute_units": threads}
    for name, text in recipe.scalars.items():
        values[name] = parse(text)(values)
    tasks = parse(recipe.launches[0].global_size[0])(values)
    assert tasks / (threads * -(-tasks // threads)) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("kind", DEVICES)
def test_starts_lie_in_the_space_and_fit_the_device(kind):
    info, rng = DEVICES[kind], random.Random(kind)
    sides = [1, 3, 8, 17, 35, 100, 1024, 50_000]
    for sizes in [None, *map(sizes_of, itertools.product(sides, repeat=3))]:
        template, dtype = gemm_template(rng.choice(LAYOUTS)), rng.choice(info.dtypes)
        space = template.space(info, dtype, sizes)
        constraints = [parse(text) for text in space.constraints]
        assert space.starts
        for start in space.starts:
            assert all(value in choices(space.parameters[name]) for name, value in start.items())
            assert [rule.text for rule in constraints if not holds(rule, start)] == [], (sizes, start)
            launch = template.recipe(start, dtype).launches[0]
            assert launch.local_array_bytes + launch.scratch_bytes <= info.local_memory_bytes


@pytest.mark.parametrize("kind", DEVICES)
def test_a_space_is_mostly_its_devices_family_and_within_its_limits(gemm, kind):
    info = DEVICES[kind]
    space = gemm.space(info, "float32", {"m": 1024, "n": 1024, "k": 1024})
    drawn = itertools.islice(valid_configurations(space, random.Random(0)), 100)
    sample = {str(params): params for params in drawn}.values()
    native = "vector" if info.type == "cpu" else "local"
    assert set(space.parameters["family"]) == {"vector", "local"}
    assert sum(params["family"] == native for params in sample) > 0.75 * len(sample)
    for params in sample:
        for launch in gemm.recipe(params, "float32").launches:
            assert launch.local_size[0] <= info.max_group_size
            assert launch.local_array_bytes + launch.scratch_bytes <= info.local_memory_bytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"family": "systolic"}, "family must be vector or local"),
        ({"family": "local"}, "has no block_cols"),
        ({"tile_rows": 0}, "tile_rows must be a whole number from 1"),
        ({"tile_rows": "2 -Dx"}, "tile_rows must be"),
        ({"split_k": True}, "split_k must be"),
        ({"vector_width": 3}, "vector_width must be one of"),
        ({"block_depth": 20}, "a multiple of 16"),
        ({"vector_axis": "k", "pack_b": False}, "needs pack_b"),
    ],
)
def test_a_broken_rule_is_named(gemm, small_tile, change, message):
    with pytest.raises(InvalidConfiguration, match=message):
        gemm.recipe(small_tile | change, "float32")


def test_a_type_without_a_kernel_is_refused(gemm):
    with pytest.raises(UnsupportedError, match="no int8 kernel; use float32"):
        gemm.space(AVX2, "int8")


def test_a_bad_layout_or_factor_is_refused():
    with pytest.raises(UnsupportedError, match="layout must be one of nn, nt, tn, tt"):
        gemm_template("NN")
    with pytest.raises(UnsupportedError, match="must be finite"):
        gemm_template("nn", alpha=float("nan"))
