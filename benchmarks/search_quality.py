"""How close our strategies, Optuna's TPE and Kernel Tuner's come to the optimum in a number of trials.

A failed configuration costs a trial; a repeat, or one that is not in the table, costs nothing.
"""

import hashlib
import inspect
import itertools
import json
import math
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from random import Random

import click
import search_peers as peers
import threadpoolctl
from search_report import MARKS, Report, verdict
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from tunewright import strategies
from tunewright.api.comparison import Recording, best_so_far, simulate
from tunewright.cli.common import print_table
from tunewright.core.score import Prior
from tunewright.core.space import Space
from tunewright.strategies.options import SearchOptions

DATA = Path(__file__).resolve().parents[2] / "shared/data/spaces"
MODEL_TABLES = ("lda_wikipedia", "svm_motif")
DIGITS = "digits"
DIGITS_MARKS = (25, 50, 100)
DIGITS_SPACE = {
    "learning_rate_init": {"log": [1e-5, 1]},
    "alpha": {"log": [1e-6, 10]},
    "beta_1": {"uniform": [0, 0.99]},
    "beta_2": {"uniform": [0.5, 0.9999]},
    "scale": {"log": [1e-3, 10]},
    "width": {"int": [4, 64]},
}
TIMING = "timing"
LARGEST = "sgemm_GTX680"
PROPOSAL_MS = 50


@dataclass(frozen=True)
class Ours:
    strategy: str
    in_flight: int = 1
    prior: str | None = None
    budget: int = MARKS[-1]


OURS = {
    "random": Ours("random"),
    "genetic": Ours("genetic"),
    "guided": Ours("guided"),
    "guided_8_in_flight": Ours("guided", in_flight=8),
    "guided_prior": Ours("guided", prior="other GPUs", budget=MARKS[0]),
    "guided_unrelated_prior": Ours("guided", prior="shuffled"),
}
SEARCHERS = (*peers.PEERS, *OURS)


@cache
def all_tables():
    return [path.name.removesuffix(".csv.gz") for path in sorted(DATA.glob("*.csv.gz"))]


def other_gpus(name):
    return [other for other in all_tables() if other != name and other.split("_")[0] == name.split("_")[0]]


def applies(name, searcher):
    if name == DIGITS or name in MODEL_TABLES:
        return searcher in (peers.TPE, "random", "genetic", "guided")
    return searcher != "guided_prior" or bool(other_gpus(name))


@cache
def recording(name):
    return Recording(DATA / f"{name}.csv.gz")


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


@cache
def digits():
    return train_test_split(*load_digits(return_X_y=True), train_size=800, random_state=0)


def digits_loss(params):
    """The validation log loss of a small network after five epochs."""
    train, test, train_labels, test_labels = digits()
    options = dict(params)
    scale, width = options.pop("scale"), options.pop("width")
    model = MLPClassifier([width], max_iter=5, batch_size=100, random_state=0, **options)
    with warnings.catch_warnings(action="ignore"):
        model.fit(train * scale, train_labels)
        return float(log_loss(test_labels, model.predict_proba(test * scale)))


def digits_curve(searcher, seed):
    budget = DIGITS_MARKS[-1]
    if searcher == peers.TPE:
        return best_so_far(peers.search_model(digits_loss, DIGITS_SPACE, seed, budget), budget)
    space, options = Space(DIGITS_SPACE), SearchOptions(strategy=searcher, budget=budget, seed=seed)
    return best_so_far(simulate(space, lambda point: digits_loss(space.decode(point)), options), budget)


def table_curve(name, searcher, seed):
    if searcher in peers.PEERS:
        values = peers.search_table(searcher, peer_table(name), seed, MARKS[-1])
        return recording(name).fractions(values, MARKS[-1])
    ours = OURS[searcher]
    options = SearchOptions(strategy=ours.strategy, budget=ours.budget, seed=seed)
    return recording(name).curve(options, ours.in_flight, priors(ours.prior, name, seed))


def our_revision():
    sources = sorted(Path(inspect.getfile(strategies)).parent.rglob("*.py"))
    text = "".join(path.read_text() for path in sources) + repr(SearchOptions())
    return hashlib.sha256(text.encode()).hexdigest()[:8]


# Kept curves are used again only for the same release of a peer, or the same source of our strategies.
REVISIONS = {peer: peers.release(peer) for peer in peers.PEERS} | dict.fromkeys(OURS, our_revision())


