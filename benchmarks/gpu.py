"""Tunes kernels on an NVIDIA GPU, then times them against cuBLAS and a device copy.

Both sides get the same inputs, are checked, and are timed in turns by the GPU's own clock.
"""

import functools
import os
import statistics
import tempfile
import time

import click
import numpy as np

import tunewright
from tunewright_kernels.discovery import open_device
from tunewright_kernels.errors import NoDeviceError
from tunewright_kernels.measure import Testbed
from tunewright_kernels.templates import get_template
from tunewright_kernels.workload import Expected, check_output

SQUARE = [(2048, 2048, 2048), (4096, 4096, 4096)]
SKINNY = [(2560, 16, 2560), (2560, 64, 2560), (4096, 32, 4096), (1760, 128, 1760)]
STREAMING = {
    "elementwise_1d": {"n": 2**26},
    "reduce_1d": {"n": 2**26},
    **{name: {"m": 8192, "n": 8192} for name in ("elementwise_2d", "reduce_2d_rows", "reduce_2d_cols")},
}
# Each group's target, if it has one, and its cases.
GROUPS = {
    "square": (0.9, [("gemm_nn", "float32", dict(zip("mnk", shape, strict=True))) for shape in SQUARE]),
    "skinny": (1.2, [("gemm_nn", "float32", dict(zip("mnk", shape, strict=True))) for shape in SKINNY]),
    "float16": (None, [("gemm_nn", "float16", dict.fromkeys("mnk", 4096))]),
    "streaming": (0.9, [(name, "float32", sizes) for name, sizes in STREAMING.items()]),
}
ROUNDS = 50
FIRST_BUDGET = 12


def tune(device, name, dtype, sizes, seconds, most_trials):
    """A short search shows the pace, and is then extended to fill the time."""
    settings = {**sizes, "dtype": dtype, "device": device.info.id, "vendor": False}
    search = {"trainable": name, "settings": settings, "search": {"budget": min(FIRST_BUDGET, most_trials)}}
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        run = tunewright.search(search, folder, executor="local", progress=False)
        while len(run.trials) < most_trials:
            spent, done = time.monotonic() - started, len(run.trials)
            budget = min(most_trials, int(done * seconds / spent))
            if budget < done + FIRST_BUDGET:
                break
            run = tunewright.resume(
                folder, overrides={"search.budget": budget}, executor="local", progress=False
            )
            if len(run.trials) < budget:  # the space has run out
                break
        return run.best.params, len(run.trials)


def cublas_product(template, dtype, sizes):
    import cupy

    workload = template.workload(dtype, sizes, np.random.default_rng(0))  # as Testbed's
    a, b = (cupy.asarray(workload.inputs[name]) for name in "ab")
    c = cupy.empty((sizes["m"], sizes["n"]), dtype)
    multiply = functools.partial(cupy.dot, a, b, out=c)
    multiply()
    expected = workload.outputs["c"]
    if dtype == "float16":  # cuBLAS may round partial sums to float16
        expected = Expected(expected.values, atol=0.01 * float(np.abs(expected.values).max()))
    check_output("cuBLAS's c", c.get(), expected)
    return multiply, 2 * sizes["m"] * sizes["n"] * sizes["k"]


def device_copy(template, dtype, sizes):
    """A copy that moves as many bytes as the kernel, counting reads and writes."""
    import cupy

    operands = template.operands(dtype, sizes).values()
    size_bytes = sum(int(np.prod(operand.shape)) * np.dtype(operand.dtype).itemsize for operand in operands)
    half = size_bytes // 8192 * 4096
    source, target = cupy.cuda.alloc(half), cupy.cuda.alloc(half)
    source.memset(1, half)
    return functools.partial(target.copy_from_device_async, source, half), size_bytes


def compare(device, name, dtype, sizes, params):
    """Our rate and the peer's, in GFLOP/s or GB/s."""
    template = get_template(name)
    testbed = Testbed(device, template, dtype, sizes)
    plan = testbed.check(params)
    peer, work = (cublas_product if template.rate == "gflops" else device_copy)(template, dtype, sizes)
    rounds = [(testbed.time_ms(plan), device.time_queued_ms(peer)) for _ in range(ROUNDS)]
    return [work / statistics.median(times) / 1e6 for times in zip(*rounds, strict=True)]


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(GROUPS)), multiple=True, help="Run just these groups.")
@click.option("--minutes", default=6.0, show_default=True, help="Tuning time, shared by the cases.")
@click.option("--budget", default=300, show_default=True, help="The most trials for one case.")
def main(only, minutes, budget):
    os.environ["NVIDIA_TF32_OVERRIDE"] = os.environ["CUPY_TF32"] = "0"
    try:
        device = open_device("cuda:0", backend="cuda")
    except NoDeviceError as error:
        raise SystemExit(str(error)) from None
    groups = {group: GROUPS[group] for group in only or GROUPS}
    # GEMM's space is far larger, so it gets more of the time.
    shares = [3 if name.startswith("gemm") else 1 for _, cases in groups.values() for name, *_ in cases]
    deadline = time.monotonic() + 60 * minutes
    print(f"{device.info.name}, {device.info.driver}. The peer is cuBLAS without TF32, or a device copy.\n")
    print(
        "| kernel | type | sizes | trials | unit | ours | peer | ratio | configuration |\n" + "|---" * 9 + "|"
    )
    verdicts = []
    for group, (target, cases) in groups.items():
        ratios = []
        for name, dtype, sizes in cases:
            seconds = (deadline - time.monotonic()) * shares[0] / sum(shares)
            del shares[0]
            params, trials = tune(device, name, dtype, sizes, seconds, budget)
            ours, peer = compare(device, name, dtype, sizes, params)
            ratios.append(ours / peer)
            shape, unit = "x".join(map(str, sizes.values())), "GFLOP/s" if name.startswith("gemm") else "GB/s"
            cells = [
                name,
                dtype,
                shape,
                trials,
                unit,
                f"{ours:.0f}",
                f"{peer:.0f}",
                f"{ours / peer:.2f}",
                params,
            ]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
        verdict = (
            f"{group}: geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x"
        )
        verdicts.append(f"{verdict} (target {target}x)" if target else verdict)
    print("", *verdicts, sep="\n")


if __name__ == "__main__":
    main()
