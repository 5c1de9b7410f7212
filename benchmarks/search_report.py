"""The tables that search_quality.py prints: what each searcher reached, and each target."""

import statistics

import click
from search_peers import KT_GENETIC, PEERS, TPE

from tunewright.api.comparison import standard_error
from tunewright.cli.common import print_table

MARKS = (50, 100, 200)
# Each of ours at a number of trials must reach the best of these rivals at theirs, plus a margin.
MEAN_TARGETS = (
    ("guided", 50, PEERS, 50, 0.02),
    ("guided", 100, PEERS, 100, 0.02),
    ("guided", 200, PEERS, 200, 0.01),
    ("guided_8_in_flight", 100, PEERS, 100, 0),
    ("guided_8_in_flight", 200, PEERS, 200, 0),
    ("guided_prior", 50, PEERS, 200, 0),
    ("genetic", 100, (KT_GENETIC,), 100, 0),
    ("genetic", 200, (KT_GENETIC,), 200, 0),
    *(("guided_unrelated_prior", mark, ("guided",), mark, -0.02) for mark in MARKS),
)
SINGLE_SPACE_MARGIN = -0.05


def verdict(met):
    return "met" if met else "MISSED"


class Report:
    def __init__(self, curves):
        """`curves` has, for each (space, searcher) that ran, one curve for each seed."""
        self._curves = curves
        self._searchers = list(dict.fromkeys(searcher for _, searcher in curves))

    def _ran(self, names, searcher):
        return [name for name in names if (name, searcher) in self._curves]

    def _by_seed(self, names, searcher, mark):
        """Each seed's mean over the spaces; empty unless the searcher ran that far on all of them."""
        spaces = [self._curves.get((name, searcher)) for name in names]
        if not all(curves and len(curves[0]) >= mark for curves in spaces):
            return []
        return [statistics.fmean(curve[mark - 1] for curve in seed) for seed in zip(*spaces, strict=True)]

    def _row(self, names, searcher, marks):
        return [searcher, *(_cell(self._by_seed(names, searcher, mark)) for mark in marks)]

    def tables(self, names, gpu_spaces):
        groups = [(name, [name]) for name in names]
        groups.append((f"mean of {len(gpu_spaces)} GPU spaces", gpu_spaces))
        if (related := self._ran(gpu_spaces, "guided_prior")) != gpu_spaces:
            groups.append((f"mean of the {len(related)} with priors", related))
        rows = [
            [title, *self._row(group, searcher, MARKS)]
            for title, group in groups
            for searcher in self._searchers
            if self._by_seed(group, searcher, MARKS[0])
        ]
        _print("The fraction of the optimum", ["space", "searcher", *(f"at {mark}" for mark in MARKS)], rows)

    def model(self, name, marks):
        rows = [self._row([name], each, marks) for each in self._searchers if self._ran([name], each)]
        _print(f"The lowest loss on {name}", ["searcher", *(f"at {mark}" for mark in marks)], rows)

    def targets(self, gpu_spaces, model_tables, model, model_marks):
        rows = []
        for ours, *target in MEAN_TARGETS:
            names = self._ran(gpu_spaces, ours)
            rows.append(self._target(f"mean of {len(names)}", names, ours, *target))
        for name in gpu_spaces:
            rows.append(self._target(name, [name], "guided", 200, PEERS, 200, SINGLE_SPACE_MARGIN))
        for name in model_tables:
            rows += [self._target(name, [name], "guided", mark, [TPE], mark) for mark in MARKS]
        rows += [self._target(model, [model], "guided", mark, [TPE], mark, sign=-1) for mark in model_marks]
        header = ["space", "searcher", "reached", "against", "needs", "target"]
        _print("Targets", header, list(filter(None, rows)))

    def _target(self, title, names, ours, mark, rivals, rivals_mark, margin=0, sign=1):
        """None unless every rival ran. `sign` is -1 where lower is better."""
        reached = self._by_seed(names, ours, mark)
        theirs = {rival: self._by_seed(names, rival, rivals_mark) for rival in rivals}
        if not reached or not all(theirs.values()):
            return None
        best = max(theirs, key=lambda rival: sign * statistics.fmean(theirs[rival]))
        needed = statistics.fmean(theirs[best]) + margin
        against = f"{best} at {rivals_mark}" + (f" {margin:+}" if margin else "")
        met = sign * statistics.fmean(reached) >= sign * needed
        return [title, f"{ours} at {mark}", _cell(reached), against, f"{needed:.4f}", verdict(met)]


def _cell(samples):
    if not samples:
        return ""
    error = standard_error(samples)
    return f"{statistics.fmean(samples):.4f}" + ("" if error is None else f" ± {error:.4f}")


def _print(title, header, rows):
    if rows:
        click.echo(f"\n{title}")
        print_table(header, rows)
