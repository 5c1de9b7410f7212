"""Tunes float32 GEMM for each case, then times it through `Library` against MKL and OpenBLAS."""

import csv
import math
import random
import statistics
import tempfile
import time
from pathlib import Path

import clblast_peer
import click
import numpy as np
from timing import BURST_SECONDS, REST_SECONDS, describe_setup, median_seconds

import tunewright
from tunewright_kernels import Library
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.profiles import ProfileSet
from tunewright_kernels.vendors.mkl import Mkl
from tunewright_kernels.vendors.openblas import OpenBlas

DEEPBENCH = Path(__file__).resolve().parents[2] / "shared/data/deepbench/gemm.csv"
SIDES = (384, 512, 1024, 2048)
PEERS = {"MKL": Mkl, "OpenBLAS": OpenBlas}
MEAN_TARGET, LOWEST_TARGET, CLBLAST_TARGET = 1.0, 0.8, 2.0
# The lowest ratio is that of the cases that take longer than this.
LONG_SECONDS = 1e-3
# A CLBlast call this long varies little beside the gap to the others, so it is not repeated in each round.
SLOW_SECONDS = 0.3


def square_cases(sides):
    return [(layout, (side,) * 3) for side in sides for layout in ("nn", "nt", "tn", "tt")]


def deepbench_cases(seed):
    """DeepBench is column-major, and its C = A B is the row-major C' = B' A'."""
    if not DEEPBENCH.exists():
        raise click.ClickException(f"the deepbench suite needs {DEEPBENCH}; use --suite square without it")
    with DEEPBENCH.open() as file:
        cases = {
            (
                "nt"[int(row["b_transposed"])] + "nt"[int(row["a_transposed"])],
                (int(row["n"]), int(row["m"]), int(row["k"])),
            )
            for row in csv.DictReader(file)
        }
    return sorted(random.Random(seed).sample(sorted(case for case in cases if min(case[1]) <= 128), 12))


SUITES = ("square", "deepbench")


def tuned_library(device, layout, shape, budget, folder):
    if not budget:
        return Library(ProfileSet([]), device.id)
    settings = dict(zip("mnk", shape, strict=True)) | {"layout": layout, "vendor": False, "device": device.id}
    search = {"trainable": "gemm", "settings": settings, "search": {"budget": budget, "seed": 0}}
    tunewright.search(search, folder / "run", executor="local", progress=False).export(
        "profiles", folder / "p.json"
    )
    return Library.load(folder / "p.json", device.id)


def agrees(result, expected, k):
    return np.allclose(result, expected, rtol=0, atol=4 * np.finfo(np.float32).eps * k)