def curve(keep, task):
    name, searcher, seed = task
    path = keep / f"{searcher}-{REVISIONS[searcher]}" / f"{name}-{seed}.json"
    if not path.exists():
        with threadpoolctl.threadpool_limits(1):
            values = digits_curve(searcher, seed) if name == DIGITS else table_curve(*task)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as unfinished:
            json.dump(values, unfinished)
        Path(unfinished.name).replace(path)
    return json.loads(path.read_text())


def proposal_ms(space, cost_at, trials):
    """The milliseconds that `guided` takes for each trial: proposing it, and learning its result."""
    with threadpoolctl.threadpool_limits(1):
        search = simulate(space, cost_at, SearchOptions(strategy="guided", budget=trials))
        times = [time.perf_counter(), *(time.perf_counter() for _ in search)]
    return [1000 * (after - before) for before, after in itertools.pairwise(times)]


def report_timing(tables, long_trials):
    rows = []
    for name in tables:
        mean = statistics.fmean(proposal_ms(recorded(name).space(), recorded(name).value_at, MARKS[-1]))
        rows.append([name, f"1 to {MARKS[-1]}", f"{mean:.1f}", verdict(mean < PROPOSAL_MS)])
    real = Space({f"x{i}": {"uniform": [-5, 5]} for i in range(8)})
    long_searches = {"8 real numbers": (real, lambda point: rastrigin(real.decode(point).values()))}
    if LARGEST in tables:
        long_searches[LARGEST] = recorded(LARGEST).space(), recorded(LARGEST).value_at
    tenth = long_trials // 10
    for name, (space, cost_at) in long_searches.items():
        times = proposal_ms(space, cost_at, long_trials)
        for start, end in ((0, long_trials), (tenth, 2 * tenth), (long_trials - tenth, long_trials)):
            mean = statistics.fmean(times[start:end])
            rows.append([name, f"{start + 1} to {end}", f"{mean:.1f}", verdict(mean < PROPOSAL_MS)])
    click.echo("\nThe time that `guided` takes itself, on one thread")
    print_table(["space", "trials", "ms a trial", f"under {PROPOSAL_MS}"], rows)


def rastrigin(values):
    return sum(x * x + 10 - 10 * math.cos(math.tau * x) for x in values)


def names_in(text, known, option):
    """The known names that the list in `text` gives."""
    chosen = []
    for word in text.split(","):
        if not (found := [name for name in known if word in (name, name.split("_")[0])]):
            raise click.BadParameter(f"`{word}` is none of {', '.join(known)}", param_hint=option)
        chosen += [word] if word in known else found
    return [name for name in known if name in chosen]


@click.command(help=__doc__)
@click.option("--only", help=f"Some of: {', '.join(SEARCHERS)}, {TIMING}.")
@click.option("--spaces", help=f"Tables, kernels such as `convolution`, or `{DIGITS}`, with commas between.")
@click.option("--seeds", type=click.IntRange(min=1), default=20, show_default=True)
@click.option("--jobs", type=click.IntRange(min=1), default=1, show_default=True, help="Processes.")
@click.option("--keep", type=click.Path(path_type=Path), help="Store each curve here, and use stored ones.")
@click.option("--long-trials", type=click.IntRange(min=10), default=10_000, show_default=True)
def main(only, spaces, seeds, jobs, keep, long_trials):
    if not all_tables():
        raise click.ClickException(f"there are no recorded spaces in {DATA}")
    names, parts = [*all_tables(), DIGITS], [*SEARCHERS, TIMING]
    names = names_in(spaces, names, "--spaces") if spaces else names
    parts = names_in(only, parts, "--only") if only else parts
    pairs = [(name, part) for name in names for part in parts if part != TIMING and applies(name, part)]
    tasks = [(name, searcher, seed) for seed in range(seeds) for name, searcher in pairs]
    curves = {pair: [] for pair in pairs}
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(jobs) as pool:
        results = (pool.map if jobs > 1 else map)(partial(curve, keep or Path(scratch)), tasks)
        with click.progressbar(tasks, file=sys.stderr) as progress:
            for (name, searcher, _), result in zip(progress, results, strict=True):
                curves[name, searcher].append(result)
    click.echo(f"{seeds} seeds; ± is the standard error. {peers.releases()}.")
    gpu_spaces = [name for name in names if name not in (*MODEL_TABLES, DIGITS)]
    report = Report(curves)
    report.tables([name for name in names if name != DIGITS], gpu_spaces)
    report.model(DIGITS, DIGITS_MARKS)
    report.targets(gpu_spaces, MODEL_TABLES, DIGITS, DIGITS_MARKS)
    if TIMING in parts:
        report_timing([name for name in names if name != DIGITS], long_trials)


if __name__ == "__main__":
    main()
