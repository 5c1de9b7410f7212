"""How close our strategies, Optuna's TPE and Kernel Tuner's come to a kernel's optimum in a number of trials.

A failed configuration costs a trial; a repeat, or one that is not in the table, costs nothing.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from random import Random

import click
import numpy as np
import search_peers as peers
from kept_curves import kept, our_revision

from tunewright.api.comparison import Recording, standard_error
from tunewright.cli.common import print_table
from tunewright.core.score import Prior
from tunewright.strategies.options import SearchOptions

DATA = Path(__file__).resolve().parents[2] / "shared/data"
MODEL_TABLES = ("lda", "svm")
# The kernels that the defaults were chosen on.
DEVELOPMENT = ("convolution", "dedispersion", "gemm", "sgemm", "adding", "copy", "xger", "pnpoly")
MARKS = (25, 50, 100, 200)


@dataclass(frozen=True)
class Ours:
    strategy: str
    in_flight: int = 1
    prior: str | None = None


OURS = {
    "random": Ours("random"),
    "genetic": Ours("genetic"),
    "guided": Ours("guided"),
    "guided_8_in_flight": Ours("guided", in_flight=8),
    "guided_prior": Ours("guided", prior="other GPUs"),
    "guided_unrelated_prior": Ours("guided", prior="shuffled"),
}
SEARCHERS = (*peers.PEERS, *OURS)


def kernel_of(name):
    return name.split("_")[0]


@cache
def all_tables():
    paths = {path.name.removesuffix(".csv.gz"): path for path in sorted(DATA.glob("*spaces/*.csv.gz"))}
    return {name: path for name, path in paths.items() if kernel_of(name) not in MODEL_TABLES}


def other_gpus(name):
    return [other for other in all_tables() if other != name and kernel_of(other) == kernel_of(name)]


@cache
def recording(name):
    return Recording(all_tables()[name])


def recorded(name):
    return recording(name).recorded


@cache
def peer_table(name):
    return peers.Table(recorded(name))


def priors(kind, name, seed):
    if kind == "shuffled":
        values = recorded(name).values
        return [Prior(recorded(name).params, Random(seed).sample(list(values), len(values)))]
    others = other_gpus(name) if kind else []
    return [Prior(recorded(other).params, recorded(other).values) for other in others]


def search(name, searcher, seed, budget):
    if searcher in peers.PEERS:
        return recording(name).fractions(peers.search_table(searcher, peer_table(name), seed, budget), budget)
    ours = OURS[searcher]
    options = SearchOptions(strategy=ours.strategy, budget=budget, seed=seed)
    return recording(name).curve(options, ours.in_flight, priors(ours.prior, name, seed))


REVISIONS = {peer: peers.release(peer) for peer in peers.PEERS} | dict.fromkeys(OURS, our_revision())


def curve(keep, budget, task):
    name, searcher, seed = task
    path = keep / f"{searcher}-{REVISIONS[searcher]}" / f"{name}-{seed}-{budget}.json"
    return kept(path, partial(search, *task, budget))


def report(curves, names, searchers, marks):
    groups = {name: [name] for name in names} | {
        "defaults chosen on": [name for name in names if kernel_of(name) in DEVELOPMENT],
        "not chosen on": [name for name in names if kernel_of(name) not in DEVELOPMENT],
        "with priors": [name for name in names if other_gpus(name)],
    }
    rows = []
    for title, group in groups.items():
        for searcher in searchers:
            if group and all((name, searcher) in curves for name in group):
                by_seed = np.mean([curves[name, searcher] for name in group], axis=0)
                cells = [by_seed[:, mark - 1].tolist() for mark in marks]
                cells = [f"{np.mean(cell):.3f} ± {standard_error(cell) or 0:.3f}" for cell in cells]
                rows.append([title, len(group), searcher, *cells])
    print_table(["", "spaces", "searcher", *(f"at {mark}" for mark in marks)], rows)


def names_in(text, known, option):
    """The known names that the list in `text` gives."""
    chosen = []
    for word in text.split(","):
        if not (found := [name for name in known if word in (name, kernel_of(name))]):
            raise click.BadParameter(f"`{word}` is none of {', '.join(known)}", param_hint=option)
        chosen += [word] if word in known else found
    return [name for name in known if name in chosen]


@click.command(help=__doc__)
@click.option("--only", help=f"Some of: {', '.join(SEARCHERS)}.")
@click.option("--spaces", help="Tables, or kernels such as `convolution`, with commas between.")
@click.option("--budget", type=click.IntRange(min=MARKS[0]), default=MARKS[-1], show_default=True)
@click.option("--seeds", type=click.IntRange(min=1), default=20, show_default=True)
@click.option("--jobs", type=click.IntRange(min=1), default=1, show_default=True, help="Processes.")
@click.option("--keep", type=click.Path(path_type=Path), help="Store each curve here, and use stored ones.")
def main(only, spaces, budget, seeds, jobs, keep):
    if not all_tables():
        raise click.ClickException(f"there are no recorded spaces in {DATA}")
    names = names_in(spaces, all_tables(), "--spaces") if spaces else list(all_tables())
    searchers = names_in(only, SEARCHERS, "--only") if only else SEARCHERS
    pairs = [
        (name, each) for name in names for each in searchers if each != "guided_prior" or other_gpus(name)
    ]
    tasks = [(name, searcher, seed) for seed in range(seeds) for name, searcher in pairs]
    curves = {pair: [] for pair in pairs}
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(jobs) as pool:
        results = (pool.map if jobs > 1 else map)(partial(curve, keep or Path(scratch), budget), tasks)
        with click.progressbar(tasks, file=sys.stderr) as progress:
            for (name, searcher, _), result in zip(progress, results, strict=True):
                curves[name, searcher].append(result)
    click.echo(f"The fraction of the optimum over {seeds} seeds, ± its standard error. {peers.releases()}.")
    report(curves, names, searchers, [mark for mark in MARKS if mark <= budget])


if __name__ == "__main__":
    main()
