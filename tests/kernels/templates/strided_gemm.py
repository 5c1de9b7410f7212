"""Random strided, batched GEMMs, checked against NumPy element by element, padding included."""

import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)
import numpy as np

from tunewright_kernels.launching.plan import Workspaces, plan_profile
from tunewright_kernels.templates.gemm import gemm_template
from tunewright_kernels.templates.gemm.recipe import sum_dtype
from tunewright_kernels.templates.gemm.strides import Placement, Strides

SIDES = [1, 2, 7, 8, 16, 19, 40, 66]


def random_placement(rng, batch, rows, length, unit, may_overlap):
    """The offset and both steps are multiples of `unit`, unless the rows are dense."""

    def padded(size):
        return (-(-size // unit) + rng.choice([0, 1, 3])) * unit

    ld = rng.choice([length, padded(length), padded(length)])
    stride = padded(rows * ld)
    if rng.random() < 0.2:  # the matrices' rows take turns
        ld, stride = batch * ld, ld
    if may_overlap and rng.random() < 0.15:
        ld = rng.choice([0, 1, unit])
    return Placement(padded(0), ld, stride)


def check_random_product(device, layout, dtype, params, rng, *, sides=SIDES, blas=False):
    """Buffers end with their last element, and hold NaN between the rows. `blas` keeps to what BLAS has."""
    sizes, batch = dict(zip("mnk", rng.choices(sides, k=3), strict=True)), rng.choice([1, 2, 3])
    alpha, beta = rng.choice([1, -2]), rng.choice([0, 0.5])
    bias, relu = (not blas and rng.random() < 0.4 for _ in range(2))
    template = gemm_template(layout, alpha=alpha, beta=beta, bias=bias, relu=relu)
    shapes = {name: (1, *spec.shape)[-2:] for name, spec in template.operands(dtype, sizes).items()}
    aligned, one_buffer, in_place = (rng.random() < 0.35 for _ in range(3))

    homes, places, indices, lengths = {}, {}, {}, {}
    for name, (rows, length) in shapes.items():
        unit = 8 if aligned else rng.choice([1, 1, 2, 4, 8])
        place = random_placement(
            rng, batch, rows, length, unit, name == "addend" or not (blas or name == "c")
        )
        if name == "bias" or (name != "c" and rng.random() < 0.2):
            place = place._replace(stride=0)
        home = "all" if one_buffer else name
        place = place._replace(offset=place.offset + -(-lengths.get(home, 0) // 8) * 8)
        if name == "addend" and (in_place or (not one_buffer and rng.random() < 0.3)):
            home, place = homes["c"] if in_place else home, places["c"]
        matrix, row, col = np.ogrid[:batch, :rows, :length]
        indices[name] = place.offset + matrix * place.stride + row * place.ld + col
        homes[name], places[name] = home, place
        lengths[home] = max(lengths.get(home, 0), indices[name].max() + 1)

    # Small whole numbers, so that only the last rounding is inexact.
    numbers = np.random.default_rng(rng.getrandbits(32))
    memory = {home: np.full(length, np.nan, dtype) for home, length in lengths.items()}
    for name in [name for name in shapes if name != "c"]:
        memory[homes[name]][indices[name]] = numbers.integers(-9, 10, indices[name].shape)
    values = {name: memory[homes[name]][indices[name]].astype(float) for name in shapes}
    a, b = (
        values[name].swapaxes(1, 2) if how == "t" else values[name]
        for name, how in zip("ab", layout, strict=True)
    )
    result = alpha * a @ b + beta * values.get("addend", 0) + values.get("bias", 0)
    expected = {home: array.copy() for home, array in memory.items()}
    expected[homes["c"]][indices["c"]] = np.maximum(result, 0) if relu else result
    # A stray write of NaN would not show among NaN.
    if not one_buffer:
        padding = np.setdiff1d(np.arange(lengths["c"]), indices["c"])
        memory["c"][padding] = expected["c"][padding] = 77

    offsets, lds, steps = zip(
        *(places.get(name, (0, 0, 0)) for name in ("a", "b", "c", "addend")), strict=True
    )
    strides = Strides(batch, *lds, *steps, *offsets, places["bias"].offset if bias else 0)
    plan = plan_profile(device, template, params, dtype, sizes, 2**30, strides)
    buffers = {home: device.allocate(array.nbytes) for home, array in memory.items()}
    for home, array in memory.items():
        device.write(buffers[home], array)
    scalars = {"alpha": sum_dtype(dtype).type(alpha), "beta": sum_dtype(dtype).type(beta)}
    operands = {name: buffers[home] for name, home in homes.items()}
    plan.launch(device, operands | scalars | Workspaces(device).provide(plan))
    for home, array in memory.items():
        device.read(buffers[home], array)
        case = f"{home} of {sizes}, {strides}, {template.epilogue}, {homes}, {params}"
        np.testing.assert_array_equal(array.astype(float), expected[home].astype(float), err_msg=case)
