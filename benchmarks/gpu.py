"""Tunes kernels on an NVIDIA GPU, times them against cuBLAS and a device copy, then runs the CUDA tests.

Both sides are timed in turns, from a cold L2 cache. cuBLAS gets the same buffers and the same check.
Each case runs in a process of its own and is saved as it ends. A second call does what is left.
"""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import click
import psutil

from tunewright_kernels.backends.discovery import choose_device, list_devices
from tunewright_kernels.errors import NoDeviceError
from tunewright_kernels.files import atomic_write

ROOT = Path(__file__).parents[1]
SQUARE = [(4096, 4096, 4096), (2048, 2048, 2048)]
# From DeepBench.
SKINNY = [(2560, 64, 2560), (2560, 16, 2560), (4096, 32, 4096), (1760, 128, 1760)]
STREAMING = {
    "elementwise_1d": {"n": 2**26},
    "reduce_1d": {"n": 2**26},
    **{name: {"m": 8192, "n": 8192} for name in ("elementwise_2d", "reduce_2d_rows", "reduce_2d_cols")},
}
BUSY_TARGET = 0.5
# Shares of the whole time, by which the headline cases and all cases are to be done. The tests come last.
HEADLINES_DONE, CASES_DONE, ALL_DONE = 0.35, 0.85, 0.98
# What a case takes besides its trials, until one has shown it.
FIRST_OVERHEAD_SECONDS, MIN_SEARCH_SECONDS = 10, 2
SIMULATED_SIZE = 40
TESTS = "tests"


@dataclass(frozen=True)
class Case:
    name: str
    dtype: str
    sizes: dict

    def __str__(self):
        return f"{self.name} {self.dtype} {'x'.join(map(str, self.sizes.values()))}"

    @property
    def weight(self):
        """GEMM's space is far larger, so it gets more of the time."""
        return 4 if self.name.startswith("gemm") else 1


def gemms(dtype, shapes):
    return [Case("gemm_nn", dtype, dict(zip("mnk", shape, strict=True))) for shape in shapes]


# Each group's target and its cases. The first case is its headline.
GROUPS = {
    "square": (0.95, gemms("float32", SQUARE)),
    "skinny": (1.2, gemms("float32", SKINNY)),
    "float16": (0.9, gemms("float16", SQUARE)),
    "float16-skinny": (0.9, gemms("float16", SKINNY[:2])),
    "bfloat16": (0.9, gemms("bfloat16", SQUARE)),
    "bfloat16-skinny": (0.9, gemms("bfloat16", SKINNY[::2])),
    "streaming": (0.9, [Case(name, "float32", sizes) for name, sizes in STREAMING.items()]),
}


class Results:
    """One file for each GPU model and state of the code, so that figures of two never mix."""

    def __init__(self, folder, info):
        digest = hashlib.sha256(f"{info.name} {info.driver}".encode())
        for package in ("benchmarks", "kernels", "searcher", "trainables"):
            for path in sorted((ROOT / package).rglob("*")):
                digest.update(path.read_bytes() if path.suffix in (".py", ".cl", ".cu") else b"")
        self.path, self._info = folder / f"gpu-{digest.hexdigest()[:12]}.json", info
        self.cases = json.loads(self.path.read_text())["cases"] if self.path.exists() else {}

    def has(self, case):
        return "error" not in self.cases.get(str(case), {"error": None})

    def save(self, case, result):
        self.cases[str(case)] = result
        with atomic_write(self.path) as draft:
            draft.write_text(json.dumps({"device": asdict(self._info), "cases": self.cases}, indent=1))


def run(command, seconds):
    """What it printed, and why it failed if it did. Nothing that it started outlives it."""
    process = psutil.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        output, errors = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        return "", f"it had not ended after {seconds:.0f} s"
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
    if not process.returncode:
        return output, None
    return output, (errors.strip() or output.strip() or f"exit status {process.returncode}")[-4000:]


def run_cases(cases, aim, deadline, overheads, results, request, show):
    """Shares the time until `aim` among the cases. One may run over, but none past `deadline`."""
    for at, case in enumerate(cases):
        overhead = statistics.median(overheads or [FIRST_OVERHEAD_SECONDS])
        started, left = time.time(), cases[at:]
        if deadline - started < overhead + MIN_SEARCH_SECONDS:
            return
        share = (aim - started - overhead * len(left)) * case.weight / sum(each.weight for each in left)
        seconds = max(MIN_SEARCH_SECONDS, share)
        command = [sys.executable, "benchmarks/gpu_case.py", json.dumps(request(case) | {"seconds": seconds})]
        output, error = run(command, min(seconds + 5 * FIRST_OVERHEAD_SECONDS, deadline - started))
        results.save(case, {"error": error} if error else json.loads(output.splitlines()[-1]))
        if not error:
            overheads.append(max(0, time.time() - started - seconds))
        show(case)


