"""Seconds until a tuner has measured a configuration within 5% of the best, against Kernel Tuner.

Spaces in which under 1% are that good are too large to time whole. So `replay` counts the trials that each
strategy needs on such spaces as were recorded on GPUs, and `race` measures how long real searches take for
that many trials, with empty caches. `report` puts the two together.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import chain, product
from operator import itemgetter
from pathlib import Path

import click
from tuning_kernels import KERNELS

DATA = Path(__file__).resolve().parents[2] / "shared/data"
CLOSE_ENOUGH, RARE = 1.05, 0.01
OURS = "guided"
THEIRS = ("genetic_algorithm", "adaptive_tabu_greywolf", "hybrid_vndx", "bayes_opt")
# A replay that finds nothing good counts as this many trials.
MAX_TRIALS = 400
RETIMED_PER_SEARCH = 3


@click.group(help=__doc__)
@click.option("--keep", type=click.Path(path_type=Path), default="runs/tuning-time", show_default=True)
@click.pass_context
def main(context, keep):
    context.obj = keep.resolve()


def save(path, result):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(result))


def saved(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]


def rare_spaces():
    """Each recorded kernel space in which under 1% are good, with its name and the slowest good time."""
    from tunewright.formats.recorded import read_recorded

    for path in sorted(chain(DATA.glob("spaces/*.csv.gz"), DATA.glob("more-spaces/*.csv.gz"))):
        # Two are of models, and Kernel Tuner takes minutes to read the largest.
        if not path.name.startswith(("lda_", "svm_", "sgemm_")):
            recorded = read_recorded(path)
            times = [value for value in recorded.values if value is not None]
            good = CLOSE_ENOUGH * min(times)
            if sum(value <= good for value in times) < RARE * len(recorded) and len(recorded) > MAX_TRIALS:
                yield path.name.removesuffix(".csv.gz"), recorded, good


def our_values(recorded, seed, compilers):
    """As in a real search, each compiler has a proposal whose result is not yet known."""
    from tunewright.api.comparison import simulate
    from tunewright.strategies.options import SearchOptions

    options = SearchOptions(strategy=OURS, budget=MAX_TRIALS, seed=seed)
    return simulate(recorded.space(), recorded.value_at, options, in_flight=compilers)


@main.command()
@click.option("--seeds", default=15, show_default=True)
@click.option("--compilers", default=min(os.cpu_count(), 4), show_default=True)
@click.argument("strategies", nargs=-1)
@click.pass_obj
def replay(keep, seeds, compilers, strategies):
    """Counts the trials to a good configuration on recorded spaces. Kernel Tuner's are kept."""
    import search_peers

    for name, recorded, good in rare_spaces():
        table = search_peers.Table(recorded)
        # A peer stops at the optimum, which any good one thus stands for.
        table.values = {row: value and max(value, good) for row, value in table.values.items()}
        table.optimum = good
        for strategy in strategies or (OURS, *THEIRS):
            path, counts = keep / "replays" / f"{name}-{strategy}.json", []
            if path.exists() and strategy != OURS:
                continue
            for seed in range(seeds):
                values = (
                    our_values(recorded, seed, compilers)
                    if strategy == OURS
                    else search_peers.search_table(f"kt_{strategy}", table, seed, MAX_TRIALS)
                )
                hits = (count for count, value in enumerate(values, 1) if value and value <= good)
                counts.append(next(hits, MAX_TRIALS))
            print(f"{name}, {strategy}: a median of {statistics.median(counts):g} trials", flush=True)
            save(path, {"space": name, "strategy": strategy, "trials": counts})


def note(params, time_ms):
    print(json.dumps({"at": time.time(), "params": params, "time_ms": time_ms}), flush=True)


def run_tunewright(path, seed, trials, executor):
    import tunewright

    tunewright.search(
        path,
        "run",
        overrides={"search.seed": seed, "search.budget": trials},
        executor=executor,
        on_trial=lambda trial: note(trial.params, trial.metrics.get("time_ms")),
    )


def run_kernel_tuner(kernel, path, seed, trials, strategy):
    os.environ["POCL_AFFINITY"] = "1"  # pinned threads, as Tunewright has
    import random

    import kernel_tuner
    import numpy as np
    from kernel_tuner.observers import BenchmarkObserver

    call = KERNELS[kernel][1](path, np.random.default_rng(seed))

    class Noting(BenchmarkObserver):
        def register_configuration(self, params):
            self.params, self.times = {name: int(params[name]) for name in call["tune_params"]}, []

        def after_finish(self):
            self.times.append((self.dev.event.profile.end - self.dev.event.profile.start) / 1e6)

        def get_results(self):
            note(self.params, statistics.median(self.times))
            return {}

    random.seed(seed)
    np.random.seed(seed)
    options = {"strategy": strategy, "strategy_options": {"max_fevals": MAX_TRIALS}}
    kernel_tuner.tune_kernel(**call, **options, atol=1e-3, observers=[Noting()], lang="OpenCL", quiet=True)


@main.command(hidden=True)
@click.argument("order", type=json.loads)
def one(order):
    kernel, path, strategy, seed, trials, executor = order
    if strategy == OURS:
        run_tunewright(Path(path), seed, trials, executor)
    else:
        run_kernel_tuner(kernel, Path(path), seed, trials, strategy)


