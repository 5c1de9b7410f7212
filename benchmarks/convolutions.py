"""`train` against gradient boosting on MIOpen's convolutions, with a quarter of the layers held out.

A layer is a shape without its batch size. A solver that has no time for a shape counts as not applying.
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import tunewright
from tunewright_kernels.profiles import ProfileSet

RECORDED = Path(__file__).resolve().parents[2] / "shared/data/more-shapes"
BOOSTING = {"max_iter": 200, "max_leaf_nodes": 63, "l2_regularization": 1.0, "early_stopping": False}


def boosted(shapes, fractions, unseen):
    """Scores by speed alone, and by speed times the chance of applying. One model of each has all solvers."""
    solvers = fractions.shape[1]

    def rows(sizes):
        return np.column_stack([np.log1p(sizes).repeat(solvers, 0), np.tile(np.arange(solvers), len(sizes))])

    known, asked, timed = rows(shapes), rows(unseen), fractions.ravel() > 0
    options = BOOSTING | {"categorical_features": [shapes.shape[1]], "random_state": 0}
    speed = HistGradientBoostingRegressor(**options).fit(known[timed], np.log(fractions.ravel()[timed]))
    applies = HistGradientBoostingClassifier(**options).fit(known, timed)
    speeds = np.exp(speed.predict(asked)).reshape(-1, solvers)
    return speeds, speeds * applies.predict_proba(asked)[:, 1].reshape(-1, solvers)


def trained(rows, names, solvers, unseen):
    """Scores from the profiles file that `train` writes, and the seconds that it took with its report."""
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(table := Path(folder) / "timings.csv", index=False)
        started = time.process_time()
        tunewright.train(table, to := Path(folder) / "profiles.json", sizes=names, params=["kernel"])
        seconds = time.process_time() - started
        (entry,) = ProfileSet.load(to).entries
    scores = np.full((len(unseen), len(solvers)), -1.0)
    columns = [solvers.index(params["kernel"]) for params in entry.profiles]
    scores[:, columns] = [entry.scores(dict(zip(names, shape, strict=True))) for shape in unseen.tolist()]
    return scores, seconds


def line(name, scores, fractions, seconds):
    first = fractions[np.arange(len(scores)), scores.argmax(axis=1)]
    next_that_applies = fractions[
        np.arange(len(scores)), np.where(fractions > 0, scores, -np.inf).argmax(axis=1)
    ]
    mean = np.exp(np.log(next_that_applies).mean())
    print(
        f"| {name} | {(first > 0).mean():.3f} | {first.mean():.3f} | {mean:.3f} | {seconds:.0f} |", flush=True
    )


@click.command(help=__doc__)
@click.argument("gpus", nargs=-1)
@click.option("--seed", default=0)
def main(gpus, seed):
    print(
        "| | First pick applies | Its speed, or 0 | First that applies | CPU seconds |\n|---|--:|--:|--:|--:|"
    )
    for gpu in gpus or ("gfx906", "gfx1030", "gfx90a"):
        rows = pd.read_csv(RECORDED / f"conv_forward_fp32_{gpu}.csv.gz")
        names = list(rows.columns[: rows.columns.get_loc("kernel")])
        layers = rows.groupby([name for name in names if name != "batch"]).ngroup()
        is_unseen = (np.random.default_rng(seed).random(layers.max() + 1) < 0.25)[layers]
        times = rows.assign(unseen=is_unseen).pivot_table("value", ["unseen", *names], "kernel")
        fractions = times.rdiv(times.min(axis=1), axis=0).fillna(0)
        (shapes, known), (unseen, truth) = (
            (np.array(part.index.tolist()), part.to_numpy()) for _, part in fractions.groupby(level="unseen")
        )
        shapes, unseen = shapes[:, 1:], unseen[:, 1:]
        scores, seconds = trained(rows[~is_unseen], names, list(times.columns), unseen)
        line(f"{gpu}: `train`", scores, truth, seconds)
        started = time.process_time()
        by_speed, by_both = boosted(shapes, known, unseen)
        seconds = time.process_time() - started
        line("boosting, speed times chance", by_both, truth, seconds)
        line("boosting, speed alone", by_speed, truth, seconds)


if __name__ == "__main__":
    main()
