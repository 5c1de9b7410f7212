"""Kills a search with several workers at random moments, resumes it, and counts what was lost or repeated."""

import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

import tunewright

# Each trial notes that it began, in a file that Tunewright does not know of.
FUNCTION = """
import json, time

def train(config):
    with open("begun.log", "a") as log:
        log.write(json.dumps([config["x"], config["y"]]) + "\\n")
    for epoch in range(1, 5):
        time.sleep(0.03 * config["y"])
        yield {"value": (config["x"] - 0.3) ** 2 + config["y"] / epoch}
"""
SEARCH = """
trainable: train.py:train
space: {x: {uniform: [0, 1]}, y: {uniform: [0, 1]}}
search: {budget: 1000000, early_stopping: asha}
resources: {workers: 4}
"""
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def begun(folder):
    log = folder / "begun.log"
    return [tuple(json.loads(line)) for line in log.read_text().splitlines()] if log.exists() else []


def recorded(folder):
    try:
        return tunewright.Run(folder / "run").trials
    except tunewright.InputError as error:
        if "holds no run" not in str(error):
            raise
        return []


def key(trial):
    return trial.params["x"], trial.params["y"]


def is_right(trial):
    x, y = key(trial)
    values = [(x - 0.3) ** 2 + y / epoch for epoch in range(1, 5)]
    epochs = [epoch["value"] for epoch in trial.epochs]
    return epochs == (values if trial.ok else values[: len(epochs)]) and trial.status in ("ok", "pruned")


def start(folder, *arguments):
    command = [sys.executable, "-m", "tunewright", *arguments]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def kill_once(folder, arguments, rng):
    """Most kills fall among running trials, and the others while the driver starts."""
    before, driver = len(begun(folder)), start(folder, *arguments)
    if rng.random() < 0.8 or not before:
        wanted = before + rng.randint(1, 12)
        while len(begun(folder)) < wanted:
            if driver.poll() is not None:
                raise click.ClickException(f"the driver ended by itself, with status {driver.returncode}")
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.05))
    else:
        time.sleep(rng.uniform(0, 1))
    driver.send_signal(rng.choice(SIGNALS))
    try:
        driver.wait(60)
    finally:
        driver.kill()


def survive(folder, kills, seed, strategy="random", executor="local"):
    """Counts the faults, and the trials that show what was at stake."""
    (folder / "train.py").write_text(FUNCTION)
    (folder / "search.yaml").write_text(SEARCH)
    first = [
        "run",
        "search.yaml",
        "--out",
        "run",
        "--executor",
        executor,
        f"--set=search.strategy={strategy}",
    ]
    rng, counts, kept = random.Random(seed), Counter(), []
    for kill in range(kills + 1):
        before = len(begun(folder))
        if kill < kills:
            kill_once(folder, ["resume", "run"] if kill else first, rng)
        else:
            # A trial can be handed out and not yet have begun, so there is room for one on each worker.
            budget = len(set(begun(folder))) + 8
            counts["failed resumes"] = start(folder, "resume", "run", f"--set=search.budget={budget}").wait()
        trials = recorded(folder)
        counts["repeated"] += len(set(begun(folder)[before:]) & set(map(key, kept)))
        now = {trial.number: trial for trial in trials}
        counts["changed"] += sum(now.get(trial.number) != trial for trial in kept)
        kept = trials
    counts["lost"] = len(set(begun(folder)) - set(map(key, kept)))
    counts["recorded twice"] = len(kept) - len(set(map(key, kept)))
    counts["wrong"] = sum(not is_right(trial) for trial in kept)
    counts["misnumbered"] = len(set(range(budget)) ^ {trial.number for trial in kept})
    return dict(counts), {"trials": len(kept), "interrupted": len(begun(folder)) - len(set(begun(folder)))}


@click.command(help=__doc__)
@click.option("--kills", default=200, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--strategy", default="genetic", show_default=True)
@click.option("--executor", default="local", show_default=True)
def main(kills, seed, strategy, executor):
    # In a shell's background it is ignored, and a driver would inherit that until it has started.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        faults, stakes = survive(Path(folder), kills, seed, strategy, executor)
    print(f"{kills} kills, {stakes['trials']} trials, {stakes['interrupted']} interrupted and run again")
    print(", ".join(f"{count} {name}" for name, count in faults.items()))
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
