"""Campaigns that go on to sampled shapes, on a simulated device where padding a tile wastes time."""

import itertools
import math

import numpy as np
import pytest

from tunewright.core.objective import Objective
from tunewright.core.quick_timing import QuickTiming
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Problem, Status
from tunewright.core.workers import Observer
from tunewright.ledger import Ledger
from tunewright.profiles import campaign, sampling
from tunewright.profiles.entries import selectors_of
from tunewright.profiles.evaluation import report
from tunewright.profiles.nearby_shapes import nearby_shapes
from tunewright.profiles.samples import SampleRecord
from tunewright.strategies.options import SearchOptions
from tunewright.study.session import Session
from tunewright_kernels.expressions import satisfies

pytestmark = pytest.mark.slow
TILES = [1, 4, 16, 64]
TUNED = [{"m": 256, "n": 256}, {"m": 1024, "n": 16}, {"m": 32, "n": 512}]
KERNEL = {"source": "", "backend": "opencl", "entry": "k", "arguments": [], "local_size": ["1", "1"]}
KERNEL["global_size"] = ["ceil_div(m, ROWS)", "ceil_div(n, COLS)"]


def time_ms(params, sizes):
    rows, cols = params["ROWS"], params["COLS"]
    return math.ceil(sizes["m"] / rows) * math.ceil(sizes["n"] / cols) * (rows * cols + 4 * (rows + cols))


class Device(Observer):
    """The workers, the search file, the terminal and the clock. A trial takes 10 s, and a sample 1 s."""

    def __init__(self, monkeypatch, right_where="true", status=Status.WRONG_RESULT, constraints=()):
        self.right_where, self.status, self.constraints = right_where, status, list(constraints)
        self.now, self.sampled, self.notices, self.dies_after = 0.0, [], [], math.inf
        for module in (campaign, sampling):
            monkeypatch.setattr(module, "time", self)

    def monotonic(self):
        return self.now

    def run(self, next_task, device_kind=None):
        while task := next_task():
            if isinstance(task.jobs[0], QuickTiming):
                if len(self.sampled) >= self.dies_after:
                    raise KeyboardInterrupt
                self.sampled.append(task.jobs)
            self.now += 1 if task.jobs[0].number is None else 10
            outcomes = [
                Outcome(Status.OK, {"time_ms": time_ms(job.params, job.problem.sizes)})
                if satisfies([self.right_where], job.params | job.problem.sizes)
                else Outcome(self.status, error="y[0] is off")
                for job in task.jobs
            ]
            crashed = [each for each in outcomes if each.status in (Status.CRASHED, Status.FAILED)]
            task.on_done(crashed[:1] * len(outcomes) or outcomes, "")

    def space(self, problem):
        return Space({"ROWS": TILES, "COLS": TILES}, self.constraints, problem.sizes), []

    def allows(self, problem, params):
        return satisfies(self.constraints, problem.sizes | params)

    def vendors(self, problem):
        return []

    def notice(self, text):
        self.notices.append(text)

    def profile(self, ledger, shapes=60, **options):
        session = Session(ledger, self, Objective("time_ms"), 0, self)
        options = SearchOptions(**{"strategy": "random", "budget": 16} | options)
        problems = [Problem("k", "float32", sizes) for sizes in TUNED]
        campaign.Campaign(session, "a", problems, self, options, sampled_shapes=shapes).run()
        (selector,) = selectors_of([(ledger.facts(), ledger.trials())])
        return selector


@pytest.fixture
def ledger(tmp_path):
    facts = {"devices": [{"kind": "a"}], "entries": {"k float32": {"kernel": KERNEL}}}
    with Ledger.create(tmp_path, facts) as ledger:
        yield ledger


