"""The main job: tune a GEMM over a few shapes, search a classifier, export both, use the result."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tunewright
from tunewright_kernels import Library

CONFIGS = Path(__file__).parent
UNTUNED_SHAPE = {"m": 777, "n": 640, "k": 901}


def main() -> None:
    out = Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    with tunewright.cluster():
        heading(
            "1. A guided search tunes an OpenCL GEMM, and a forest learns which profile suits which shape"
        )
        gemm = tunewright.profile(CONFIGS / "gemm_profiles.yaml", out / "gemm")
        for trial in gemm.winners:
            print(f"{trial.problem}: {trial.metrics['gflops']:.1f} GFLOP/s")

        heading("2. A grid search cross-validates a Keras classifier")
        classifier = tunewright.search(CONFIGS / "classifier.yaml", out / "classifier")
        best = classifier.best
        print(f"{best.params}: accuracy {best.metrics['accuracy']:.3f} ± {best.metrics['accuracy_std']:.3f}")

    heading("3. The best configs and the profiles are exported")
    exports = [
        (gemm, "yaml", "gemm.yaml"),
        (classifier, "yaml", "classifier.yaml"),
        (gemm, "profiles", "profiles.json"),
    ]
    for run, format_name, name in exports:
        run.export(format_name, out / name)
        print(out / name)

    heading("4. The library multiplies a shape that was never tuned")
    multiply(Library.load(out / "profiles.json"), **UNTUNED_SHAPE)


def multiply(blas: Library, m: int, n: int, k: int) -> None:
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    np.testing.assert_allclose(blas.gemm(a, b), a.astype(np.float64) @ b, atol=1e-3)
    print(f"{m}x{n}x{k} on {blas.device.name} matches NumPy")
    a_device, b_device = blas.to_device(a), blas.to_device(b)

    def on_device() -> None:
        blas.gemm(a_device, b_device)
        blas.finish()

    for name, product in (("Tunewright", on_device), ("NumPy", lambda: a @ b)):
        print(f"{name:<11}{2 * m * n * k / median_seconds(product) / 1e9:6.1f} GFLOP/s")


def median_seconds(function: Callable[[], object]) -> float:
    time.sleep(0.5)  # NumPy's threads spin for a while after their last product
    seconds = []
    for _ in range(50):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


if __name__ == "__main__":
    main()
