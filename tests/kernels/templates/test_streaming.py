import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tunewright_kernels import Library
from tunewright_kernels.errors import InvalidConfiguration, UnsupportedError, WrongResult
from tunewright_kernels.expressions import Expression
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.templates import get_template, streaming
from tunewright_kernels.templates.workload import check_output

from .configurations import is_simulated

pytestmark = pytest.mark.filterwarnings("ignore:.*untuned defaults")

FORMS = {template.name: template for template in streaming.TEMPLATES}
FORMS |= {"row_broadcast": streaming.ROW_BROADCAST, "col_broadcast": streaming.COL_BROADCAST}
DTYPES = ("float32", "float64", "float16", "int32", "int64")


def as_type(info, kind):
    return replace(info, type=kind, max_group_size=min(info.max_group_size, 128))


def is_valid(space, params):
    return all(Expression(text)(params) for text in space.constraints)


def random_sizes(device, template, rng):
    most = (60_000 if is_simulated(device) else 300_000) ** (1 / len(template.size_names))
    return {name: int(math.exp(rng.uniform(0, math.log(most)))) for name in template.size_names}


@pytest.fixture(scope="module")
def library(device):
    return Library(ProfileSet(), device)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cpu", "gpu"])
@pytest.mark.parametrize("name", FORMS)
def test_random_configurations_are_exact_on_random_shapes(device, name, kind):
    template, place = FORMS[name], 2 * list(FORMS).index(name) + (kind == "gpu")
    dtype, rng = DTYPES[place % len(DTYPES)], np.random.default_rng(place)
    if dtype not in device.info.dtypes:
        pytest.skip(f"the device lacks {dtype}")
    space = template.space(as_type(device.info, kind), dtype, dict.fromkeys(template.size_names, 40))
    compiled = {}
    for _ in range(40):
        params = {key: values[rng.integers(len(values))] for key, values in space.parameters.items()}
        params |= compiled
        if "slices" in params:
            params["slices"] = int(rng.choice([1, 2, 7, 300]))
        if is_valid(space, params):
            # Only the run-time parameters go on changing, as each compilation takes a second.
            defines = template.recipe(params, dtype).launches[0].defines
            compiled = {key: value for key, value in params.items() if key.upper() in defines}
            Testbed(device, template, dtype, random_sizes(device, template, rng)).check(params)
    assert compiled


