"""Every configuration in a space is correct on every shape, and the spaces suit their devices."""

import dataclasses
import itertools
import random

import pytest

from tunewright_kernels.device import DeviceInfo
from tunewright_kernels.errors import InvalidConfiguration, UnsupportedError
from tunewright_kernels.expressions import Expression, MissingName
from tunewright_kernels.measure import Testbed

AVX2 = DeviceInfo(
    id="opencl:0:0",
    kind="opencl:cpu",
    backend="opencl",
    name="cpu",
    vendor="",
    driver="",
    type="cpu",
    compute_units=2,
    max_group_size=4096,
    local_memory_bytes=512 * 1024,
    global_memory_bytes=2**34,
    max_buffer_bytes=2**32,
    vector_bytes=32,
    shares_host_memory=True,
    dtypes=("float32",),
)
GPU = dataclasses.replace(
    AVX2, type="gpu", compute_units=132, max_group_size=256, local_memory_bytes=32 * 1024, vector_bytes=4
)
DEVICES = {
    "avx2": AVX2,
    "avx512": dataclasses.replace(AVX2, vector_bytes=64, compute_units=64, local_memory_bytes=2**21),
    "small-cpu": dataclasses.replace(AVX2, vector_bytes=16, compute_units=1, local_memory_bytes=32 * 1024),
    "gpu": GPU,
    "small-gpu": dataclasses.replace(GPU, compute_units=2, max_group_size=64, local_memory_bytes=16 * 1024),
}
SIDES = [1, 2, 3, 7, 16, 31, 48, 64, 97, 131, 256]


def holds(constraint, params):
    try:
        return constraint(params)
    except MissingName:
        return True


def choices(entry):
    return entry["choices"] if isinstance(entry, dict) else entry


def valid_configurations(space, rng):
    constraints = [Expression(text) for text in space.constraints]
    conditions = {
        name: Expression(entry["when"]) for name, entry in space.parameters.items() if isinstance(entry, dict)
    }
    while True:
        params = {}
        for name, entry in space.parameters.items():
            if name not in conditions or conditions[name](params):
                params[name] = rng.choice(choices(entry))
        if all(holds(constraint, params) for constraint in constraints):
            yield params


def assert_correct(device, gemm, params, shapes):
    for shape in shapes:
        testbed = Testbed(device, gemm, "float32", dict(zip("mnk", shape, strict=True)))
        assert testbed.measure(params, to_beat_ms=0)["time_ms"] > 0, (params, shape)


def random_shapes(rng, count):
    return [(1, 1, 1), *(rng.choices(SIDES, k=3) for _ in range(count))]


@pytest.mark.parametrize(("axis", "pack_b"), [("n", True), ("n", False), ("k", True)])
@pytest.mark.parametrize("kind", ["avx2", "avx512"])
def test_the_vector_family_is_correct_on_any_shape(device, gemm, kind, axis, pack_b):
    rng = random.Random(f"{kind} {axis} {pack_b}")
    info = dataclasses.replace(DEVICES[kind], local_memory_bytes=32 * 1024)
    space = gemm.space(info, "float32")
    tile = next(
        params
        for params in valid_configurations(space, rng)
        if (params.get("vector_axis"), params.get("pack_b")) == (axis, pack_b)
        and params["vector_width"] * 4 == info.vector_bytes
    )
    for _ in range(12):  # these need no new compilation
        blocks = {
            "block_rows": rng.choice([1, 12, 50, 1536]),
            "block_cols": rng.choice([1, 16, 50]),
            "block_depth": rng.choice([16, 48, 64]),
            "split_k": rng.choice([1, 1, 2, 3, 64]),
        }
        assert_correct(device, gemm, tile | blocks, random_shapes(rng, 6))


@pytest.mark.parametrize("width", [1, 2, 4])
def test_the_local_family_is_correct_on_any_shape(device, gemm, width):
    rng = random.Random(width)
    params = next(
        params
        for params in valid_configurations(gemm.space(GPU, "float32"), rng)
        if params["family"] == "local"
        and params["vector_width"] == width
        and params["tile_rows"] * params["tile_vectors"] * params["stage_depth"] <= 64  # quick to compile
    )
    for split_k in (1, 3, 64):
        assert_correct(device, gemm, params | {"split_k": split_k}, random_shapes(rng, 10))


def test_a_very_deep_product_is_correct(device, gemm, small_tile):
    assert_correct(device, gemm, small_tile, [(3, 5, 2**16), (3, 5, 500_009)])


@pytest.mark.parametrize("kind", DEVICES)
def test_starts_lie_in_the_space_and_fit_the_device(gemm, kind):
    info = DEVICES[kind]
    sides = [1, 3, 8, 17, 35, 100, 1024, 50_000]
    for sizes in [
        None,
        *(dict(zip("mnk", shape, strict=True)) for shape in itertools.product(sides, repeat=3)),
    ]:
        space = gemm.space(info, "float32", sizes)
        constraints = [Expression(text) for text in space.constraints]
        assert space.starts
        for start in space.starts:
            assert all(value in choices(space.parameters[name]) for name, value in start.items())
            assert [rule.text for rule in constraints if not holds(rule, start)] == [], (sizes, start)


@pytest.mark.parametrize("kind", DEVICES)
def test_a_space_is_mostly_its_devices_family_and_within_its_limits(gemm, kind):
    info = DEVICES[kind]
    space = gemm.space(info, "float32", {"m": 1024, "n": 1024, "k": 1024})
    sample = list(itertools.islice(valid_configurations(space, random.Random(0)), 150))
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
        ({"family": "tensor"}, "family must be vector or local"),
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