def real_search(kernel, path, strategy, seed, trials, executor):
    """Its trials, with their seconds from the start of the process. It is ended after the last."""
    import psutil

    order = json.dumps([kernel, str(path), strategy, seed, trials, executor])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        started, results = time.time(), {}
        psutil.cpu_percent()
        with subprocess.Popen(
            [sys.executable, str(Path(__file__).resolve()), "one", order],
            env=os.environ | {"XDG_CACHE_HOME": folder, "POCL_CACHE_DIR": f"{folder}/pocl"},
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            for result in (json.loads(line) for line in process.stdout if line.startswith("{")):
                results.setdefault(str(result["params"]), result | {"at": result["at"] - started})
                if len(results) == trials:
                    break
            busy = psutil.cpu_percent() / 100 * psutil.cpu_count() * (time.time() - started)
            tuner = psutil.Process(process.pid)
            own = sum(sum(each.cpu_times()[:4]) for each in [tuner, *tuner.children(recursive=True)])
            process.terminate()
    return {"trials": list(results.values()), "cpu_seconds": own, "others_cpu_seconds": max(0, busy - own)}


@main.command()
@click.option("--seed", "seeds", type=int, multiple=True, default=range(3), show_default=True)
@click.option("--trials", default=40, show_default=True)
@click.option("--kernel", "kernels", type=click.Choice(list(KERNELS)), multiple=True, default=list(KERNELS))
@click.option("--executor", default="local", show_default=True)
@click.argument("strategies", nargs=-1)
@click.pass_obj
def race(keep, seeds, trials, kernels, executor, strategies):
    """Runs real searches, by default with the strategy of Kernel Tuner's that did best in the replays."""
    keep.mkdir(parents=True, exist_ok=True)
    for kernel, seed, strategy in product(kernels, seeds, strategies or (OURS, best_of_theirs(keep))):
        search = real_search(kernel, KERNELS[kernel][0](keep), strategy, seed, trials, executor)
        first, *_, last = (trial["at"] for trial in search["trials"])
        print(
            f"{kernel}, {strategy}, seed {seed}: the first result after {first:.1f} s, and "
            f"{len(search['trials'])} after {last:.1f} s and {search['cpu_seconds']:.0f} s of CPU time; "
            f"other programs took {search['others_cpu_seconds']:.0f} s",
            flush=True,
        )
        save(keep / kernel / f"{strategy}-{seed}.json", search | {"strategy": strategy, "seed": seed})


@main.command()
@click.argument("kernel", type=click.Choice(list(KERNELS)))
@click.pass_obj
def confirm(keep, kernel):
    """Times the real searches' best configurations side by side, and says when each had a good one."""
    from tunewright.config.search import Search
    from tunewright.core.trainable import Placement
    from tunewright.core.trial import Job

    searches, leaders = saved(keep / kernel), []
    for search in searches:
        timed = sorted((each for each in search["trials"] if each["time_ms"]), key=itemgetter("time_ms"))
        leaders += [each["params"] for each in timed[:RETIMED_PER_SEARCH] if each["params"] not in leaders]
    definition = Search.load(KERNELS[kernel][0](keep))
    evaluator = definition.trainable.open(Placement(os.cpu_count()))
    jobs = [Job(params, problem=definition.problem()) for params in leaders]
    rounds = [[result["time_ms"] for result in evaluator.compare(jobs)] for _ in range(3)]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for search in searches:
        own = [
            (times[leaders.index(each["params"])] / min(times), each["at"])
            for each in search["trials"]
            if each["params"] in leaders
        ]
        ratio, at = next((each for each in own if each[0] <= CLOSE_ENOUGH), min(own))
        print(
            f"{search['strategy']}, seed {search['seed']}: {ratio:.2f} times the best known after {at:.1f} s"
        )


def median_trials(keep):
    """By strategy, and then by space."""
    medians = defaultdict(dict)
    for each in saved(keep / "replays"):
        medians[each["strategy"]][each["space"]] = statistics.median(each["trials"])
    return medians


def best_of_theirs(keep):
    medians = median_trials(keep)
    return min(medians.keys() - {OURS}, key=lambda name: statistics.geometric_mean(medians[name].values()))


def seconds_by_trials(searches):
    """The mean time of each result, which goes on at the rate of the searches' second halves."""
    moments = ([trial["at"] for trial in search["trials"]] for search in searches)
    means = [statistics.fmean(column) for column in zip(*moments, strict=False)]
    rate = (means[-1] - means[len(means) // 2 - 1]) / (len(means) - len(means) // 2)
    return lambda count: means[min(round(count), len(means)) - 1] + rate * max(0, count - len(means))


@main.command()
@click.pass_obj
def report(keep):
    """Gives the replays' trials at the real searches' speeds."""
    medians, rival = median_trials(keep), best_of_theirs(keep)
    for strategy, by_space in medians.items():
        counts = ", ".join(f"{count:g}" for count in by_space.values())
        print(f"{strategy}: {statistics.geometric_mean(by_space.values()):.0f} trials ({counts})")
    print(f"The spaces are {', '.join(medians[OURS])}")
    fewest = {
        space: min(each[space] for name, each in medians.items() if name != OURS) for space in medians[OURS]
    }
    for kernel in (kernel for kernel in KERNELS if (keep / kernel).exists()):
        ours, theirs = (
            seconds_by_trials([each for each in saved(keep / kernel) if each["strategy"] == strategy])
            for strategy in (OURS, rival)
        )
        for label, counts in (
            (rival, medians[rival]),
            ("its best on each space", fewest),
            ("as many trials", medians[OURS]),
        ):
            pairs = [(ours(count), theirs(counts[space])) for space, count in medians[OURS].items()]
            we, they = map(statistics.geometric_mean, zip(*pairs, strict=True))
            print(
                f"{kernel}, Kernel Tuner with {label}: {we:.0f} s against {they:.0f} s, {they / we:.2f}x "
                f"(target 2x); the worst space {min(other / own for own, other in pairs):.2f}x"
            )


if __name__ == "__main__":
    main()
