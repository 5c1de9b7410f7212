"""Other tuners' files mean what they mean to their owners."""

import json

import pytest

from tunewright.config.search import Search
from tunewright.config.t1 import import_t1
from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.driver.warm_start import Priors, priors_of
from tunewright.formats.recorded import read_recorded

OPTUNA = """,number,value,datetime_start,duration,params_depth,params_kind,user_attrs_size,state
0,0,0.5,2025-03-01 08:00:00,0 days 00:00:02,2.0,a,7,COMPLETE
1,1,0.25,2025-03-01 08:00:02,0 days 00:00:02,,b,8,COMPLETE
2,2,0.125,2025-03-01 08:00:04,0 days 00:00:01,4.0,a,9,PRUNED
3,3,,2025-03-01 08:00:05,,8.0,a,,RUNNING
"""
TUNE = """,loss,timestamp,done,training_iteration,trial_id,time_total_s,pid,config/depth,config/kind,logdir
0,0.5,17,False,1,ab_0,0.1,11,2,a,ab_0
1,0.25,18,False,1,ab_1,0.1,12,,b,ab_1
2,,19,False,1,ab_2,0.1,13,4,a,ab_2
"""
WANDB = """"Name","State","Notes","Created","Runtime","Sweep","depth","kind","loss"
"red-1","finished","-","2025-03-01","4","s","2","a","0.5"
"tan-2","finished","-","2025-03-01","5","s","-","b","0.25"
"sky-3","crashed","-","2025-03-01","1","s","4","a","0.125"
"""
MLFLOW = """run_id,status,start_time,metrics.loss,params.depth,params.kind,tags.user
f1,FINISHED,2025-03-01,0.5,2,a,u
f2,FINISHED,2025-03-01,0.25,,b,u
f3,FAILED,2025-03-01,0.125,4,a,u
"""
NUMBERED = "Trial,depth,kind,loss\n1,2,a,0.25\n2,,b,0.25\n3,4,a,\n4,2,a,0.75\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="peer"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


def results(recorded):
    return {json.dumps(params): value for params, value in zip(recorded.params, recorded.values, strict=True)}


def cache(objective):
    name = objective[0] if isinstance(objective, list) else objective
    entries = {str(x): {"x": x, "time": 1 / x, name: x} for x in (1, 2)}
    return {"tune_params_keys": ["x"], "objective": objective, "cache": entries}


@pytest.mark.parametrize("text", [OPTUNA, TUNE, WANDB, MLFLOW, NUMBERED])
def test_a_table_of_trials_gives_its_parameters_and_finished_results(write, text):
    assert results(read_recorded(write(text), ["loss"])) == {
        '{"depth": 2, "kind": "a"}': 0.5,
        '{"kind": "b"}': 0.25,
        '{"depth": 4, "kind": "a"}': None,
    }


def test_of_several_results_one_must_be_named(write):
    path = write("number,values_0,values_1,params_x,state\n0,1,2,3,COMPLETE\n")
    with pytest.raises(InputError, match=r"Optuna.*which result.*values_0, values_1"):
        read_recorded(path)
    assert read_recorded(path, ["values_1"]).values == [2]


@pytest.mark.parametrize(
    ("objective", "direction"),
    [("GFLOP/s", "maximize"), (["GFLOPS/W"], "maximize"), ("fitness", "maximize"), ("energy", "minimize")],
)
def test_a_cache_points_the_way_that_kernel_tuner_does(write, objective, direction):
    assert read_recorded(write(cache(objective))).direction == direction


def test_an_unknown_direction_is_asked_for(write):
    search = {"trainable": "replay", "settings": {"file": str(write(cache("occupancy")))}}
    with pytest.raises(InputError, match="whether a higher `occupancy` is better"):
        Search.load(search)
    assert Search.load(search | {"objective": {"maximize": "occupancy"}}).plan(None, None).size == 2


def test_the_shared_scores_are_maximised(shared):
    assert read_recorded(shared("data/formats/t4_results_simulated_annealing.json")).direction == "maximize"


def test_a_prior_of_times_is_not_turned_round_by_a_search_that_maximises(write):
    (prior,) = Priors([write(cache("time"))], Objective("value", "maximize")).about()
    assert prior.costs == [1, 2]


def test_a_prior_that_shares_no_parameter_is_named(write, caplog):
    def warnings(name):
        caplog.clear()
        prior = str(write("tile,value\n1,2\n", f"{name}.csv"))
        priors_of(Search.load({"trainable": len, "space": {name: [1, 2]}, "search": {"prior": prior}}))
        return caplog.text

    assert "shares no parameter with the search: it has tile, and the search has block" in warnings("block")
    assert not warnings("tile")


def test_numbers_written_as_text_are_numbers(write):
    rows = [("128", "3.1", "2.5"), ("32", "3.10", "4")]
    t4 = [
        {"configuration": {"x": x, "v": v, "on": "true"}, "measurements": [{"name": "time", "value": time}]}
        for x, v, time in rows
    ]
    assert results(read_recorded(write({"results": t4}))) == {
        '{"x": 32, "v": "3.10", "on": true}': 4,
        '{"x": 128, "v": "3.1", "on": true}': 2.5,
    }


def t1(**kernel):
    buffer = {"Name": "x", "Type": "float", "MemoryType": "Vector", "Size": 64, "FillType": "Random"}
    return {
        "ConfigurationSpace": {"TuningParameters": [{"Name": "block", "Values": "[8, 16]"}]},
        "KernelSpecification": {
            **{"Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu"},
            **{"GlobalSize": {"X": "4"}, "LocalSize": {"X": "block"}},
            "Arguments": [buffer | {"FillValue": 5.0}],
            **kernel,
        },
    }


@pytest.mark.parametrize(
    ("kernel", "threads"),
    [({}, "4 * block"), ({"Language": "OpenCL"}, "4"), ({"GlobalSizeType": "OpenCL"}, "4")],
)
def test_a_t1_problem_has_ktts_defaults(write, tmp_path, kernel, threads):
    settings = import_t1(write(t1(**kernel)), tmp_path).document["settings"]
    assert settings["global_size"] == [threads]
    assert settings["arguments"]["x"].items() >= {"range": [0, 5], "output": True}.items()


def test_ktts_own_output_is_found_without_its_suffix_and_replayed(write, tmp_path):
    output = [
        {"Configuration": [{"Name": "block", "Value": block}], "Status": status, "TotalDuration": time}
        for block, status, time in [(8, "Ok", 3.5), (16, "ValidationFailed", 0.5)]
    ]
    path = write({"Metadata": {}, "Results": output}, "full.ktt.json")
    document = import_t1(write(t1(SimulationInput="full.ktt")), tmp_path).document
    assert document["settings"] == {"file": path.name}
    assert read_recorded(path).values == [3.5, None]
