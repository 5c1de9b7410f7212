"""Tunes kernels on an NVIDIA GPU, then times them against cuBLAS and a device copy.

Both sides are timed in turns by the GPU's own clock. cuBLAS gets the same buffers and the same check.
"""

import functools
import math
import statistics
import sys
import tempfile

import click
import numpy as np

import tunewright
from tunewright_kernels.discovery import open_device
from tunewright_kernels.errors import NoDeviceError
from tunewright_kernels.measure import Testbed
from tunewright_kernels.templates import get_template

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


def tune(device, name, dtype, sizes, seconds, most_trials):
    settings = {**sizes, "dtype": dtype, "device": device.info.id, "vendor": False}
    search = {"trainable": name, "settings": settings, "search": {"budget": most_trials, "time": seconds}}
    with tempfile.TemporaryDirectory() as folder:
        run = tunewright.search(search, folder, executor="local", progress=False)
        for trial in run.trials:
            if not trial.ok:
                print(f"{name} {trial.params}: {trial.error}", file=sys.stderr)
        return run.best.params, len(run.trials)


def copy_timer(device, size_bytes):
    """Times a copy that moves this many bytes, counting reads and writes."""
    half = size_bytes // 8192 * 4096
    source, target = device.allocate(half), device.allocate(half)
    device.write(source, np.frombuffer(np.random.default_rng(0).bytes(half), np.uint8))
    return functools.partial(device.time_queued_ms, functools.partial(device.copy, target, source, half))


def compare(device, name, dtype, sizes, params):
    """The untuned default's rate, that of `params` and the peer's, in GFLOP/s or GB/s."""
    template = get_template(name)
    testbed = Testbed(device, template, dtype, sizes)
    profiles = [template.space(device.info, dtype, sizes).starts[0], params]
    if template.rate == "gflops":
        work, timers = 2 * math.prod(sizes.values()), []
        profiles.append({"vendor": "cublas"})
    else:
        operands = template.operands(dtype, sizes).values()
        work = sum(math.prod(operand.shape) * np.dtype(operand.dtype).itemsize for operand in operands)
        timers = [copy_timer(device, work)]
    timers[:0] = [functools.partial(testbed.time_ms, testbed.check(profile)) for profile in profiles]
    # The second of two runs, so that none pays for what another left in the caches.
    rounds = [[(timer(), timer())[1] for timer in timers] for _ in range(ROUNDS)]
    return [work / statistics.median(times) / 1e6 for times in zip(*rounds, strict=True)]


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(GROUPS)), multiple=True, help="Run just these groups.")
@click.option("--minutes", default=4.0, show_default=True, help="Time for trials, shared by the cases.")
@click.option("--budget", default=300, show_default=True, help="The most trials for one case.")
def main(only, minutes, budget):
    try:
        device = open_device("cuda:0", backend="cuda")
    except NoDeviceError as error:
        raise SystemExit(str(error)) from None
    groups = {group: GROUPS[group] for group in only or GROUPS}
    # GEMM's space is far larger, so it gets more of the time.
    shares = {name: 5 if name.startswith("gemm") else 1 for _, cases in groups.values() for name, *_ in cases}
    share_seconds = 60 * minutes / sum(shares[name] for _, cases in groups.values() for name, *_ in cases)
    print(f"{device.info.name}, {device.info.driver}. The peer is cuBLAS without TF32, or a device copy.\n")
    columns = [
        "kernel",
        "type",
        "sizes",
        "trials",
        "unit",
        "tuned",
        "peer",
        "ratio",
        "untuned",
        "configuration",
    ]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    verdicts = []
    for group, (target, cases) in groups.items():
        ratios = []
        for name, dtype, sizes in cases:
            params, trials = tune(device, name, dtype, sizes, shares[name] * share_seconds, budget)
            untuned, ours, peer = compare(device, name, dtype, sizes, params)
            ratios.append(ours / peer)
            shape, unit = "x".join(map(str, sizes.values())), "GFLOP/s" if name.startswith("gemm") else "GB/s"
            figures = f"{ours:.0f} | {peer:.0f} | {ours / peer:.2f} | {untuned / peer:.2f}"
            print(f"| {name} | {dtype} | {shape} | {trials} | {unit} | {figures} | {params} |", flush=True)
        verdict = (
            f"{group}: geometric mean {statistics.geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x"
        )
        verdicts.append(f"{verdict} (target {target}x)" if target else verdict)
    print("", *verdicts, sep="\n")


if __name__ == "__main__":
    main()
