"""The regret of `guided`, Optuna's GPSampler and TPE, and SMAC on model-tuning tasks.

Regret is the distance from a task's best known loss, in percent of the median configuration's.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import model_peers as peers
import numpy as np
from kept_curves import kept, our_revision
from model_tasks import task
from scipy.optimize import differential_evolution

from tunewright.api.comparison import best_so_far, simulate
from tunewright.cli.common import print_table
from tunewright.core.space import Space
from tunewright.strategies.options import SearchOptions

MARKS = (25, 50, 100)
# No default was chosen on these.
TASKS = (
    "lcbench:167152,lcbench:168330,lcbench:189873,lcbench:167185,lcbench:168908,lcbench:189906,"
    "lcbench:167200,rpart:1067,rpart:54,rpart:1494,svm:24,table:xgboost_a6a"
)


def our_losses(name, strategy, seed, budget):
    space, loss = Space(task(name).space), task(name).loss
    options = SearchOptions(strategy=strategy, budget=budget, seed=seed)
    return list(simulate(space, lambda point: loss(space.decode(point)), options))


def landmarks(name):
    """The lowest loss of a long search, and the median of random configurations."""
    drawn = [loss for loss in our_losses(name, "random", 0, 300) if loss is not None]
    if not name.startswith(("lcbench", "rpart")):
        return min(drawn), float(np.median(drawn))
    space, loss = Space(task(name).space), task(name).loss
    found = differential_evolution(
        lambda indices: loss(space.decode(tuple(map(round, indices)))),
        [(0, domain.count - 1) for domain in space.domains],
        maxiter=60,
        tol=0,
        polish=False,
        seed=0,
    )
    return min(*drawn, found.fun), float(np.median(drawn))


def curve(keep, name, searcher, seed):
    if searcher in peers.PEERS:
        revision, search = peers.release(searcher), partial(peers.search, searcher, task(name))
    else:
        revision, search = our_revision(), partial(our_losses, name, searcher)
    losses = kept(keep / f"{searcher}-{revision}" / f"{name}-{seed}.json", lambda: search(seed, MARKS[-1]))
    return best_so_far(losses, MARKS[-1])


@click.command(help=__doc__)
@click.option("--tasks", default=TASKS, help="Names as in model_tasks.py, with commas between.")
@click.option("--seeds", type=click.IntRange(min=1), default=5, show_default=True)
@click.option("--slow-seeds", type=click.IntRange(min=1), help="For GPSampler and SMAC. Default: --seeds.")
@click.option("--keep", type=click.Path(path_type=Path), help="Store each search here, and use stored ones.")
def main(tasks, seeds, slow_seeds, keep):
    counts = dict.fromkeys(("guided", *peers.PEERS, "random"), seeds)
    counts |= dict.fromkeys(("optuna_gp", "smac"), slow_seeds or seeds)
    regrets = {searcher: [] for searcher in counts}
    with (
        tempfile.TemporaryDirectory() as scratch,
        click.progressbar(tasks.split(","), file=sys.stderr) as names,
    ):
        keep = keep or Path(scratch)
        for name in names:
            lowest, median = kept(keep / "landmarks" / f"{name}.json", partial(landmarks, name))
            curves = {
                searcher: np.array([curve(keep, name, searcher, seed) for seed in range(count)])
                for searcher, count in counts.items()
            }
            lowest = min(lowest, *(each.min() for each in curves.values()))
            for searcher, each in curves.items():
                regrets[searcher].append(100 * (each[:, np.array(MARKS) - 1] - lowest) / (median - lowest))
    # For each searcher, by task and mark.
    means = {searcher: np.mean(each, axis=1) for searcher, each in regrets.items()}
    rows = [
        [name, *("/".join(f"{regret:.1f}" for regret in each[at]) for each in means.values())]
        for at, name in enumerate(tasks.split(","))
    ]
    print_table(["task", *means], rows)
    rows = [
        [searcher, *(f"{column.mean():.2f} ± {column.std() / len(column) ** 0.5:.2f}" for column in each.T)]
        for searcher, each in means.items()
    ]
    best_peer = np.min([means[peer].mean(axis=0) for peer in peers.PEERS], axis=0)
    rows.append(
        ["guided / best peer", *(f"{ratio:.2f}" for ratio in means["guided"].mean(axis=0) / best_peer)]
    )
    print_table(["mean over the tasks", *(f"at {mark}" for mark in MARKS)], rows)


if __name__ == "__main__":
    main()
