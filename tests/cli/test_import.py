import json

import numpy as np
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
    for name in ("lambda", "fraction", "reference"):
        assert name in notes
        assert any(line.startswith("#") and name in line for line in text.splitlines())
    document = parse_document(text)
    start = {"GROUP": 16, "PAD": 0}
    assert document["search"] == {"strategy": "random", "budget": 3, "time": 90, "start": start}
    assert document["settings"]["global_size"] == ["(1024 // GROUP) * GROUP"]
    assert document["settings"]["arguments"] == {
        "x": {"dtype": "float32", "shape": ["problem_size_0 + 2"], "fill": "random", "output": True},
        "argument_1": {"dtype": "int32", "value": 3},
        "shared_memory": {"dtype": "uint8", "shape": [64], "local": True},
    }
    assert document["settings"]["options"] == ["-cl-mad-enable"]
    assert project.json("check", "searches/scale.yaml")["size"] == 5
    assert (
        "exists" in project.cli("import", "t1/problem.json", "--to", "searches/scale.yaml", status=2).stderr
    )


def floats(name, **keys):
    return {"Name": name, "Type": "float", "MemoryType": "Vector", "Size": 32, **keys}


@pytest.mark.slow
def test_a_problems_data_and_reference_tell_a_wrong_variant(project):
    np.arange(32, dtype=np.float32).tofile(project.write("t1/raw.bin", ""))
    project.write(
        "t1/scale.opencl",
        """
        typedef struct { float a, b; } Pair;
        kernel void scale(global float* y, global float* x, global Pair* pairs, float2 by,
                          local float* tile) {
            const int i = get_global_id(0), own = get_local_id(0);
            tile[own] = x[i] + pairs[i].b;
            y[i] = (y[i] + tile[own]) * by.y + OFFSET + PAD;
        }
        """,
    )
    arguments = [
        floats("y", FillType="Generator", DataSource="i if i % 2 else 0"),
        floats("x", FillType="BinaryRaw", DataSource="raw.bin"),
        floats("pairs", Type="custom", TypeSize=8),
        {"Name": "by", "Type": "float2", "MemoryType": "Scalar", "FillValue": 3},
        floats("tile", MemoryType="Local", Size="GROUP"),
    ]
    expected = {"FillType": "Generator", "DataSource": "3 * i * (1 + i % 2) + 7.05"}
    given = problem(
        KernelFile="scale.opencl",
        CompilerOptions=["-DOFFSET=7"],
        SharedMemory=0,
        GlobalSize={"X": "32 // GROUP"},
        Arguments=arguments,
        ReferenceArguments=[{"TargetName": "y", "ValidationThreshold": 0.1, **expected}],
    )
    given["ConfigurationSpace"]["TuningParameters"][0]["Values"] = "[16]"
    project.write("t1/problem.json", json.dumps(given))
    assert "`--to`" in project.cli("import", "t1/problem.json").stderr
    project.cli("import", "t1/problem.json", "--to", "searches/scale.yaml")
    trials = project.run("searches/scale.yaml")
    assert {trial["params"]["PAD"]: trial["status"] for trial in trials} == {0: "ok", 2: "wrong_result"}


@pytest.mark.parametrize("formula", ["__import__('os').getpid()", "open('made', 'w')", "len('a')", "j"])
def test_only_arithmetic_reaches_the_data_file(project, formula):
    given = problem(Arguments=[floats("x", FillType="Generator", DataSource=formula)])
    project.write("problem.json", json.dumps(given))
    assert "random in place of Generator" in project.cli("import", "problem.json", "--to", "a.yaml").stderr
    assert not (project.folder / "a_data.py").exists()


def test_constant_memory_is_filled_as_each_tuner_fills_it(project):
    arguments = [floats("ktt", MemoryType="Symbol"), floats("both", MemType="Constant")]
    given = problem(Language="CUDA", KernelTypeNames=["float"], SharedMemory=0, Arguments=arguments)
    project.write("problem.json", json.dumps(given))
    settings = parse_document(project.cli("import", "problem.json").stdout)["settings"]
    assert settings["entry"] == "scale<float>"
    constant = {name: argument.get("constant", False) for name, argument in settings["arguments"].items()}
    assert constant == {"ktt": True, "both": True, "both_": False}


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
