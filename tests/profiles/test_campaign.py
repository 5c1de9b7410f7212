"""Campaigns on a simulated device, whose best tile grows with the problem."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tunewright.core.objective import Objective
from tunewright.core.options import SearchOptions
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Problem, Status, Trial
from tunewright.ledger import Ledger
from tunewright.profiles.campaign import Campaign
from tunewright.profiles.entries import Selector, choose_subset, selectors_of
from tunewright.profiles.evaluation import report
from tunewright.profiles.timings import TimingTable
from tunewright.study.session import Session

SIZES = [2**power + extra for power in (6, 14, 10, 18) for extra in (0, 1, 2)]
PROBLEMS = [Problem("op", "float32", {"n": n}) for n in SIZES]
FACTS = {"seed": 0, "devices": [{"kind": "a"}, {"kind": "b"}], "entries": {"op float32": {"kernel": None}}}


def time_ms(params, n, kind="a"):
    if "vendor" in params:
        return 0.5 if n > 2**17 else 50
    best_tile = math.log2(n) / 2 if kind == "a" else 2
    return 1 + 0.1 * (math.log2(params["tile"]) - best_tile) ** 2 + 0.1 * abs(params["unroll"] - 3)


class Device:
    def __init__(self, dies_after=math.inf, scale=1.0):
        self.tasks, self.dies_after, self.scale = 0, dies_after, scale

    def run(self, next_task, device_kind=None):
        while task := next_task():
            if self.tasks == self.dies_after:
                raise KeyboardInterrupt
            self.tasks += 1
            times = [
                self.scale * time_ms(job.params, job.problem.sizes["n"], device_kind) for job in task.jobs
            ]
            task.on_done([Outcome(Status.OK, {"time_ms": time}) for time in times], "worker")


class Spaces:
    def space(self, problem):
        parameters = {"tile": {"pow2": [1, 1024]}, "unroll": {"int": [1, 8]}}
        return Space(parameters, ["tile <= n"], problem.sizes), []

    def allows(self, problem, params):
        return params["tile"] <= problem.sizes["n"]

    def vendors(self, problem):
        return [{"vendor": "openblas"}]


def campaign(ledger, device, kind="a"):
    session = Session(ledger, device, Objective("time_ms"), seed=0)
    Campaign(session, kind, PROBLEMS, Spaces(), SearchOptions(budget=60)).run()
    return ledger.trials()


@pytest.fixture
def ledger(tmp_path):
    with Ledger.create(tmp_path, FACTS) as ledger:
        yield ledger


@pytest.mark.slow
def test_it_finds_each_shapes_best_with_a_fraction_of_the_trials(ledger):
    trials = campaign(ledger, Device())
    assert len(trials) < 60 * len(SIZES) / 3
    assert all(trial.params.get("tile", 0) <= trial.problem.sizes["n"] for trial in trials)
    (selector,) = selectors_of([(FACTS, trials)])
    summary, entry = report(selector), selector.entry()
    assert [shape["time"] for shape in summary["shapes"]] == pytest.approx([1] * len(SIZES), abs=0.01)
    assert summary["forest"]["mean"] > 0.99 > summary["best_single"]["mean"]
    assert entry.profiles[entry.rank({"n": 1100})[0]] == {"tile": 32, "unroll": 3}
    assert entry.profiles[entry.rank({"n": 2**18})[0]] == {"vendor": "openblas"}


@pytest.mark.parametrize("dies_after", [1, 30, 63, 70, 100, 150])
@pytest.mark.slow
def test_a_killed_campaign_repeats_nothing(ledger, dies_after):
    with pytest.raises(KeyboardInterrupt):
        campaign(ledger, Device(dies_after))
    before = {trial.number: trial.params for trial in ledger.trials()}
    trials = campaign(ledger, Device())
    assert before.items() <= {trial.number: trial.params for trial in trials}.items()
    assert len({(str(trial.problem), str(trial.params)) for trial in trials}) == len(trials)
    assert campaign(ledger, Device(dies_after=0)) == trials


def test_very_short_kernels_are_searched_only_once(ledger):
    trials = campaign(ledger, Device(scale=1e-4))
    later = [trial for trial in trials if "tile" in trial.params and trial.problem != PROBLEMS[0]]
    assert len(later) == len(SIZES) - 1


@pytest.mark.slow
def test_each_kind_of_device_gets_its_own_entry(ledger):
    campaign(ledger, Device())
    entries = [selector.entry() for selector in selectors_of([(FACTS, campaign(ledger, Device(), "b"))])]
    chosen = {entry.device_kind: entry.profiles[entry.rank({"n": 1024})[0]]["tile"] for entry in entries}
    assert chosen == {"a": 32, "b": 4}


def table_of(times):
    times = np.array(times, float)
    shapes, profiles = [(row + 1,) for row in range(len(times))], [{"p": at} for at in range(times.shape[1])]
    return TimingTable(("n",), shapes, profiles, times, np.ones(len(times)))


def test_a_profile_that_is_second_everywhere_is_kept():
    table = table_of([[1, 3, 1.03, 9], [3, 1, 1.03, 9]])
    assert choose_subset(table)[0] == [2, 0, 1]
    assert choose_subset(table, max_profiles=1) == ([2], pytest.approx(1 - 1 / 1.03))


@given(arrays(float, (6, 5), elements=st.floats(1, 2) | st.sampled_from([np.nan, np.inf])), st.integers(1, 5))
def test_pruning_loses_under_one_percent_or_stops_at_the_limit(times, limit):
    times[0, 0] = 1
    kept, loss = choose_subset(table_of(times), limit)
    assert len(set(kept)) == len(kept) <= limit
    assert loss < 0.01 or len(kept) == limit


def test_a_profile_is_never_picked_for_a_shape_on_which_it_was_wrong():
    trials = [
        Trial(0, {"tile": 8}, Status.OK, {"time_ms": 1}, problem=PROBLEMS[0], device_kind="a"),
        Trial(1, {"tile": 8}, Status.WRONG_RESULT, {}, problem=PROBLEMS[1], device_kind="a"),
    ]
    (selector,) = selectors_of([(FACTS, trials)])
    assert [selector.entry().rank({"n": n}) for n in SIZES[:2]] == [[0], []]
    assert [fault["problem"] for fault in report(selector)["faults"]] == [str(PROBLEMS[1])]


def test_neither_pruning_nor_missing_timings_flatter_the_report():
    def summary(times, max_profiles):
        return report(Selector({"kind": "a"}, "op", "float32", table_of(times), max_profiles))["forest"]

    assert summary([[1, 4], [2, 1]], 1)["worst"] == 0.5
    assert summary([[1, np.nan], [np.nan, 1]], None) is None
