"""An editor passes what Tunewright accepts, and marks the usual mistakes."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from tunewright.config.schema import schema_text
from tunewright.config.search import Search
from tunewright.formats.yaml import parse_document

CONFIGS = Path(__file__).parents[2] / "configs"
OWN = "trainable: f.py:f\n"
KERNEL = (
    "trainable: kernel\nsettings: {source: a.cl, entry: a, global_size: n, local_size: 64, "
    "arguments: {x: {%s}}, %s}"
)


@pytest.fixture(scope="module")
def schema():
    return json.loads(schema_text())


@pytest.fixture(scope="module")
def errors(schema):
    """By the rules of YAML 1.2 and of YAML 1.1, as editors differ."""
    validator = Draft7Validator(schema)
    return lambda text: [
        [error.message for error in validator.iter_errors(read(text))]
        for read in (parse_document, yaml.safe_load)
    ]


def test_it_is_a_valid_schema_with_meanings_and_defaults(schema):
    Draft7Validator.check_schema(schema)
    sections = [schema, *(schema["properties"][name] for name in ("search", "resources", "trial"))]
    sections += [case["then"]["properties"]["settings"] for case in schema["allOf"][:-1]]
    assert [
        key for part in sections for key, form in part["properties"].items() if "description" not in form
    ] == []
    assert schema["properties"]["search"]["properties"]["strategy"]["default"] == "guided"


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_examples_pass(errors, path):
    assert errors(path.read_text()) == [[], []]


def test_a_users_own_classes_pass(errors):
    assert errors("trainable: {class: mine.py:Mine}\nsearch: {strategy: mine.py:Nearby}") == [[], []]
    for wrong in ("{klass: mine.py:Mine}", "{class: Mine}", "{}", "f.py:f\nsearch: {strategy: nearby}"):
        assert all(errors(f"trainable: {wrong}")), wrong


def test_the_shared_cases_pass_but_for_those_with_a_wrong_form(errors, shared):
    paths = [path for path in shared("cases").glob("*.yaml") if path.stem != "duplicate-key"]
    assert {path.stem for path in paths if any(errors(path.read_text()))} == {"misspelt-key", "log-from-zero"}


@pytest.mark.parametrize(
    "text",
    [
        OWN + "space: {a: {log: [1e-5, 1E-1], points: 5}, b: {choices: [null, [1]], when: a > 0}}",
        OWN + "name: 2024\nsettings:\nspace:\nsearch:\nobjective:\nshapes:",
        OWN + "constraints: a < 2\nrequire: b < 2\nfiles: a.cl\nobjective: {maximize: a, minimize: [b, c]}",
        OWN + "search: {strategy: Grid, Budget: 3, time: 1h 30m, prior: runs/a, target: 1e-3}",
        OWN + "search: {time: 90, early_stopping: asha, budget: null}\nresources: {gpus: 0.5}",
        OWN + "search: {early_stopping: true}",
        OWN + "search: {early_stopping: {grace_epochs: 2}}",
        "trainable: GEMM\nsettings: {M: 8, N: 8, K: 8, layout: NT}",
        "trainable: gemm\nsettings: {dtype: [float32, float64], layout: [nn, tn]}\nshapes: simple",
        "trainable: [gemm, fill]\nsettings: {layout: nt}\nshapes: [full, a.csv, {n: 8, weight: 0.5}]",
        "trainable: timeit\nsettings: {function: f.py:f, mine: 1}",
        KERNEL % ("dtype: float, shape: n, fill: 2, output: true, tolerance: 0.1", "reference: none"),
        KERNEL % ("dtype: int8, shape: [n, 2], range: [0, 9]", "reference: none, tolerance: {rtol: 1e-5}"),
    ],
)
def test_what_is_accepted_passes(errors, project, text):
    project.write("f.py", "def f(config): ...")
    project.write("a.cl", "kernel void a() {}")
    assert Search.load(project.write("search.yaml", text)).name
    assert errors(text) == [[], []]


def test_a_model_takes_its_short_forms(errors):
    settings = (
        "{hidden_layers: 64, label: 3, ignore: id, learning_rate: 1e-3, precisions: float16, epochs: 2}"
    )
    assert errors(f"trainable: progressive\nsettings: {settings}") == [[], []]
    assert errors("trainable: joint\nspace: {tile_rows: [4], dropout: [0]}") == [[], []]


@pytest.mark.parametrize(
    "text",
    [
        "space: {x: [1]}",
        "trainable: clasifier",
        "trainable: f.py",
        "trainable: replay",
        OWN + "spaces: {x: [1]}",
        OWN + "space: {x: 3}",
        OWN + "space: {x: []}",
        OWN + "space: {x: {range: [1, 2]}}",
        OWN + "space: {x: {int: [1, 2, 3]}}",
        OWN + "space: {x: {int: [1, 2.5]}}",
        OWN + "space: {x: {uniform: [low, 2]}}",
        OWN + "space: {x: {log: [1, 2], step: 1}}",
        OWN + "space: {x: {uniform: [1, 2], step: 1, points: 2}}",
        OWN + "objective: loss",
        OWN + "objective: {minimise: loss}",
        OWN + "search: {strategy: bayes}",
        OWN + "search: {budget: 0}",
        OWN + "search: {time: soon}",
        OWN + "search: {early_stopping: {grace: 2}}",
        OWN + "resources: {gpu: 1}",
        OWN + "trial: {timeout: -1}",
        "trainable: gemm\nsettings: {dtype: int32}",
        "trainable: fill\nsettings: {m: 8}",
        "trainable: [gemm, fill]\nsettings: {size: 8}",
        "trainable: classifier\nsettings: {optimizer: adagrad}",
        "trainable: classifier\nspace: {folds: [2, 3]}",
        KERNEL % ("dtype: float32, shape: n", ""),
        KERNEL % ("dtype: real, shape: n", "reference: none"),
        KERNEL % ("dtype: float32, shape: n, fill: noise", "reference: none"),
    ],
)
def test_mistakes_are_marked(errors, text):
    assert all(errors(text))


def test_the_command_prints_it_or_writes_it(project, schema):
    assert json.loads(project.cli("schema").stdout) == schema
    project.cli("schema", "--to", "new/schema.json")
    assert json.loads(Path("new/schema.json").read_text()) == schema
    assert "cannot be written" in project.cli("schema", "--to", "new", status=2).stderr


def test_init_points_its_search_files_at_it(project, schema):
    project.cli("init")
    for source in CONFIGS.glob("*.yaml"):
        heading, rest = Path("configs", source.name).read_text().split("\n", 1)
        assert (heading, rest) == (
            "# yaml-language-server: $schema=tunewright.schema.json",
            source.read_text(),
        )
    assert json.loads(Path("configs/tunewright.schema.json").read_text()) == schema
    assert "$schema" not in Path("configs/cluster/launcher.yaml").read_text()
