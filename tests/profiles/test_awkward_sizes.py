"""A profile is trusted only as far as it was checked. The kernel here is right where an expression holds."""

import itertools

import pytest

from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Problem, Status
from tunewright.core.workers import Observer
from tunewright.export.c.header import write_c
from tunewright.export.isaac import write_isaac
from tunewright.export.results import merge_profiles
from tunewright.ledger import Ledger
from tunewright.profiles.campaign import Campaign
from tunewright.profiles.entries import selectors_of
from tunewright.profiles.evaluation import report
from tunewright.strategies.options import SearchOptions
from tunewright.study.session import Session
from tunewright_kernels.expressions import satisfies
from tunewright_kernels.profiles import Entry, Origin, ProfileSet

KERNEL = {"source": "", "backend": "opencl", "entry": "k", "global_size": ["1"], "local_size": ["1"]}


class Kernel(Observer):
    """The workers, the search file and the terminal of a campaign."""

    def __init__(self, right_where, constraints=(), status=Status.WRONG_RESULT):
        self.right_where, self.constraints, self.status = right_where, constraints, status
        self.seen, self.warnings = [], []

    def run(self, next_task, device_kind=None):
        while task := next_task():
            self.seen.append(sizes := task.jobs[0].problem.sizes)
            right, wrong = Outcome(Status.OK, {"time_ms": 1}), Outcome(self.status, error="y[0] is off")
            task.on_done([right if satisfies([self.right_where], sizes) else wrong] * len(task.jobs), "")

    def space(self, problem):
        return Space({"V": [4]}, [], problem.sizes), []

    def allows(self, problem, params):
        return satisfies(self.constraints, problem.sizes | params)

    def vendors(self, problem):
        return []

    def notice(self, text):
        self.warnings += [text] * text.startswith("Warning")

    def profile(self, folder, shapes=({"m": 64, "n": 64}, {"m": 256, "n": 256}), derived=None):
        record = {
            "constraints": self.constraints,
            "kernel": KERNEL | {"arguments": [], "derived_sizes": derived or {}},
        }
        facts = {"devices": [{"kind": "a"}], "entries": {"k float32": record}}
        problems = [Problem("k", "float32", sizes) for sizes in shapes]
        with Ledger.create(folder, facts) as ledger:
            for _ in range(2):  # the second time is a resume
                self.earlier = len(self.seen)
                session = Session(ledger, self, Objective("time_ms"), 0, self)
                Campaign(session, "a", problems, self, SearchOptions(budget=1)).run()
            (selector,) = selectors_of([(ledger.facts(), ledger.trials())])
        return selector


@pytest.mark.parametrize(
    "truth",
    ["n % 4 == 0", "m % 2 == 0 and n % 32 == 0", "n >= 4", "n & (n - 1) == 0", "m == n", "m * n % 8 == 0"],
)
def test_a_profile_is_not_chosen_for_the_kind_of_size_that_it_gets_wrong(tmp_path, truth):
    kernel = Kernel(truth)
    entry = kernel.profile(tmp_path).entry()
    shapes = [{"m": m, "n": n} for m, n in itertools.product([1, 2, 3, 6, 37, 48, 64, 100, 256], repeat=2)]
    chosen = [sizes for sizes in shapes if entry.rank(sizes)]
    assert all(satisfies([truth], sizes) for sizes in chosen)
    assert {"m": 64, "n": 64} in chosen
    assert {"m": 256, "n": 256} in chosen
    assert "is wrong for" in kernel.warnings[0]
    assert len(kernel.seen) == kernel.earlier


@pytest.mark.slow
def test_the_missing_constraint_is_named(tmp_path):
    kernel = Kernel("n % 4 == 0")
    selector = kernel.profile(tmp_path)
    assert "y[0] is off. The exports choose it only where `n % 4 == 0`" in kernel.warnings[0]
    assert report(selector)["size_checks"][0]["rules"] == ["n % 4 == 0"]
    assert selector.entry().rank({"m": 7, "n": 1000004}) == [0]


def test_only_sizes_that_the_search_allows_are_tried(tmp_path):
    kernel = Kernel("n % 4 == 0 and half == n / 2", ["n % V == 0"])
    entry = kernel.profile(tmp_path, [{"n": 64, "half": 32}], {"half": "n // 2"}).entry()
    assert {4, 60, 68} <= {sizes["n"] for sizes in kernel.seen}
    assert (kernel.warnings, entry.constraints) == ([], ("n % V == 0",))


def test_a_reference_that_fails_is_told_and_is_no_verdict(tmp_path):
    kernel = Kernel("n % 4 == 0", status=Status.FAILED)
    assert kernel.profile(tmp_path).entry().constraints == ()
    assert "could not be checked for" in kernel.warnings[0]


@pytest.mark.parametrize(
    ("write", "name"), [(merge_profiles, "p.json"), (write_c, "p.h"), (write_isaac, "i.json")]
)
def test_an_export_says_when_it_replaces_another_runs_entry(tmp_path, caplog, write, name):
    def export(search, limit):
        entry = Entry(
            device_kind="a",
            operation="k",
            dtype="float32",
            size_names=("n",),
            profiles=[{"LIMIT": limit}],
            kernel=KERNEL | {"arguments": []},
            origin=Origin(search=search, started_at=1),
        )
        write(ProfileSet([entry]), tmp_path / name)
        return caplog.text

    assert export("low", 1) == export("low", 1) == ""
    assert "this export replaced" in export("high", 2)
