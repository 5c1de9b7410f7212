"""Checks that Python and C choose alike, and times a choice."""

import ctypes
import statistics
import subprocess
import tempfile
import timeit
from pathlib import Path

import click
import numpy as np

from tunewright.export.c.header import write_c
from tunewright.profiles.selector import forest_scores
from tunewright.profiles.teaching import forest_of
from tunewright.profiles.timings import TimingTable
from tunewright_kernels import Library
from tunewright_kernels.backends.device import Dispatch
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.templates import get_template

TUNED_SHAPES, PROFILES, NEW_SHAPES = 300, 20, 10_000
C_TARGET_SECONDS, PYTHON_TARGET_SECONDS = 10e-6, 200e-6
LAUNCH_FRACTION_TARGET = 0.1
GEMM = get_template("gemm_nn")
EMPTY_KERNELS = {"opencl": "__kernel void empty() {}", "cuda": 'extern "C" __global__ void empty() {}'}
SELECT_ALL = """
#include "tunewright_profiles.h"
void select_all(const int64_t *shapes, int count, int64_t *choices) {
    for (int row = 0; row < count; row++)
        choices[row] = tunewright_select(tunewright_entries, shapes + 3 * row);
}
"""


def seconds_per_call(function, calls):
    function()
    return statistics.median(timeit.repeat(function, number=calls, repeat=7)) / calls


def compile_selector(profiles, folder):
    write_c(profiles, folder)
    (folder / "select.c").write_text(SELECT_ALL)
    command = ["cc", "-std=c99", "-O2", "-shared", "-fPIC", "select.c", "-o", "select.so"]
    subprocess.run(command, cwd=folder, check=True)
    select_all = ctypes.CDLL(str(folder / "select.so")).select_all

    def select(shapes):
        choices = np.empty(len(shapes), np.int64)
        select_all(shapes.ctypes, len(shapes), choices.ctypes)
        return choices

    return select


def choice_and_launch_seconds(profiles, device):
    library, dtype, shape = Library(profiles, device), np.dtype("float32"), (256, 256, 256)
    # `_plan` is all that an operation such as `gemm` does to choose.
    choice = seconds_per_call(lambda: library._plan(GEMM, dtype, shape), 20_000)
    empty = [Dispatch(device.build(EMPTY_KERNELS[device.info.backend], "empty"), (1,), (1,), ())]

    def launch_many():  # waiting only at the end gives a launch its lowest cost
        for _ in range(500):
            device.launch(empty, {})
        device.finish()

    return choice, seconds_per_call(launch_many, 1) / 500


@click.command(help=__doc__)
@click.option("--device", "device_name", help="An id or part of a name; by default a GPU, else the CPU.")
def main(device_name):
    device, rng = open_device(device_name), np.random.default_rng(0)
    tuned, shapes = (
        np.exp2(rng.uniform(0, 14, (count, 3))).astype(np.int64) for count in (TUNED_SHAPES, NEW_SHAPES)
    )
    # Random speeds make close votes common, so agreement is harder than on real timings.
    times, tiles = rng.uniform(1, 5, (TUNED_SHAPES, PROFILES)), [{"tile": 2 + at} for at in range(PROFILES)]
    purposes = np.full(TUNED_SHAPES, "random")
    table = TimingTable(
        GEMM.size_names, list(map(tuple, tuned)), tiles, times, np.ones(TUNED_SHAPES), purposes=purposes
    )
    forest = forest_of(table, is_taught=True)
    default = GEMM.space(device.info, "float32", dict.fromkeys(GEMM.size_names, 256)).starts[0]
    entry = Entry(
        device_kind=device.info.kind,
        operation=GEMM.name,
        dtype="float32",
        size_names=GEMM.size_names,
        profiles=[default] * PROFILES,
        forest=forest,
    )
    profiles = ProfileSet([entry])
    in_python = [entry.rank(dict(zip(GEMM.size_names, shape, strict=True)))[0] for shape in shapes.tolist()]
    with tempfile.TemporaryDirectory() as folder:
        select = compile_selector(profiles, Path(folder))
        agreed = np.sum(
            (select(shapes) == in_python) & (forest_scores(forest, shapes).argmax(axis=1) == in_python)
        )
        c_seconds = seconds_per_call(lambda: select(shapes), 3) / NEW_SHAPES
    new_seconds = seconds_per_call(lambda: entry.rank({"m": 700, "n": 20, "k": 900}), 500)
    choice_seconds, launch_seconds = choice_and_launch_seconds(profiles, device)

    fraction = choice_seconds / launch_seconds
    results = {
        f"Python and C choose alike on {agreed:,} of {NEW_SHAPES:,} shapes": agreed == NEW_SHAPES,
        f"A new shape in C: {c_seconds * 1e6:.2f} us": c_seconds < C_TARGET_SECONDS,
        f"A new shape in Python: {new_seconds * 1e6:.0f} us": new_seconds < PYTHON_TARGET_SECONDS,
        f"Repeated choice {choice_seconds * 1e6:.2f} us, empty launch {launch_seconds * 1e6:.1f} us: "
        f"{fraction:.3f} of it (target under {LAUNCH_FRACTION_TARGET})": fraction < LAUNCH_FRACTION_TARGET,
    }
    print(f"{device.info.name}; {len(entry.forest.roots)} trees, {TUNED_SHAPES} shapes, {PROFILES} profiles")
    for line, met in results.items():
        print(f"{line}: {'met' if met else 'MISSED'}")
    raise SystemExit(not all(results.values()))


if __name__ == "__main__":
    main()
