import json

import jsonschema
import pytest

from tunewright.core.trial import Problem, Status, Trial
from tunewright.export import Results, export
from tunewright.formats.recorded import read_recorded
from tunewright.ledger import Ledger

TABLE = "x,y,value,energy\n4,1,0.5,9\n1,1,3,1\n1,2,CompilationFailedConfig,\n2,1,2,4\n2,2,,\n4,2,2.5,8\n"
GRID = "trainable: replay\nsettings: {file: table.csv}\nsearch: {strategy: grid}\n"
PARAMS = [{"kind": "=a", "size": [1, 2]}, {"kind": None, "rate": 1e-5}, {"kind": True, "rate": 0.5}]


@pytest.fixture
def table(project):
    project.write("table.csv", TABLE)
    return project.write("search.yaml", GRID)


def test_a_grid_replays_every_row_and_exports_its_front(project, table):
    trials = project.run(table, "--set", "objective={minimize: [value, energy]}")
    assert [trial["status"] for trial in trials] == ["ok", "build_failed", "ok", "failed", "ok", "ok"]
    assert trials[4]["metrics"] == {"value": 0.5, "energy": 9}
    project.cli("export", "out", "--format", "json", "--to", "best.json")
    best = json.loads((project.folder / "best.json").read_text())
    assert [each["params"]["x"] for each in best["front"]] == [4, 2, 1]
    assert best["params"] == best["front"][0]["params"]


@pytest.mark.parametrize(
    ("extra", "size"),
    [("", 6), ("space: {x: [1, 4, 8]}", 4), ("space: {x: {uniform: [1.5, 9]}}\nconstraints: [x * y < 8]", 3)],
)
def test_the_search_file_narrows_the_rows(project, table, extra, size):
    assert project.json("check", project.write("narrow.yaml", GRID + extra))["size"] == size


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("space.z=[1]", "not a recorded parameter"),
        ("space.x=[3]", "use some of: 1, 2, 4"),
        ("constraints=[x > 9]", "removes every recorded configuration"),
        ("constraints=[value < 1]", "unknown name `value`"),
        ("objective={minimize: enrgy}", "did you mean `energy`"),
        ("settings.file=other.csv", "`other.csv` is no file"),
        ("search.start={x: 3, y: 1}", "outside the space"),
    ],
)
def test_a_bad_replay_is_refused(project, table, override, cause):
    assert cause in project.cli("check", table, "--set", override, status=2).stderr


def exported(folder, format_name, trials, objective):
    facts = {"name": "example", "objective": objective}
    export(Results(folder, facts, trials, trials[:1]), format_name, folder / "exported")
    return folder / "exported"


def model_trials():
    return [
        Trial(number, PARAMS[number % 3] | {"n": number}, status, metrics, None if number == 0 else "why")
        for number, status in enumerate(Status)
        for metrics in [{"loss": 2.5, "score": 0.75, "fit": True, "gap": None} if number < 2 else {}]
    ]


def kernel_trials():
    return [
        Trial(n, {"tile": 4}, Status.OK, {"time_ms": n / 2}, problem=problem, device_kind="gpu")
        for n in (1, 2)
        for problem in [Problem("scale", "float32", {"n": n})]
    ]


@pytest.mark.parametrize("format_name", ["csv", "t4"])
def test_an_export_replays_as_it_ran(tmp_path, format_name):
    trials = model_trials()
    recorded = read_recorded(exported(tmp_path, format_name, trials, {"maximize": "score"}), ["score"])
    assert len(recorded) == len(trials)
    for trial in trials:
        point = recorded.space().encode(trial.params)
        outcome = recorded.outcome_at(point)
        assert recorded.space().decode(point) == trial.params
        assert (outcome.status, outcome.error) == (trial.status, trial.error)
        assert recorded.value_at(point) == (0.75 if trial.ok else None)
    assert recorded.direction == {"csv": "minimize", "t4": "maximize"}[format_name]


@pytest.mark.parametrize("format_name", ["csv", "t4"])
def test_the_shapes_of_a_campaign_stay_apart(tmp_path, format_name):
    recorded = read_recorded(exported(tmp_path, format_name, kernel_trials(), {"minimize": "time_ms"}))
    assert ([params["n"] for params in recorded.params], recorded.values) == ([1, 2], [0.5, 1])
    one_shape = exported(tmp_path, format_name, kernel_trials()[:1], {"minimize": "time_ms"})
    assert read_recorded(one_shape).params == [{"tile": 4}]


def test_a_csv_keeps_the_order_of_the_metrics_and_adds_its_notes_last(tmp_path):
    trials = [
        Trial(n, {"x": n}, Status.OK, {"size": 5 + n, "loss": n}, missed=missed)
        for n, missed in enumerate([(), ("size < 6", "loss < 1")])
    ]
    path = exported(tmp_path, "csv", trials, {"minimize": "loss"})
    assert path.read_text().splitlines() == [
        "number,status,x,size,loss,seconds,error,missed,first_metric",
        "0,ok,0,5,0,0.0,,,size",
        "1,ok,1,6,1,0.0,,size < 6; loss < 1,size",
    ]
    recorded = read_recorded(path, ["loss"])
    assert (recorded.params, recorded.values) == ([{"x": 0}, {"x": 1}], [0, 1])


def test_a_pruned_row_says_so_and_t4_is_written_without_a_winner(project, table):
    project.write("table.csv", "x,status,value\n1,pruned,2\n")
    project.cli("run", table, "--out", "out", "--executor", "local", status=1)
    project.cli("export", "out", "--format", "t4", "--to", "t4.json", status=1)
    (result,) = json.loads((project.folder / "t4.json").read_text())["results"]
    assert (result["status"], result["error"]) == ("failed", "recorded as pruned")


@pytest.mark.parametrize("trials", [model_trials(), kernel_trials()])
def test_t4_fits_its_schema(tmp_path, shared, trials):
    schema = json.loads(shared("data/formats/t4_results_schema.json").read_text())
    document = json.loads(exported(tmp_path, "t4", trials, {"minimize": "loss"}).read_text())
    assert list(jsonschema.Draft202012Validator(schema).iter_errors(document)) == []
    assert len(document["results"]) == len(trials)


@pytest.mark.slow
def test_a_resumed_replay_keeps_the_direction_that_it_began_with(project):
    project.write("t.csv", "x,value\n1,1\n2,2\n3,3\n")
    project.write(
        "s.yaml", "{trainable: replay, settings: {file: t.csv}, search: {strategy: grid, budget: 1}}"
    )
    project.run("s.yaml")
    with Ledger.open(project.folder / "out", write=True) as ledger:
        ledger.set_facts(objective={"maximize": "value"})
    assert "best value=3" in project.cli("resume", "out", "--set", "search.budget=3").stderr