def aligned(shape):
    """On a cache line, as our buffers are. NumPy's arrays are not, which would slow the peers."""
    memory = np.empty(math.prod(shape) + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def fastest_clblast(variants, layout, shape, folder, expected):
    """The name and time of the fastest variant whose result is right. Only that one keeps its buffers."""
    times = {}
    for name, variant in variants.items():
        variant.call("load", layout, shape, folder)
        seconds = variant.call("seconds")
        # The first call may compile, so it rules a variant out only when it is far too slow.
        if seconds < 3 + 2 * min(times.values(), default=math.inf):
            seconds = min(seconds, variant.call("seconds", BURST_SECONDS))
        if agrees(variant.call("result"), expected, shape[2]):
            times[name] = seconds
        else:
            click.echo(f"CLBlast ({name}) is wrong on {layout} {shape}", err=True)
    best = min(times, key=times.get, default=None)
    for name in variants.keys() - {best}:
        variants[name].call("unload")
    return best, times.get(best, math.nan)


def measure(device, layout, shape, budget, rounds, variants, folder):
    """Seconds by contender."""
    blas = tuned_library(device, layout, shape, budget, folder)
    m, n, k = shape
    transpose_a, transpose_b = (letter == "t" for letter in layout)
    rng = np.random.default_rng(0)
    a, b = aligned((k, m) if transpose_a else (m, k)), aligned((n, k) if transpose_b else (k, n))
    for name, array in [("a", a), ("b", b)]:
        rng.random(dtype=np.float32, out=array)
        array -= 0.5
        if variants:
            np.save(folder / name, array)
    left, right = a.T if transpose_a else a, b.T if transpose_b else b
    c = np.matmul(left, right, out=aligned((m, n)))
    x, y, z = map(blas.to_device, (a, b, np.full_like(c, np.nan)))

    def ours():
        blas.gemm(x, y, transpose_a=transpose_a, transpose_b=transpose_b, out=z)
        blas.finish()

    time.sleep(REST_SECONDS)
    ours()
    if not agrees(z.to_numpy(), c, k):
        raise click.ClickException(f"our result differs from OpenBLAS's on {layout} {shape}")
    variant, clblast_seconds = fastest_clblast(variants, layout, shape, folder, c)
    contenders = {"ours": ours} | {name: peer.matmul(left, right, c) for name, peer in PEERS.items()}
    samples = []
    for _ in range(rounds):
        samples.append(seconds := median_seconds(contenders, rounds=1))
        if variant:
            slow = clblast_seconds >= SLOW_SECONDS
            seconds["CLBlast"] = clblast_seconds if slow else variants[variant].call("seconds", BURST_SECONDS)
    if variant:
        variants[variant].call("unload")
    return {name: statistics.median(seconds[name] for seconds in samples) for name in samples[0]}


def clblast_variants(device, folder, seconds):
    if not clblast_peer.is_installed():
        raise click.ClickException("--clblast needs CLBlast and its tuners: apt-get install clblast-utils")
    tuned = clblast_peer.tune(device, folder, seconds) if seconds else {}
    tried = ", ".join(f"{found['tried']} configurations of {kernel}" for kernel, found in tuned.items())
    print(f"In {seconds} s, CLBlast's tuners finished {tried or 'nothing'}.")
    variants = {
        f"tuned {kernel}": clblast_peer.Variant(device, kernel, found["parameters"])
        for kernel, found in tuned.items()
    }
    return variants | {"default": clblast_peer.Variant(device)}


def speed_up(seconds):
    return min(seconds[name] for name in PEERS) / seconds["ours"]


def verdict(label, ratio, target):
    return f"{label}: {ratio:.2f}x (target {target}x, {'met' if ratio >= target else 'MISSED'})"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--suite", "suites", type=click.Choice(SUITES), multiple=True, default=SUITES)
@click.option("--budget", default=30, help="Trials for each case; 0 times the untuned default.")
@click.option("--seed", default=0, help="Of the sample of DeepBench.")
@click.option("--cases", type=click.IntRange(1), help="Only so many of each suite, as a smoke test.")
@click.option("--side", "sides", type=int, multiple=True, default=SIDES, help="Of the squares.")
@click.option("--rounds", default=9, type=click.IntRange(1), help="Of timing, for each case.")
@click.option("--clblast", is_flag=True, help="Also tune and time CLBlast.")
@click.option("--clblast-seconds", default=120, help="The time limit for CLBlast's tuners.")
@click.option(
    "--clblast-cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(tempfile.gettempdir()) / "tunewright-clblast",
    help="Keeps the tuners' results between runs.",
)
def main(suites, budget, seed, cases, sides, rounds, clblast, clblast_seconds, clblast_cache):
    if missing := [name for name, peer in PEERS.items() if not peer.is_installed()]:
        raise click.ClickException(
            f"{missing[0]} is not installed; PyPI's `mkl` and `numpy` bring both peers"
        )
    chosen = {suite: square_cases(sides) if suite == "square" else deepbench_cases(seed) for suite in suites}
    device = open_device(type="cpu").info
    print(describe_setup(device), flush=True)
    variants = clblast_variants(device, clblast_cache, clblast_seconds) if clblast else {}
    names = ["ours", *PEERS, *["CLBlast"] * clblast]
    for suite, suite_cases in chosen.items():
        print(f"\n{suite}, in GFLOP/s; budget {budget}, seed {seed}\n")
        print(f"| layout | m, n, k | our ms | {' | '.join(names)} | x the faster of {' and '.join(PEERS)} |")
        print(f"|---|---|{'--:|' * (len(names) + 2)}")
        results = []
        for layout, shape in suite_cases[:cases]:
            with tempfile.TemporaryDirectory() as folder:
                results.append(
                    seconds := measure(device, layout, shape, budget, rounds, variants, Path(folder))
                )
            rates = [f"{2 * math.prod(shape) / seconds.get(name, math.nan) / 1e9:.1f}" for name in names]
            cells = [layout, ", ".join(map(str, shape)), f"{1e3 * seconds['ours']:.3g}", *rates]
            print(f"| {' | '.join(cells)} | {speed_up(seconds):.2f} |", flush=True)
        print(
            f"\n{verdict('Geometric mean', statistics.geometric_mean(map(speed_up, results)), MEAN_TARGET)}"
        )
        if long := [speed_up(seconds) for seconds in results if seconds["ours"] > LONG_SECONDS]:
            print(verdict("Lowest of those over a millisecond", min(long), LOWEST_TARGET))
        if over_clblast := [each["CLBlast"] / each["ours"] for each in results if "CLBlast" in each]:
            print(verdict("Lowest against CLBlast", min(over_clblast), CLBLAST_TARGET))


if __name__ == "__main__":
    main()