def run_tests(results, deadline):
    workers = min(8, len(os.sched_getaffinity(0)))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-m",
        "cuda",
        f"--numprocesses={workers}",
        "tests/kernels",
    ]
    command.append("--ignore=tests/kernels/profiles")  # it has no GPU test, and needs jsonschema
    output, error = run(command, max(1, deadline - time.time()))
    results.save(TESTS, {"error": error} if error else {"summary": output.splitlines()[-1]})


def ratio(result, side="tuned"):
    return result["peer"]["time_ms"] / result[side]["time_ms"]


def row(case, result, simulated):
    if "error" in result:
        return f"| {case} | failed: {result['error'].splitlines()[-1]} |"
    if simulated:
        return f"| {case} | {result['trials']} | simulated: right with sizes of {SIMULATED_SIZE} |"
    rates = [f"{result[side][result['unit']]:,.0f}" for side in ("tuned", "peer")]
    unit = "GFLOP/s" if result["unit"] == "gflops" else "GB/s"
    shares = [ratio(result), ratio(result, "untuned"), result["busy"], result["busy_once_started"]]
    cells = [case, result["trials"], unit, *rates, *(f"{share:.2f}" for share in shares)]
    return f"| {' | '.join(map(str, cells))} |"


def verdicts(groups, results):
    everything = []
    for group, (target, cases) in groups.items():
        if done := [results.cases[str(case)] for case in cases if results.has(case)]:
            ratios, everything = list(map(ratio, done)), everything + done
            yield (
                f"{group}: geometric mean {statistics.geometric_mean(ratios):.2f}x, "
                f"lowest {min(ratios):.2f}x on {len(done)} of {len(cases)} cases (target {target}x)"
            )
    if everything:
        whole, started = (
            statistics.mean(each[key] for each in everything) for key in ("busy", "busy_once_started")
        )
        yield f"busy: {whole:.2f} of a search, {started:.2f} once started (target {BUSY_TARGET})"


@click.command(help=__doc__)
@click.option("--only", type=click.Choice([*GROUPS, TESTS]), multiple=True, help="Run just these groups.")
@click.option("--minutes", default=8.0, show_default=True, help="It ends within this time.")
@click.option("--budget", default=300, show_default=True, help="The most trials for one case.")
@click.option("--device", default="cuda:0", show_default=True)
@click.option("--out", type=click.Path(path_type=Path), default="runs/bench-gpu", show_default=True)
@click.option("--again", is_flag=True, help="Measure also the cases that are saved.")
@click.option("--started", type=float, default=time.time, hidden=True)
def main(only, minutes, budget, device, out, again, started):
    try:
        info = choose_device(list_devices(), device, backend="cuda")
    except NoDeviceError as error:
        raise SystemExit(str(error)) from None
    simulated = info.name.startswith("Simulated")
    groups = {group: entry for group, entry in GROUPS.items() if group in (only or GROUPS)}
    results = Results(out, info)

    def request(case):
        # The simulator can only show that every step works, and that on small shapes.
        sizes = dict.fromkeys(case.sizes, SIMULATED_SIZE) if simulated else case.sizes
        return asdict(case) | {
            "sizes": sizes,
            "device": info.id,
            "budget": min(budget, 2) if simulated else budget,
        }

    def show(case):
        click.echo(row(case, results.cases[str(case)], simulated))

    click.echo(f"{info.name}, {info.driver}. The peer is cuBLAS without TF32, or a device copy.\n")
    columns = ["case", "trials", "unit", "tuned", "peer", "ratio", "untuned", "busy", "busy once started"]
    columns = [*columns[:2], "result"] if simulated else columns
    header = f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"
    headlines = [cases[0] for _, cases in groups.values()]
    others = [case for _, cases in groups.values() for case in cases[1:]]
    overheads, seconds = [], 60 * minutes
    for cases, aim in (headlines, HEADLINES_DONE), (others, CASES_DONE):
        click.echo(header)
        for case in () if again else filter(results.has, cases):
            show(case)
        due = [case for case in cases if again or not results.has(case)]
        run_cases(
            due, started + aim * seconds, started + ALL_DONE * seconds, overheads, results, request, show
        )
        click.echo("\n".join(["", *([] if simulated else verdicts(groups, results)), ""]))

    wanted = [*headlines, *others]
    if TESTS in (only or [TESTS]):
        wanted.append(TESTS)
        if again or not results.has(TESTS):
            run_tests(results, started + ALL_DONE * seconds)
        click.echo(f"Tests: {next(iter(results.cases[TESTS].values()))}")
    click.echo(f"Saved in {results.path}, after {time.time() - started:.0f} s.")
    if left := [str(case) for case in wanted if not results.has(case)]:
        raise SystemExit(f"Failed or not reached: {'; '.join(left)}. The same command goes on with those.")


if __name__ == "__main__":
    main()
