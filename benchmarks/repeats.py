"""Whether `search.repeats` picks a truly better configuration of a noisy function, also at equal cost.

The searches and their finals are the product's own. Only the workers are replaced, by a call in this process.
"""

import math
import statistics
import tempfile
from pathlib import Path
from random import Random

import click
import threadpoolctl

from tunewright.cli.common import print_table
from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Scope, Status
from tunewright.core.workers import Workers
from tunewright.ledger import Ledger
from tunewright.strategies.options import SearchOptions
from tunewright.study.loop import TrialLoop
from tunewright.study.repeats import repeat_finalists
from tunewright.study.session import Session

SPACE = {name: {"uniform": [-1, 1]} for name in "abcd"}
OBJECTIVE = Objective("loss")
FINALISTS, REPEATS = 5, 3


def true_loss(params):
    """A bowl whose lowest value is 0."""
    return sum((value - 0.3) ** 2 for value in params.values())


class NoisyBowl(Workers):
    def __init__(self, noise):
        self.noise = noise

    def run(self, next_task, device_kind=None):
        while task := next_task():
            (job,) = task.jobs
            loss = Random(f"{job.seed} {job.params}").gauss(true_loss(job.params), self.noise)
            task.on_done([Outcome(Status.OK, {"loss": loss})], "here")


def winners(strategy, noise, budget, seed):
    """Without repeats, with them, and without them but with as many more trials as they cost."""
    with tempfile.TemporaryDirectory() as folder, Ledger.create(Path(folder), {}) as ledger:
        session = Session(ledger, NoisyBowl(noise), OBJECTIVE, seed)
        options = SearchOptions(strategy=strategy, budget=budget + FINALISTS * REPEATS, seed=seed)
        TrialLoop(session, Scope(), Space(SPACE), options).run("")
        trials = ledger.trials()
    # A shorter search with the same seed is the start of the longer one.
    with tempfile.TemporaryDirectory() as folder, Ledger.create(Path(folder), {}) as ledger:
        for trial in trials[:budget]:
            ledger.add(trial)
        repeat_finalists(Session(ledger, NoisyBowl(noise), OBJECTIVE, seed), Scope(), FINALISTS, REPEATS)
        return [OBJECTIVE.rank(each)[0] for each in (trials[:budget], ledger.trials(), trials)]


def mean_and_error(values):
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values) / math.sqrt(len(values)):.3f}"


@click.command()
@click.option("--strategy", "strategies", multiple=True, default=["random", "genetic"], show_default=True)
@click.option("--noise", "noises", multiple=True, default=[0.03, 0.1, 0.3], show_default=True)
@click.option("--budget", default=60, show_default=True)
@click.option("--seeds", default=200, show_default=True)
def main(strategies, noises, budget, seeds):
    """Prints the winner's true loss, and how far its reported loss is off, as means over the seeds."""
    threadpoolctl.threadpool_limits(1)
    rows = []
    for strategy in strategies:
        for noise in noises:
            runs = [winners(strategy, noise, budget, seed) for seed in range(seeds)]
            true = [[true_loss(trial.params) for trial in run] for run in runs]
            off = [[trial.metrics["loss"] - true_loss(trial.params) for trial in run[:2]] for run in runs]
            gains = [[plain - repeated, longer - repeated] for plain, repeated, longer in true]
            columns = [column for table in (true, gains, off) for column in zip(*table, strict=True)]
            rows.append((strategy, noise, *map(mean_and_error, columns)))
    header = (
        "plain",
        "repeats",
        "longer",
        "gain on plain",
        "gain on longer",
        "plain is off",
        "repeats is off",
    )
    print_table(("strategy", "noise", *header), rows)


if __name__ == "__main__":
    main()
