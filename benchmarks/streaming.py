"""Tunes the memory-bound templates, then times them through `Library` against NumPy and OpenBLAS."""

import math
import tempfile
from functools import partial

import click
import numpy as np
from scipy.linalg import get_blas_funcs
from timing import describe_setup, median_seconds

import tunewright
from tunewright_kernels import Library

TARGET = 0.9


def elementwise(library, name, shape, draw):
    """Both ways: into a third array, which suits NumPy, and in place, which is all that axpy can do."""
    x, y = draw(shape), draw(shape)
    out = x + y
    method, (our_x, our_y, our_out) = getattr(library, name), map(library.to_device, (x, y, y))
    np.testing.assert_array_equal(method(our_x, our_y, out=our_out).to_numpy(), out)
    np.testing.assert_array_equal(method(our_x, our_y, out=our_y).to_numpy(), out)
    axpy = get_blas_funcs("axpy", (x, y))
    return 3 * x.nbytes, {
        "ours": partial(method, our_x, our_y, out=our_out),
        "ours in place": partial(method, our_x, our_y, out=our_y),
        "NumPy": partial(np.add, x, y, out=out),
        "NumPy in place": partial(np.add, x, y, out=y),
        "OpenBLAS in place": partial(axpy, x.reshape(-1), y.reshape(-1)),
    }


def dot(library, name, shape, draw):
    x, y = draw(shape), draw(shape)
    ours = partial(library.reduce_1d, library.to_device(x), library.to_device(y))
    result = ours()
    check_sums(result, np.einsum("i,i", x, y, dtype=np.float64), x.size)
    return 2 * x.nbytes, {
        "ours": partial(ours, out=result),
        "NumPy": partial(np.dot, x, y),
        "OpenBLAS": partial(get_blas_funcs("dot", (x, y)), x, y),
    }


def matrix_vector(library, name, shape, draw):
    a, x = draw(shape), draw(shape[:1])
    by_rows = name == "reduce_2d_rows"
    matrix, out = a if by_rows else a.T, np.empty_like(x)
    ours = partial(getattr(library, name), library.to_device(a), library.to_device(x))
    result = ours()
    check_sums(result, np.einsum("ij,j", matrix, x, dtype=np.float64), x.size)
    return a.nbytes + 2 * x.nbytes, {
        "ours": partial(ours, out=result),
        "NumPy": partial(np.matmul, matrix, x, out=out),
        # The transpose is in Fortran's order, so SciPy does not copy it.
        "OpenBLAS": partial(get_blas_funcs("gemv", (a, x)), 1, a.T, x, trans=int(by_rows)),
    }


def check_sums(result, expected, terms):
    tolerance = 256 * np.finfo(result.dtype).eps * math.sqrt(terms)
    np.testing.assert_allclose(result.to_numpy(), expected, rtol=0, atol=tolerance)


CASES = {
    "elementwise_1d": elementwise,
    "reduce_1d": dot,
    "elementwise_2d": elementwise,
    "reduce_2d_rows": matrix_vector,
    "reduce_2d_cols": matrix_vector,
}


def shape_of(name, dtype, megabytes):
    elements = megabytes * 2**20 // np.dtype(dtype).itemsize
    return (elements,) if name.endswith("1d") else (math.isqrt(elements - 1) + 1,) * 2


def tune(name, dtype, shape, budget):
    sizes = dict(zip("nm", shape, strict=False))
    search = {"trainable": name, "settings": {"dtype": dtype, **sizes}, "search": {"budget": budget}}
    with tempfile.TemporaryDirectory() as folder:
        run = tunewright.search(search, folder, executor="local", progress=False)
        run.export("profiles", f"{folder}/profiles.json")
        return Library.load(f"{folder}/profiles.json")


def compare(library, name, dtype, megabytes, rounds):
    """Each contender's GB/s, launch and wait included."""
    rng = np.random.default_rng(0)
    shape = shape_of(name, dtype, megabytes)
    moved, contenders = CASES[name](library, name, shape, lambda shape: rng.random(shape, dtype) - 0.5)
    for label, call in contenders.items():
        if label.startswith("ours"):
            contenders[label] = lambda call=call: (call(), library.finish())
    return {label: moved / time / 1e9 for label, time in median_seconds(contenders, rounds).items()}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--template", "names", type=click.Choice(list(CASES)), multiple=True, default=list(CASES))
@click.option("--dtype", "dtypes", multiple=True, default=["float32", "float64"])
@click.option("--megabytes", "sizes", type=int, multiple=True, default=[64, 256], help="Tunes on the first.")
@click.option("--budget", default=10)
@click.option("--rounds", default=9)
def main(names, dtypes, sizes, budget, rounds):
    print("| template | type | MB | ours GB/s | NumPy GB/s | OpenBLAS GB/s | ours / faster peer |")
    print("|---|---|---:|---:|---:|---:|---:|")
    ratios = []
    for name in names:
        for dtype in dtypes:
            library = tune(name, dtype, shape_of(name, dtype, sizes[0]), budget)
            for megabytes in sizes:
                rates = compare(library, name, dtype, megabytes, rounds)
                for way in ("", " in place"):
                    ours, *peers = (rates.get(f"{who}{way}") for who in ("ours", "NumPy", "OpenBLAS"))
                    if ours:
                        ratios.append(ours / max(filter(None, peers)))
                        figures = " | ".join(f"{rate:.1f}" if rate else "" for rate in (ours, *peers))
                        row = f"| {name}{way} | {dtype} | {megabytes} | {figures} | {ratios[-1]:.2f} |"
                        print(row, flush=True)
    print(f"\n{describe_setup(library.device)}")
    print(f"Lowest ratio {min(ratios):.2f} (target {TARGET})")


if __name__ == "__main__":
    main()
