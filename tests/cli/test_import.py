import json

import pytest

from tunewright.config.t1.values import read_values
from tunewright.core.errors import InputError
from tunewright.core.space import Space
from tunewright.formats.recorded import read_recorded
from tunewright.formats.yaml import parse_document


def problem(**kernel):
    parameters = [
        {"Name": "GROUP", "Type": "int", "Values": "[2**i for i in range(3, 6)]", "Default": 16},
        {"Name": "PAD", "Type": "int", "Values": "[0, 2]", "Default": 0},
    ]
    conditions = ["GROUP + PAD < 34", "lambda p: p['PAD']\nname: other"]
    buffer = {"Type": "float", "MemoryType": "Vector", "Size": "ProblemSize[0] + max(PAD)"}
    return {
        "ConfigurationSpace": {
            "TuningParameters": parameters,
            "Conditions": [{"Expression": text, "Parameters": []} for text in conditions],
        },
        "KernelSpecification": {
            "Language": "OpenCL",
            "KernelName": "scale",
            "KernelFile": "scale.cl",
            "CompilerOptions": ["-cl-mad-enable"],
            "SharedMemory": 64,
            "ProblemSize": [1024],
            "GlobalSizeType": "CUDA",
            "GlobalSize": {"X": "1024 // GROUP"},
            "LocalSize": {"X": "GROUP"},
            "Arguments": [
                {"Name": "x", "FillType": "Random", "AccessType": "ReadWrite", **buffer},
                {"Type": "int32", "MemoryType": "Scalar", "FillValue": 3},
            ],
            **kernel,
        },
        "Search": {"Name": "random_sample", "Attributes": [{"Name": "fraction", "Value": 0.1}]},
        "Budget": [
            {"Type": "ConfigurationFraction", "BudgetValue": 0.6},
            {"Type": "TuningDuration", "BudgetValue": 90},
        ],
    }


def test_an_imported_problem_passes_check_and_names_what_it_left_out(project):
    project.write("t1/problem.json", json.dumps(problem()))
    project.write("t1/scale.cl", "kernel void scale(global float *x, int by) { x[get_global_id(0)] *= by; }")
    notes = project.cli("import", "t1/problem.json", "--to", "searches/scale.yaml").stderr
    text = (project.folder / "searches/scale.yaml").read_text()
    for name in ("-cl-mad-enable", "SharedMemory", "lambda", "fraction", "reference"):
        assert name in notes
        assert any(line.startswith("#") and name in line for line in text.splitlines())
    document = parse_document(text)
    start = {"GROUP": 16, "PAD": 0}
    assert document["search"] == {"strategy": "random", "budget": 3, "time": 90, "start": start}
    assert document["settings"]["global_size"] == ["(1024 // GROUP) * GROUP"]
    assert document["settings"]["arguments"] == {
        "x": {"dtype": "float32", "shape": ["problem_size_0 + 2"], "fill": "random", "output": True},
        "argument_1": {"dtype": "int32", "value": 3},
    }
    assert project.json("check", "searches/scale.yaml")["size"] == 5
    assert (
        "exists" in project.cli("import", "t1/problem.json", "--to", "searches/scale.yaml", status=2).stderr
    )


def test_a_simulation_input_is_replayed(project):
    project.write("problem.json", json.dumps(problem(SimulationInput="times.csv")))
    project.write("times.csv", "GROUP,PAD,value\n16,0,1\n32,2,2\n8,0,3\n")
    search = project.write("search.yaml", project.cli("import", "problem.json").stdout)
    summary = project.json("check", search)
    assert (summary["trainable"], summary["size"]) == ("replay", 2)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[1] + list(range(2, 7, 2))", [1, 2, 4, 6]),
        ("[32 * i for i in range(1, 5) if i != 2]", [32, 96, 128]),
        ("('a', -0.5, true, False)", ["a", -0.5, True, False]),
    ],
)
def test_values_are_worked_out(text, values):
    assert read_values(text, "key") == values


@pytest.mark.parametrize(
    "text", ["[open('made', 'w')]", "range(10**12)", "[9**9**9]", "[1] * 10**9", "[]", "["]
)
def test_values_run_no_code_and_are_bounded(project, text):
    with pytest.raises(InputError):
        read_values(text, "key")
    assert not list(project.folder.iterdir())


def test_the_shared_convolution_has_the_recorded_rows(project, shared):
    document = parse_document(project.cli("import", shared("data/formats/t1_input_convolution.json")).stdout)
    space = Space(document["space"], document["constraints"])
    recorded = read_recorded(shared("data/spaces/convolution_A100.csv.gz"))
    names = recorded.space().names
    assert [{name: space.decode(point)[name] for name in names} for point in space] == recorded.params


def test_the_shared_gemm_passes_check_once_its_source_is_there(project, shared):
    project.write("gemm.json", shared("data/formats/t1_input_gemm.json").read_text())
    assert "common.opencl cannot be read" in project.cli("import", "gemm.json", "--to", "gemm.yaml").stderr
    project.write("gemm_milo/common.opencl", "kernel void Xgemm() {}")
    assert project.json("check", "gemm.yaml")["size"] == 116_928
