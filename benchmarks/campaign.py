"""A GEMM campaign against separate searches, and its selector on shapes that it never saw."""

import statistics
import tempfile
from pathlib import Path

import click
import numpy as np

import tunewright
from tunewright.formats.tables import read_table
from tunewright.profiles.entries import Selector
from tunewright.profiles.timings import read_timings
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.profiles import ProfileSet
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
    return launch(document | more, folder, executor="local", progress=False)


def speed_ratios(device, shape, chosen, *groups):
    """The chosen profile's speed over the best of each group, all timed side by side afresh."""
    everyone = [chosen, *(params for group in groups for params in group)]
    distinct = list({str(sorted(params.items())): params for params in everyone}.values())
    results = Testbed(device, get_template("gemm_nn"), "float32", shape).compare(distinct)

    def time_of(params):
        return results[distinct.index(params)]["time_ms"]

    return [min(map(time_of, group)) / time_of(chosen) for group in groups]


def summary(ratios):
    return f"{statistics.geometric_mean(ratios):.3f} (worst {min(ratios):.2f})"


@click.group(help=__doc__, context_settings={"show_default": True})
def main():
    pass


@main.command()
@click.option("--shapes", "count", default=20)
@click.option("--unseen", default=20, help="Shapes that are not tuned.")
@click.option("--searched", default=20, help="How many of each get a separate search.")
@click.option("--budget", default=100)
@click.option("--seed", default=0)
def cpu(count, unseen, searched, budget, seed):
    """Tunes on this machine's device."""
    rng, device = np.random.default_rng(seed), open_device()
    tuned, others = random_shapes(count, rng), random_shapes(unseen, rng)
    with tempfile.TemporaryDirectory() as folder:
        run = search(tunewright.profile, f"{folder}/campaign", budget, {}, shapes=tuned)
        (entry,) = ProfileSet.load(run.folder / "profiles.json").entries
        forest = run.selector_reports()[0]["forest"]
        print(f"{len(run.trials)} evaluations, {len(entry.profiles)} profiles; left out: {forest}")

        def chosen(shape):
            return entry.profiles[entry.rank(shape)[0]]

        stored = [speed_ratios(device, shape, chosen(shape), entry.profiles)[0] for shape in others]
        print(
            f"{unseen} unseen shapes, against the best stored profile: {summary(stored)}; target 0.96",
            flush=True,
        )
        for name, shapes, target in (("tuned", tuned, 0.97), ("unseen", others, 0.90)):
            ratios, evaluations = [], []
            for at, shape in enumerate(shapes[-searched:]):
                alone = search(tunewright.search, f"{folder}/{name}{at}", budget, shape)
                evaluations.append(len(alone.trials))
                ratios += speed_ratios(device, shape, chosen(shape), [alone.best.params])
            share = len(run.trials) / (count * statistics.mean(evaluations))
            print(
                f"{len(ratios)} {name} shapes, against a separate search: {summary(ratios)}; target {target}"
            )
            if name == "tuned":
                print(
                    f"The campaign took {share:.2f} of the evaluations of {count} searches; target 0.33",
                    flush=True,
                )


@main.command()
def recorded():
    """Leaves out each shape of the recorded tables in turn. Rows of another stage or type never compete."""
    for path in sorted(RECORDED.glob("*.csv.gz")):
        table, reached, single, fallbacks = read_table(path), [], [], 0
        for kind in sorted(set(zip(*map(table.column, MOE_KINDS), strict=True))):
            where = dict(zip(MOE_KINDS, map(str, kind), strict=True))
            try:
                timings = read_timings(path, MOE_SIZES, ["block_m", "kernel"], "value", where)
            except tunewright.InputError:
                continue  # nothing of this kind worked
            if result := Selector({"kind": "recorded"}, "moe", "float32", timings).own.cross_validate():
                reached += [value for value in result.fractions if not np.isnan(value)]
                single += [value for value in result.best_single.fractions if not np.isnan(value)]
                fallbacks += result.fallbacks
        print(
            f"{path.name}, {len(reached)} cases: {summary(reached)}, target 0.96; {fallbacks} picks had no "
            f"time; best single profile {summary(single)}"
        )


if __name__ == "__main__":
    main()