@pytest.mark.slow
@settings(max_examples=300, suppress_health_check=[HealthCheck.too_slow])
@given(
    template=st.sampled_from(streaming.TEMPLATES),
    dtype=st.sampled_from(DTYPES),
    kind=st.sampled_from(["cpu", "gpu"]),
    limits=st.sampled_from([(1, 32, 2**14), (2, 4096, 2**19), (20, 256, 2**15), (132, 1024, 49152)]),
    exponents=st.tuples(st.floats(0, 1), st.floats(0, 1)),
)
def test_starts_lie_in_the_space_and_fit_the_device(device, template, dtype, kind, limits, exponents):
    limits = dict(zip(("compute_units", "max_group_size", "local_memory_bytes"), limits, strict=True))
    info = replace(device.info, type=kind, dtypes=DTYPES, **limits)
    n = int(2 ** (30 * exponents[0]))
    sizes = {"m": int((2**30 // n) ** exponents[1]), "n": n}
    space = template.space(info, dtype, {name: sizes[name] for name in template.size_names})
    for start in space.starts:
        assert start.keys() == space.parameters.keys()
        assert all(start[name] in values for name, values in space.parameters.items())
        assert is_valid(space, start)
        for launch in template.recipe(start, dtype).launches:
            assert launch.local_size[0] <= info.max_group_size
            assert launch.local_array_bytes + launch.scratch_bytes <= info.local_memory_bytes


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_one_skipped_term_shows_in_a_long_sum(dtype):
    workload = get_template("reduce_1d").workload(dtype, {"n": 2**24}, np.random.default_rng(0))
    terms = workload.inputs["x"].astype(np.int64) * workload.inputs["y"].astype(np.int64)
    check_output("out", np.asarray(terms.sum()).astype(dtype), workload.outputs["out"])
    with pytest.raises(WrongResult):
        without_smallest = terms.sum() - terms[np.abs(terms).argmin()]
        check_output("out", np.asarray(without_smallest).astype(dtype), workload.outputs["out"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vector_width": 3}, "vector_width must be one of"),
        ({"slices": 0}, "slices must be a whole number"),
        ({"group_size": 64, "group_cols": 128}, "at most group_size"),
        ({"block_rows": 8}, "no block_rows"),
    ],
)
def test_a_broken_rule_is_named(device, change, message):
    template = get_template("reduce_2d_rows")
    start = template.space(as_type(device.info, "gpu"), "float32").starts[0]
    with pytest.raises(InvalidConfiguration, match=message):
        template.recipe(start | change, "float32")


@pytest.mark.slow
def test_methods_agree_with_numpy(library):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 150, 74), np.float32)[:, :, ::2]
    row, col = b[0], b[:, 0]
    for got, expected in [
        (library.elementwise_1d(a[0], row, 0.5, -2), 0.5 * a[0] - 2 * row),
        (library.elementwise_2d(a, b), a + b),
        (library.elementwise_2d(a, row, beta=3), a + 3 * row),
        (library.elementwise_2d(a, col[:, None], alpha=3), 3 * a + col[:, None]),
        (library.reduce_1d(a[0], row), a[0] @ row),
        (library.reduce_1d(col), col.sum()),
        (library.reduce_2d_rows(a, row), a @ row),
        (library.reduce_2d_rows(a), a.sum(axis=1)),
        (library.reduce_2d_cols(a, col), a.T @ col),
        (library.reduce_2d_cols(a), a.sum(axis=0)),
        (library.fill(b.copy().T, 0.1), np.full(b.T.shape, 0.1, np.float32)),
    ]:
        assert (type(got), got.dtype, got.shape) == (type(expected), expected.dtype, expected.shape)
        np.testing.assert_allclose(got, expected, atol=1e-4)


def test_device_arrays_are_updated_in_place_and_sums_repeat(library):
    x, y = np.random.default_rng(0).random((2, 3_000_001), np.float32)
    on_x, on_y = library.to_device(x), library.to_device(y)
    assert library.elementwise_1d(on_x, on_y, alpha=2, out=on_y) is on_y
    np.testing.assert_array_equal(on_y, 2 * x + y)
    np.testing.assert_array_equal(library.elementwise_1d(on_x, y, alpha=2), 2 * x + y)
    (total,) = {float(library.reduce_1d(on_x).to_numpy()) for _ in range(5)}
    assert total == pytest.approx(x.sum(dtype=np.float64), rel=1e-5)


def test_integers_wrap_and_halves_are_summed_in_float32(library):
    assert library.reduce_1d(np.full(101, 2**31 - 1, np.int32)) == 2**31 - 101
    assert library.reduce_1d(np.ones(10_000, np.float16)) == 10_000


def test_empty_arrays(library):
    empty = np.empty((0, 3), np.float32)
    assert library.elementwise_2d(empty, empty).shape == library.fill(empty, 1).shape == (0, 3)
    assert library.reduce_1d(empty[:, 0]) == 0
    assert library.reduce_2d_rows(empty).shape == (0,)
    assert library.reduce_2d_cols(empty).tolist() == [0, 0, 0]


@pytest.mark.filterwarnings("error")
def test_a_plain_sum_borrows_the_dot_products_profile(device):
    entry = Entry(
        device_kind=device.info.kind,
        operation="reduce_1d",
        dtype="float32",
        size_names=("n",),
        profiles=get_template("reduce_1d").space(device.info, "float32").starts[:1],
    )
    assert Library(ProfileSet([entry]), device).reduce_1d(np.arange(100, dtype=np.float32)) == 4950


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda lib, v: lib.elementwise_1d(v, v[1:]), ValueError, "one length"),
        (lambda lib, v: lib.elementwise_1d(v, v.astype("f4")), TypeError, "int32 and float32"),
        (lambda lib, v: lib.elementwise_1d(v, v, alpha=0.5), ValueError, "alpha must be a whole number"),
        (lambda lib, v: lib.elementwise_1d(v, v, out=v[1:]), ValueError, "out must have shape"),
        (lambda lib, v: lib.elementwise_2d(v, v), ValueError, r"shape \(m, n\)"),
        (lambda lib, v: lib.fill(v, 2**31), ValueError, "int32 can hold"),
        (lambda lib, v: lib.fill(v, "1"), TypeError, "real number"),
        (lambda lib, v: lib.reduce_1d(v.astype("u1")), TypeError, "uint8"),
        (lambda lib, v: lib.reduce_2d_cols(v[None], v), ValueError, r"x of shape \(1,\)"),
        (lambda lib, v: lib.reduce_2d_rows(np.diag(v), x := lib.to_device(v), x), ValueError, "out cannot"),
        (lambda lib, v: lib.reduce_1d(np.broadcast_to(v[0], 2**40)), UnsupportedError, "bytes"),
    ],
)
def test_bad_arguments_are_named(library, call, error, message):
    with pytest.raises(error, match=message):
        call(library, np.arange(4, dtype=np.int32))
