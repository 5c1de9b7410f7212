"""Tunes GEMM, then times it through `Library` against NumPy's OpenBLAS on the same threads."""

import tempfile

import click
import numpy as np
from timing import describe_setup, median_seconds

import tunewright
from tunewright_kernels import Library


@click.command(help=__doc__)
@click.option("--size", default=1024, show_default=True)
@click.option("--budget", default=60, show_default=True)
def main(size, budget):
    search = {"trainable": "gemm", "settings": dict.fromkeys("mnk", size), "search": {"budget": budget}}
    with tempfile.TemporaryDirectory() as folder:
        tunewright.search(search, folder, executor="local", progress=False).export(
            "profiles", f"{folder}/p.json"
        )
        blas = Library.load(f"{folder}/p.json")
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    c = a @ b
    x, y, z = map(blas.to_device, (a, b, np.empty_like(c)))
    seconds = median_seconds(
        {"ours": lambda: (blas.gemm(x, y, out=z), blas.finish()), "OpenBLAS": lambda: np.matmul(a, b, out=c)}
    )
    np.testing.assert_allclose(z.to_numpy(), c, atol=1e-2)
    print(describe_setup(blas.device))
    print(", ".join(f"{name} {2 * size**3 / time / 1e9:.0f} GFLOP/s" for name, time in seconds.items()))
    print(f"{seconds['OpenBLAS'] / seconds['ours']:.2f}x OpenBLAS (target 0.75x)")


if __name__ == "__main__":
    main()
