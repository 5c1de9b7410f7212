import itertools
import json
from random import Random

import pytest
from matplotlib.image import imread

import tunewright
from tunewright.api.comparison import simulate
from tunewright.core.options import STRATEGY_NAMES, SearchOptions
from tunewright.core.space import Space
from tunewright.strategies import STRATEGIES


@pytest.fixture
def table(project):
    rng = Random(0)
    rows = [
        f"{x},{y},{'' if x == y else 1 + abs(x - 7) + abs(y - 3) + rng.random():.6}"
        for x, y in itertools.product(range(12), repeat=2)
        if (x + y) % 5
    ]
    return project.write("bowl.csv", "\n".join(["x,y,value", *rows]))


@pytest.mark.parametrize("strategy", STRATEGY_NAMES)
def test_a_curve_is_that_of_a_replay_with_the_same_seed(project, table, strategy):
    search = {"strategy": strategy, "budget": 24, "seed": 1}
    file = {"trainable": "replay", "settings": {"file": table.name}, "search": search}
    project.write("replay.yaml", json.dumps(file | {"resources": {"workers": 1}}))
    trials = sorted(project.run("replay.yaml"), key=lambda trial: trial["number"])
    values = [trial["metrics"].get("value", float("inf")) for trial in trials]
    optimum = min(float(line.split(",")[2] or "inf") for line in table.read_text().splitlines()[1:])
    (result,) = tunewright.compare(table, strategy, seeds=2, budget=24)
    assert result.curves[1] == [optimum / best for best in itertools.accumulate(values, min)]


def test_a_failure_costs_a_trial_and_a_used_up_table_keeps_its_best(project):
    project.write("t.csv", "x,value\n1,\n2,8\n3,2\n4,4\n")
    (result,) = project.json("compare", "t.csv", "--strategies", "grid", "--seeds", 1, "--budget", 6)
    assert result["curves"] == [[0, 0.25, 1, 1, 1, 1]]
    assert result["mean"] == {"1": 0, "3": 1, "6": 1}


def test_trials_in_flight_are_proposed_before_their_results(monkeypatch):
    unknown = []

    class Watched(STRATEGIES["random"]):
        told = 0

        def ask(self, rng):
            unknown.append(len(self.seen) - self.told)
            return super().ask(rng)

        def tell(self, point, cost):
            self.told += 1

    monkeypatch.setitem(STRATEGIES, "random", Watched)
    options = SearchOptions(strategy="random", budget=6)
    assert len(set(simulate(Space({"x": {"int": [0, 9]}}), sum, options, in_flight=3))) == 6
    assert unknown == [0, 1, 2, 2, 2, 2]


def test_several_tables_get_a_mean_and_a_plot(project, table):
    project.write("$a_$.csv", "x,value\n1,4\n2,1\n")
    project.write("b.csv", "x,value\n1,4\n2,3\n")
    options = ["--strategies", "Grid,grid", "--seeds", 2, "--budget", 2, "--plot", "plot.png"]
    lines = project.cli("compare", "$a_$.csv", "b.csv", *options).stdout.splitlines()
    assert len(lines) == 5
    assert " ".join(lines[-1].split()) == "mean of 2 tables grid 0.500 ± 0.000 1.000 ± 0.000"
    assert imread("plot.png").std() > 0


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,value\n1,2\n", ["--strategies", "genetik"], "did you mean `genetic`"),
        ("x,value\n1,2\n", ["--plot", "plot.txt"], "end it in .png"),
        ("x,value\n1,2\n", ["--plot", "absent/plot.png"], "a folder that exists"),
        ("x,value\n1,2\n", ["--prior", "absent.csv"], "absent.csv"),
        ("x,value\n1,-2\n2,1\n", [], "values from 0 up"),
    ],
)
def test_bad_input_is_named_before_any_search(project, text, options, message):
    project.write("t.csv", text)
    (line,) = project.cli("compare", "t.csv", *options, status=2).output.splitlines()
    assert message in line