def test_unseen_shapes_get_nearly_the_best_of_the_whole_space(ledger, monkeypatch):
    selector = Device(monkeypatch).profile(ledger, 45)
    everyone = [{"ROWS": rows, "COLS": cols} for rows, cols in itertools.product(TILES, TILES)]
    shapes = [{"m": m, "n": n} for m in (3, 20, 70, 130, 900) for n in (2, 17, 40, 65, 300) if m * n > 2000]

    def shares(entry, shapes):
        picks = [time_ms(entry.profiles[entry.rank(sizes)[0]], sizes) for sizes in shapes]
        return np.array([min(time_ms(each, sizes) for each in everyone) for sizes in shapes]) / picks

    entry, summary = selector.entry(), report(selector)
    assert shares(entry, shapes).mean() > 0.96 > 0.92 > shares(selector.with_samples().entry(), shapes).mean()
    assert shares(entry, TUNED).tolist() == [1, 1, 1]
    assert {str(trial.problem.sizes) for trial in ledger.trials()} == set(map(str, TUNED))
    purposes = [sample.purpose for sample in selector.samples[0].samples]
    assert purposes.count("disputed") == 20
    assert purposes.count("random") == summary["forest"]["judged"]
    assert summary["judged_on"] == "sampled"
    assert summary["forest"]["mean"] > summary["best_single"]["mean"]


def test_an_interrupted_sampling_goes_on_and_repeats_nothing(ledger, monkeypatch):
    device = Device(monkeypatch)
    device.dies_after = 7
    with pytest.raises(KeyboardInterrupt):
        device.profile(ledger, 12)
    device.dies_after = 12
    for _ in range(2):
        (record,) = device.profile(ledger, 12).samples
    assert [sample.sizes for sample in record.samples] == [jobs[0].problem.sizes for jobs in device.sampled]
    assert len({str(sample.sizes) for sample in record.samples}) == 12


def test_it_takes_less_time_than_the_searches_did(ledger, monkeypatch):
    (record,) = Device(monkeypatch).profile(ledger, 400, budget=1).samples
    assert 0.6 * record.tuning_seconds < sum(each.seconds for each in record.samples) < record.tuning_seconds


def test_the_time_limit_of_a_shape_holds_for_all_samples_together(ledger, monkeypatch):
    (record,) = Device(monkeypatch).profile(ledger, 400, time=9).samples
    assert 5 < sum(each.seconds for each in record.samples) <= 9


def test_a_finished_campaign_of_an_earlier_release_is_not_sampled(ledger, monkeypatch):
    device = Device(monkeypatch)
    before = device.profile(ledger, 0).entry()
    SampleRecord().save(ledger, "a", Problem("k", "float32", TUNED[0]))
    assert (device.profile(ledger).entry(), device.sampled) == (before, [])


@pytest.mark.parametrize("status", [Status.WRONG_RESULT, Status.CRASHED])
def test_a_profile_is_kept_off_the_kind_of_shape_that_it_got_wrong(ledger, monkeypatch, status):
    truth = "COLS < 16 or n % 4 == 0"
    device = Device(monkeypatch, truth, status)
    entry = device.profile(ledger, 11).entry()
    for n in range(1, 70):
        chosen = [entry.profiles[at] for at in entry.rank({"m": 100, "n": n})]
        assert chosen
        assert all(satisfies([truth], params | {"n": n}) for params in chosen)
    assert any("y[0] is off" in text for text in device.notices)


def test_only_what_the_constraints_allow_is_timed(ledger, monkeypatch):
    device = Device(monkeypatch, constraints=["n % COLS == 0", "m % 32 == 0"])
    device.profile(ledger, 11)
    assert len(device.sampled) == 11
    assert all(device.allows(job.problem, job.params) for jobs in device.sampled for job in jobs)


def test_a_reference_that_fits_only_the_tuned_shapes_costs_little_and_bans_nothing(ledger, monkeypatch):
    tuned = " or ".join(f"m == {sizes['m']} and n == {sizes['n']}" for sizes in TUNED)
    selector = Device(monkeypatch, tuned, Status.FAILED).profile(ledger)
    assert len(selector.samples[0].samples) <= 12
    assert (selector.entry().constraints, report(selector)["judged_on"]) == ((), "tuned")


def test_shapes_are_drawn_between_and_beyond_the_tuned_ones():
    tuned = np.array([[64, 3, 64], [512, 3, 512], [2048, 3, 2048]])
    m, channels, n = nearby_shapes(tuned, 500, np.random.default_rng(0)).T
    assert set(channels) == {3}
    assert m.min() < 32 < 2048 < m.max()
    assert (m * n).max() <= 2 * 2048**2
    assert min((m % 2).mean(), (m % 64 == 0).mean(), (m == n).mean()) > 0.1
