"""How many epochs a search needs with early stopping, to reach the regret that it has without.

Regret is the best finished trial's distance from the best known result, as a share of the median
configuration's distance. A trial's result counts from the epoch at which it ends.
"""

import json
from functools import cache, partial
from pathlib import Path
from random import Random

import click
import model_tasks
import numpy as np
import pandas as pd

from tunewright.cli.common import print_table
from tunewright.core.objective import Objective
from tunewright.core.sampling import Sampler
from tunewright.core.space import Space
from tunewright.core.trial import Epoch, Status, Trial
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.proposer import Proposer
from tunewright.study.early_stopping import Pruner, refining_trials

HELD_OUT = (
    "167149",
    "167161",
    "167181",
    "167185",
    "167200",
    "168329",
    "168331",
    "168868",
    "168910",
    "189862",
)
FAMILIES = {
    "development": [f"lcbench:{member}" for member in model_tasks.LCBENCH_DEVELOPMENT],
    "held-out": [f"lcbench:{member}" for member in HELD_OUT],
    "measured": ["table:lcbench_blood"],
}
# Epochs without early stopping. The rules get this share of the most.
TOTALS, SHARE = (500, 1000, 2500, 5000), 0.6
OBJECTIVE = Objective("loss")


@cache
def task(name):
    """Its space, and a function from parameters to the loss after each epoch."""
    family, _, member = name.partition(":")
    if family == "lcbench":
        return Space(model_tasks.LCBENCH_SPACE), partial(model_tasks.lcbench_curve, member)
    rows = pd.read_csv(model_tasks.DATA / f"curves/{member}.csv.gz")
    curves = rows.pivot(index="config", columns="epoch", values="value").to_numpy()
    # A parameter is its quantile among the rows, and a configuration gets the curve of the nearest.
    places = rows.groupby("config").first().iloc[:, : rows.columns.get_loc("epoch")].rank(pct=True)
    names, places = list(places), places.to_numpy()

    def curve(params):
        return curves[((places - [params[name] for name in names]) ** 2).sum(axis=1).argmin()].tolist()

    return Space({name: {"uniform": [0, 1]} for name in names}), curve


def search(name, rule, seed, total):
    """For each finished trial: the epochs used so far, and its loss."""
    space, curve = task(name)
    seed = Random(f"{name}:{seed}").getrandbits(31)
    options = SearchOptions(budget=total, seed=seed, early_stopping=rule)
    proposer, used, finished = Proposer(space, options), 0, []
    early = options.early_stopping
    pruner = early and Pruner(OBJECTIVE, early, refining=refining_trials(options, space))
    while used < total:
        number, (point, params) = proposer.count, proposer.ask()
        epochs, status = [], Status.OK
        for loss in curve(params):
            epochs.append({"loss": loss})
            if pruner and pruner.stops(number, params, Epoch(len(epochs), epochs[-1])):
                status = Status.PRUNED
                break
        trial = Trial(number, params, status, epochs[-1], epochs=epochs)
        proposer.tell(point, (pruner or OBJECTIVE).score(trial))
        if pruner:
            pruner.ended(trial)
        used += len(epochs)
        if trial.ok:
            finished.append((used, trial.metrics["loss"]))
    return finished


def best_after_each_epoch(finished, total):
    ends, losses = np.transpose(finished)
    latest = np.searchsorted(ends, np.arange(total + 1), "right") - 1
    return np.where(latest < 0, np.inf, np.minimum.accumulate(losses)[latest])


def median_loss(name):
    space, curve = task(name)
    sampler, rng = Sampler(space), Random(0)
    return np.median([curve(space.decode(sampler.draw(rng)))[-1] for _ in range(60)])


def epochs_to_reach(regrets, goal, total):
    reached = np.flatnonzero(regrets <= goal)
    return f"{reached[0] / total:.2f}" if len(reached) else f"> {(len(regrets) - 1) / total:.2f}"


@click.command(help=__doc__)
@click.option("--tasks", type=click.Choice(list(FAMILIES)), default="held-out")
@click.option("--rules", default="forecast,asha")
@click.option("--seeds", default=3)
@click.option("--most", default=TOTALS[-1], help="The most epochs without early stopping.")
@click.option("--keep", type=Path, help="A file that keeps the searches, so that none runs twice.")
def main(tasks, rules, seeds, most, keep):
    kept = json.loads(keep.read_text()) if keep and keep.exists() else {}
    limits = {"false": most} | dict.fromkeys(rules.split(","), int(most * SHARE))
    regrets = {rule: [] for rule in limits}
    for name in FAMILIES[tasks]:
        bests = {rule: [] for rule in limits}
        for rule, total in limits.items():
            for seed in range(seeds):
                if (key := f"{name} {rule} {seed} {total}") not in kept:
                    kept[key] = search(name, rule, seed, total)
                bests[rule].append(best_after_each_epoch(kept[key], total))
        if keep:
            keep.write_text(json.dumps(kept))
        lowest, median = min(np.min(each) for each in bests.values()), median_loss(name)
        for rule, each in bests.items():
            regrets[rule].append((np.mean(each, axis=0) - lowest) / (median - lowest))
    means = {rule: np.mean(each, axis=0) for rule, each in regrets.items()}
    without, totals = means.pop("false"), [total for total in TOTALS if total <= most]
    rows = [["regret without early stopping", *(f"{without[total]:.3f}" for total in totals)]]
    for rule, mean in means.items():
        shares = (epochs_to_reach(mean, without[total], total) for total in totals)
        rows.append([f"{rule}: share of the epochs for that regret", *shares])
        rows.append([f"{rule}: regret after 0.4 of them", *(f"{mean[int(0.4 * at)]:.3f}" for at in totals)])
    print_table(["epochs", *map(str, totals)], rows)


if __name__ == "__main__":
    main()
