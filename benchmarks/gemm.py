"""Tunes float32 GEMM for each case, then times it through `Library` against OpenBLAS and CLBlast."""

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

DEEPBENCH = Path(__file__).resolve().parents[2] / "shared/data/deepbench/gemm.csv"
OPENBLAS_TARGETS = {"square": 0.85, "deepbench": 1.2}
CLBLAST_TARGET = 2.0
ROUNDS = 9
# A CLBlast call this long varies little beside the gap to the others, so it is not repeated in each round.
SLOW_SECONDS = 0.3


def square_cases(_seed):
    return [(layout, (side,) * 3) for side in (512, 1024, 2048) for layout in ("nn", "nt", "tn", "tt")]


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


SUITES = {"square": square_cases, "deepbench": deepbench_cases}


def tuned_library(device, layout, shape, budget, folder):
    settings = dict(zip("mnk", shape, strict=True)) | {"layout": layout, "vendor": False, "device": device.id}
    search = {"trainable": "gemm", "settings": settings, "search": {"budget": budget, "seed": 0}}
    tunewright.search(search, folder / "run", executor="local", progress=False).export(
        "profiles", folder / "p.json"
    )
    return Library.load(folder / "p.json", device.id)


def agrees(result, expected, k):
    return np.allclose(result, expected, rtol=0, atol=4 * np.finfo(np.float32).eps * k)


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


def measure(device, layout, shape, budget, variants, folder):
    """Seconds by contender, and the name of CLBlast's best variant."""
    blas = tuned_library(device, layout, shape, budget, folder)
    m, n, k = shape
    transpose_a, transpose_b = (letter == "t" for letter in layout)
    rng = np.random.default_rng(0)
    a = rng.random((k, m) if transpose_a else (m, k), np.float32)
    b = rng.random((n, k) if transpose_b else (k, n), np.float32)
    for name, array in [("a", a), ("b", b)]:
        array -= 0.5
        if variants:
            np.save(folder / name, array)
    left, right = a.T if transpose_a else a, b.T if transpose_b else b
    c = left @ right
    x, y, z = map(blas.to_device, (a, b, np.full_like(c, np.nan)))

    def ours():
        blas.gemm(x, y, transpose_a=transpose_a, transpose_b=transpose_b, out=z)
        blas.finish()

    time.sleep(REST_SECONDS)
    ours()
    if not agrees(z.to_numpy(), c, k):
        raise click.ClickException(f"our result differs from OpenBLAS's on {layout} {shape}")
    variant, clblast_seconds = fastest_clblast(variants, layout, shape, folder, c)
    rounds = []
    for _ in range(ROUNDS):
        seconds = median_seconds({"ours": ours, "OpenBLAS": lambda: np.matmul(left, right, out=c)}, rounds=1)
        seconds["CLBlast"] = clblast_seconds
        if clblast_seconds < SLOW_SECONDS:
            seconds["CLBlast"] = variants[variant].call("seconds", BURST_SECONDS)
        rounds.append(seconds)
    if variant:
        variants[variant].call("unload")
    return {name: statistics.median(seconds[name] for seconds in rounds) for name in rounds[0]}, variant


def clblast_variants(device, folder, seconds):
    if not clblast_peer.is_installed():
        print("CLBlast or its tuners are not installed, so it is left out.")
        return {}
    tuned = clblast_peer.tune(device, folder, seconds) if seconds else {}
    tried = ", ".join(f"{found['tried']} configurations of {kernel}" for kernel, found in tuned.items())
    print(f"In {seconds} s, CLBlast's tuners finished {tried or 'nothing'}.")
    variants = {
        f"tuned {kernel}": clblast_peer.Variant(device, kernel, found["parameters"])
        for kernel, found in tuned.items()
    }
    return variants | {"default": clblast_peer.Variant(device)}


def verdict(label, ratio, target):
    return f"{label}: {ratio:.2f}x (target {target}x, {'met' if ratio >= target else 'MISSED'})"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, default=list(SUITES))
@click.option("--budget", default=30, help="Trials for each case.")
@click.option("--seed", default=0, help="Of the sample of DeepBench.")
@click.option("--cases", type=click.IntRange(1), help="Only so many of each suite, as a smoke test.")
@click.option("--clblast-seconds", default=120, help="The time limit for CLBlast's tuners.")
@click.option(
    "--clblast-cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(tempfile.gettempdir()) / "tunewright-clblast",
    help="Keeps the tuners' results between runs.",
)
def main(suites, budget, seed, cases, clblast_seconds, clblast_cache):
    chosen = {suite: SUITES[suite](seed)[:cases] for suite in suites}
    device = open_device(type="cpu").info
    print(describe_setup(device), flush=True)
    variants = clblast_variants(device, clblast_cache, clblast_seconds)
    for suite, suite_cases in chosen.items():
        print(f"\n{suite}, in GFLOP/s; budget {budget}, seed {seed}\n")
        print("| layout | m, n, k | ours | OpenBLAS | CLBlast | its variant | x OpenBLAS | x CLBlast |")
        print("|---|---|--:|--:|--:|---|--:|--:|")
        ratios = []
        for layout, shape in suite_cases:
            with tempfile.TemporaryDirectory() as folder:
                seconds, variant = measure(device, layout, shape, budget, variants, Path(folder))
            rates = [f"{2 * math.prod(shape) / value / 1e9:.1f}" for value in seconds.values()]
            ratios.append([seconds[peer] / seconds["ours"] for peer in ("OpenBLAS", "CLBlast")])
            cells = [layout, ", ".join(map(str, shape)), *rates, variant or "none"]
            print(f"| {' | '.join([*cells, *(f'{ratio:.2f}' for ratio in ratios[-1])])} |", flush=True)
        label, summarise = (
            ("Lowest", min) if suite == "square" else ("Geometric mean", statistics.geometric_mean)
        )
        openblas, clblast = zip(*ratios, strict=True)
        print(f"\n{verdict(f'{label} against OpenBLAS', summarise(openblas), OPENBLAS_TARGETS[suite])}")
        if not any(map(math.isnan, clblast)):
            print(verdict(f"{label} against CLBlast", summarise(clblast), CLBLAST_TARGET))


if __name__ == "__main__":
    main()
