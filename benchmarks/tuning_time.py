"""Seconds until a tuner has measured a configuration within 5% of the best, against Kernel Tuner.

Both get the example convolution, its space and its reference, and an empty compiler cache. Which
configurations are that good is settled beforehand, by timing the whole space.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

EXAMPLE = Path(__file__).parents[1] / "configs" / "convolution.yaml"
CLOSE_ENOUGH = 1.05
RETIMED = 40


def testbed():
    from tunewright.config.search import Search
    from tunewright.core.trainable import Placement
    from tunewright.core.trial import Job

    search = Search.load(EXAMPLE)
    return search.trainable.open(Placement(os.cpu_count())), lambda params: Job(
        params, problem=search.problem()
    )


def good_configurations(folder):
    """Also prints how the winner's reported time holds when it is measured afresh."""
    import tunewright

    overrides = {"search.strategy": "grid", "search.budget": None}
    run = tunewright.search(EXAMPLE, folder, overrides=overrides, executor="local", progress=False)
    fastest = [trial.params for trial in run.objective.rank(run.trials)[:RETIMED]]
    evaluator, job = testbed()
    rounds = [[result["time_ms"] for result in evaluator.compare(list(map(job, fastest)))] for _ in range(5)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    reported = run.best.metrics
    print(
        f"Best of {len(run.trials)}: {reported['time_ms']:.3f} ms (spread {reported['spread']:.0%}); "
        f"afresh in another process {times[0]:.3f} ms, where the fastest takes {min(times):.3f} ms"
    )
    return [params for params, ms in zip(fastest, times, strict=True) if ms <= CLOSE_ENOUGH * min(times)]


def report_if_good(params, good, trials):
    if params in good:
        print(json.dumps({"at": time.time(), "trials": trials}), flush=True)
        os._exit(0)


def run_tunewright(seed, good):
    import tunewright
    from tunewright.progress import Progress

    Progress.trial = lambda _, trial: trial.ok and report_if_good(trial.params, good, trial.number + 1)
    tunewright.search(
        EXAMPLE, "run", overrides={"search.seed": seed, "search.budget": 10_000}, executor="local"
    )


def run_kernel_tuner(seed, good):
    os.environ["POCL_AFFINITY"] = "1"  # pinned threads, as Tunewright has
    import random
    import runpy

    import kernel_tuner
    import numpy as np
    import yaml
    from kernel_tuner.observers import BenchmarkObserver

    search = yaml.safe_load(EXAMPLE.read_text())
    space = search["space"] | {"ROWS": [1, 2, 4, 8]}
    height, width = search["settings"]["sizes"].values()
    rng = np.random.default_rng(seed)
    image, weights = rng.random((height + 8, width + 8), np.float32), rng.random((9, 9), np.float32)
    arguments = [image, weights, np.zeros((height, width), np.float32), np.int32(height), np.int32(width)]
    answer = runpy.run_path(str(EXAMPLE.with_suffix(".py")))["expected"](*arguments)["result"].astype(
        np.float32
    )

    class StopWhenGood(BenchmarkObserver):
        trials = 0

        def register_configuration(self, params):
            self.params = {name: params[name] for name in space}

        def get_results(self):
            self.trials += 1
            report_if_good(self.params, good, self.trials)
            return {}

    random.seed(seed)
    np.random.seed(seed)
    kernel_tuner.tune_kernel(
        *("convolve", EXAMPLE.with_suffix(".cl").read_text(), (width, height), arguments, space),
        block_size_names=["GROUP_X", "GROUP_Y"],
        grid_div_x=["GROUP_X", "WIDTH"],
        grid_div_y=["GROUP_Y", "ROWS"],
        restrictions=["GROUP_X * GROUP_Y <= 256"],
        compiler_options=[f"-I{EXAMPLE.parent}"],
        answer=[None, None, answer, None, None],
        atol=1e-3,
        strategy="genetic_algorithm",
        strategy_options={"max_fevals": 10_000},
        observers=[StopWhenGood()],
        lang="OpenCL",
        quiet=True,
    )


TUNERS = {"Tunewright": run_tunewright, "Kernel Tuner": run_kernel_tuner}


def seconds_to_good(tuner, seed, good):
    """From the start of the process. A tuner that ends without a good one is charged only its own time."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        started = time.time()
        output = subprocess.run(
            [sys.executable, str(Path(__file__).resolve()), "--one", json.dumps([tuner, seed, good])],
            env=os.environ | {"XDG_CACHE_HOME": folder, "POCL_CACHE_DIR": f"{folder}/pocl"},
            cwd=folder,
            capture_output=True,
            text=True,
            check=True,
        ).stdout
    result = (
        json.loads(output.splitlines()[-1]) if output else {"at": time.time(), "trials": "no good one in its"}
    )
    print(f"{tuner}, seed {seed}: {result['at'] - started:.1f} s, {result['trials']} trials", flush=True)
    return result["at"] - started


@click.command(help=__doc__)
@click.option("--seeds", default=5, show_default=True)
@click.option("--good", "good_file", type=click.Path(path_type=Path), help="Keeps the good configurations.")
@click.option("--one", hidden=True)
def main(seeds, good_file, one):
    if one:
        tuner, seed, good = json.loads(one)
        TUNERS[tuner](seed, good)
        return
    if good_file and good_file.exists():
        good = json.loads(good_file.read_text())
    else:
        with tempfile.TemporaryDirectory() as folder:
            good = good_configurations(folder)
    if good_file:
        good_file.write_text(json.dumps(good))
    print(f"{len(good)} configurations are within 5% of the best")
    seconds = [[seconds_to_good(tuner, seed, good) for tuner in TUNERS] for seed in range(seeds)]
    for count in sorted({min(5, seeds), seeds}):
        ours, theirs = (statistics.median(column) for column in zip(*seconds[:count], strict=True))
        print(f"Median of {count}: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.2f}x (target 2x)")


if __name__ == "__main__":
    main()
