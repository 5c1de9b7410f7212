"""How busy one driver keeps many GPUs, and how it bears a very long search."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

import click

import tunewright

SPACE = {"x": {"uniform": [0, 1]}, "y": {"int": [1, 1000]}, "z": {"pow2": [1, 64]}}


def value_of(config):
    return (config["x"] - 0.3) ** 2 + abs(config["y"] - 700) / 1000 + 1 / config["z"]


def sleeper(config):
    """Sleeps for a second on average. Once all GPUs have run for a while, one trial kills its actor."""
    marks, started = Path(config["marks"]), time.time()
    (marks / "gpus" / os.environ["CUDA_VISIBLE_DEVICES"]).touch()
    all_up = len(list((marks / "gpus").iterdir())) == config["gpus"]
    if all_up and started - (marks / "gpus").stat().st_mtime > config["crash_after"]:
        with suppress(FileExistsError):
            (marks / "crash").touch(exist_ok=False)
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
    time.sleep(Random(str(config)).expovariate(1))
    return {"value": value_of(config), "started": started, "ended": time.time()}


def busy_share(trials, gpus, start, end):
    spans = (min(trial.metrics["ended"], end) - max(trial.metrics["started"], start) for trial in trials)
    return sum(max(0, span) for span in spans) / (gpus * (end - start))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--gpus", default=16, show_default=True)
@click.option("--trials", default=900, show_default=True)
def busy(gpus, trials):
    """The share of the time that logical GPUs spend in trials, from when all are up until the last starts."""
    os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": gpus, "GPU": gpus})
    with tunewright.cluster("local"):
        for strategy in ("genetic", "guided"):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "gpus").mkdir()
                search = {
                    "trainable": sleeper,
                    "settings": {"marks": folder, "gpus": gpus, "crash_after": trials / gpus / 3},
                    "space": SPACE,
                    "search": {"strategy": strategy, "budget": trials},
                }
                done = [t for t in tunewright.search(search, f"{folder}/run", progress=False).trials if t.ok]
                all_up, crash = (Path(folder, name).stat().st_mtime for name in ("gpus", "crash"))
            last = max(trial.metrics["started"] for trial in done)
            shares = [
                f"{busy_share(done, gpus, start, end):.1%} in the {end - start:.0f} s {when} the crash"
                for when, start, end in (("before", all_up, crash), ("after", crash, last))
            ]
            print(f"{strategy}: {len(done)} of {trials} ok; busy {' and '.join(shares)} (target 90%)")


@main.command()
@click.option("--trials", default=100_000, show_default=True)
@click.option("--strategy", default="genetic", show_default=True)
def long(trials, strategy):
    """The time for each empty trial early and late, the driver's memory, and `best` and `resume` after."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.py").write_text("def trial(config):\n    return config['x']\n")
        options = {"strategy": strategy, "budget": trials}
        search = Path(folder, "search.yaml")
        search.write_text(json.dumps({"trainable": "empty.py:trial", "space": SPACE, "search": options}))
        run = tunewright.search(search, f"{folder}/run", progress=False)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        times, window = sorted(trial.finished_at for trial in run.trials), trials // 20
        paces = [
            1e3 * (times[end - 1] - times[end - window]) / window for end in range(window, trials + 1, window)
        ]
        early, late = paces[1], paces[-1]
        print(f"ms a trial, in windows of {window}:", *(f"{pace:.2f}" for pace in paces))
        print(f"{early:.2f} ms a trial up to trial {2 * window}, {late:.2f} ms up to {trials}: ", end="")
        print(f"{late / early:.2f}x (target 1.2x). The driver's peak: {peak_mb:.0f} MB (target 1024)")
        for command in (["best"], ["resume", "--executor", "local", "--set", f"search.budget={trials + 1}"]):
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "tunewright", *command, run.folder], capture_output=True, check=True
            )
            print(f"{command[0]}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
