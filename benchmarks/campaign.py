"""The selector on shapes that it never saw: against fresh searches of a GEMM, and on recorded tables."""

import statistics
import tempfile
from pathlib import Path

import click
import numpy as np

import tunewright
from tunewright.formats.tables import read_table
from tunewright.profiles.entries import Selector, selectors_of
from tunewright.profiles.evaluation import report
from tunewright.profiles.timings import read_timings
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates import get_template

RECORDED = Path(__file__).resolve().parents[2] / "shared/data/shapes"
MOE_SIZES = ["token", "model_dim", "inter_dim", "expert", "topk"]
MOE_KINDS = ["stage", "act_type", "q_dtype_a", "q_dtype_w", "q_type", "doweight_stage1"]


def random_shapes(count, rng):
    """Log-uniform sides, with enough work to outweigh the launch and little enough to tune quickly."""
    shapes = []
    while len(shapes) < count:
        sides = np.rint(2 ** rng.uniform(3, 12, 3)).astype(int)
        if 2**23 <= sides.prod() <= 2**29:
            shapes.append(dict(zip("mnk", sides.tolist(), strict=True)))
    return shapes


def search(launch, folder, budget, settings, **more):
    document = {"trainable": "gemm", "settings": {"vendor": False, **settings}, "search": {"budget": budget}}
    if folder.exists():
        run = tunewright.Run(folder)
        return run if run.facts.get("ending") == "finished" else tunewright.resume(folder, progress=False)
    return launch(document | more, folder, executor="local", progress=False)


def side_by_side(device, shape, configurations):
    """The time of each, as the median of three comparisons in turns."""
    distinct = list({str(sorted(params.items())): params for params in configurations}.values())
    testbed = Testbed(device, get_template("gemm_nn"), "float32", shape)
    rounds = np.array([[each["time_ms"] for each in testbed.compare(distinct)] for _ in range(3)])
    times = np.median(rounds / rounds[:, :1], axis=0)
    return [times[distinct.index(params)] for params in configurations]


def summary(ratios):
    return f"{statistics.geometric_mean(ratios):.3f} (worst {min(ratios):.2f})"


@click.group(help=__doc__, context_settings={"show_default": True})
def main():
    pass


@main.command()
@click.option("--shapes", "count", default=6)
@click.option("--unseen", default=20, help="Shapes that are not tuned. Each gets a search of its own.")
@click.option("--budget", default=100)
@click.option("--seed", default=0)
@click.option("--out", type=click.Path(path_type=Path), help="Keeps the runs, and goes on with them.")
def cpu(count, unseen, budget, seed, out):
    """Tunes on this machine's device."""
    rng, device = np.random.default_rng(seed), open_device()
    tuned, others = random_shapes(count, rng), random_shapes(unseen, rng)
    with tempfile.TemporaryDirectory() as temporary:
        folder = out or Path(temporary)
        run = search(tunewright.profile, folder / "campaign", budget, {}, shapes=tuned)
        (selector,) = selectors_of([(run.facts, run.trials)])
        (record,), entry, plain = selector.samples, selector.entry(), selector.with_samples().entry()
        print(
            f"{len(run.trials)} trials in {record.tuning_seconds:.0f} s, then {len(record.samples)} sampled "
            f"shapes in {sum(each.seconds for each in record.samples):.0f} s. "
            f"{len(entry.profiles)} profiles, and by its own report {run.selector_reports()[0]['forest']}",
            flush=True,
        )
        rows = []
        for at, shape in enumerate(others):
            fresh = search(tunewright.search, folder / f"unseen{at}", budget, shape).best.params
            pick, plain_pick = (each.profiles[each.rank(shape)[0]] for each in (entry, plain))
            times = side_by_side(device, shape, [fresh, pick, plain_pick])
            rows.append([times[0] / times[1], times[0] / times[2]])
            print(f"{shape}: {rows[-1][0]:.2f}, and without samples {rows[-1][1]:.2f}", flush=True)
        with_samples, without = zip(*rows, strict=True)
        print(f"Against a fresh search: {summary(with_samples)}; target 0.95 (worst 0.80)")
        print(f"Without the sampled shapes: {summary(without)}")


@main.command()
def recorded():
    """As `train` judges them, on shapes left out. Rows of another stage or type never compete."""
    for path in sorted(RECORDED.glob("*.csv.gz")):
        table, reached, single, fallbacks = read_table(path), [], [], 0
        for kind in sorted(set(zip(*map(table.column, MOE_KINDS), strict=True))):
            where = dict(zip(MOE_KINDS, map(str, kind), strict=True))
            try:
                timings = read_timings(path, MOE_SIZES, ["block_m", "kernel"], "value", where)
            except tunewright.InputError:
                continue  # nothing of this kind worked
            result = report(Selector({"kind": "recorded"}, "moe", "float32", timings))
            reached += [shape["unseen"] for shape in result["shapes"] if shape["unseen"]]
            single += [shape["best_single"] for shape in result["shapes"] if shape["best_single"]]
            fallbacks += result["tried"] - (result["forest"] or {}).get("judged", 0)
        print(
            f"{path.name}, {len(reached)} cases: {summary(reached)}, target 0.96; {fallbacks} picks had no "
            f"time; best single profile {summary(single)}"
        )


if __name__ == "__main__":
    main()
