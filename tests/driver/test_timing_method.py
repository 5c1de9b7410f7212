"""How a run's kernels are timed, and the metrics that only some devices give."""

import pickle
from dataclasses import asdict
from pathlib import Path

import pytest

import tunewright
from tunewright import InputError, Run
from tunewright.config.search import Search
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job, Problem, Status, Trial
from tunewright.driver import launch
from tunewright.ledger import Ledger
from tunewright.profiles.entries import selectors_of
from tunewright_kernels.measurement.timing import UNRECORDED_METHOD, Method
from tunewright_trainables.kernels import evaluator

SEARCHES = {
    "built-in": "trainable: gemm\nsettings: {m: 8, n: 8, k: 8}",
    "several": "trainable: gemm\nsettings: {layout: [nn, nt]}\nshapes: [{m: 8, n: 8, k: 8}]",
    "own": """
        trainable: kernel
        settings:
          source: ones.cl
          entry: ones
          global_size: [8]
          local_size: [GROUP]
          arguments: {x: {dtype: float32, shape: [8], output: true}}
          reference: none
        space: {GROUP: [1]}
        """,
}


@pytest.fixture
def write(project):
    project.write("ones.cl", "__kernel void ones(__global float* x) { x[get_global_id(0)] = 1; }")
    return lambda name: project.write("s.yaml", SEARCHES[name])


@pytest.fixture
def measured_with(monkeypatch):
    """The options with which a worker's process would set a trainable's problem up."""

    def options(trainable):
        seen = {}
        monkeypatch.setattr(evaluator, "Testbed", lambda *_, **given: seen.update(given))
        problem = trainable.variants()[0].problem({"m": 8, "n": 8, "k": 8} if not trainable.source else None)
        trainable.open(Placement(1)).set_up(Job({}, problem=problem))
        return seen

    return options


@pytest.mark.parametrize("name", SEARCHES)
def test_a_run_keeps_the_method_that_it_began_with(project, write, measured_with, monkeypatch, name):
    methods = []

    def run(self, ledger):
        methods.append(measured_with(pickle.loads(self._package.trainable))["method"])

    monkeypatch.setattr(launch.Launch, "_run", run)
    start = tunewright.profile if name == "several" else tunewright.search
    facts = start(write(name), "out", overrides={"settings.cache": "Cold"}, executor="local").facts
    assert facts["timing_method"] == asdict(Method("cold"))
    with Ledger.open(Path("out"), write=True) as ledger:
        ledger.set_facts(timing_method=asdict(Method("cold", warm_up_ms=7)))
    tunewright.resume("out")
    del facts["timing_method"]
    with Ledger.create(Path("old"), facts):
        pass
    tunewright.resume("old")
    assert methods == [Method("cold"), Method("cold", warm_up_ms=7), UNRECORDED_METHOD]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, False),
        ({"require": "registers < 64"}, False),
        ({"require": "power_w < 200"}, True),
        ({"objective": {"minimize": "energy_j"}}, True),
    ],
)
@pytest.mark.parametrize("name", ["built-in", "own"])
def test_power_is_measured_only_where_it_is_named(write, measured_with, name, overrides, expected):
    assert measured_with(Search.load(write(name), overrides).trainable)["measure_power"] is expected


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("objective={minimize: energy_j}", "does not report its power"),
        ("require=spill_bytes == 0", "only CUDA does"),
    ],
)
def test_a_metric_that_the_device_lacks_stops_the_search_before_any_trial(project, write, override, expected):
    arguments = ("--out", "out", "--executor", "local", "--set", override, "--set", "resources.gpus=0")
    assert expected in project.cli("run", write("own"), *arguments, status=2).stderr
    assert Run("out").trials == []


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("objective={minimize: energy_j}", "cannot minimize `energy_j`"),
        ("objective={maximize: time_ms}", "cannot maximize `time_ms`"),
        ("settings.cache=hot", "settings.cache"),
    ],
)
def test_profile_refuses_what_it_would_not_honour(project, write, override, expected):
    assert expected in project.cli("profile", write("several"), "--set", override, status=2).stderr


@pytest.mark.parametrize(
    ("kind", "methods", "difference"),
    [
        ("gpu", [Method(), Method("cold")], None),
        ("gpu", [Method(), Method("warm")], "cache: cold and warm"),
        ("gpu", [Method("warm"), None], "gated: True and False"),
        ("cpu", [Method(), None], None),
        ("cpu", [Method("cold"), None], "cache: cold and warm"),
    ],
)
def test_times_taken_by_different_methods_are_not_trained_together(kind, methods, difference):
    facts = {"entries": {"sum float32": {}}, "devices": [{"kind": "a", "type": kind}], "seed": 0}
    problem = Problem("sum", "float32", {"n": 1})
    trials = [Trial(0, {"x": 1}, Status.OK, {"time_ms": 1}, problem=problem, device_kind="a")]
    runs = [(facts | ({"timing_method": asdict(method)} if method else {}), trials) for method in methods]
    if difference:
        with pytest.raises(InputError, match=f"different methods.*{difference}"):
            selectors_of(runs)
    else:
        assert len(selectors_of(runs)) == 1
