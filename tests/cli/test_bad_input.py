import subprocess
import sys

import pytest

GOOD = "trainable: f.py:score\nspace: {x: [1, 2]}\n"


@pytest.fixture(autouse=True)
def function(project):
    project.write("f.py", "def score(config):\n    return config['x']\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ["trainable:"]),
        ("space: {x: [1]}", ["trainable", "required"]),
        ("trainable: f.py:score", ["space", "x: [1, 2]"]),
        ("trainable: gem\nspace: {x: [1]}", ["trainable", "`gemm`"]),
        ("trainable: g.py:score\nspace: {x: [1]}", ["g.py", "does not exist"]),
        ("trainable: f.py:scor\nspace: {x: [1]}", ["`scor`", "`score`"]),
        ("trainable: no.such:score\nspace: {x: [1]}", ["no.such"]),
        (GOOD + "search: {budjet: 2}", ["search.budjet", "`budget`"]),
        (GOOD + "search: {budget: 0}", ["search.budget", "0"]),
        (GOOD + "search: {budget: true}", ["search.budget", "number"]),
        (GOOD + "search: {strategy: gentic}", ["search.strategy", "`genetic`"]),
        (GOOD + "search: {start: {x: 3}}", ["search.start", "x=3"]),
        (GOOD + "search: {prior: [nowhere]}", ["search.prior", "nowhere"]),
        (GOOD + "trial: {timeout: soon}", ["trial.timeout", "soon"]),
        (GOOD + "objective: {minimise: loss}", ["objective.minimise", "`minimize`"]),
        (GOOD + "constraints: [y > 1]", ["constraints", "`y`"]),
        (GOOD + "constraints: [x > 9]", ["`x > 9`", "every configuration"]),
        (GOOD + "constraints: [max(x, 1) < 2]", ["quotes"]),
        (GOOD + "constraints: [1 / (x - 2) < 5]", ["1 / (x - 2)", "x=2"]),
        (
            "trainable: f.py:score\nspace: {x: [0, 1, 2, 4], y: {log: [1, 9]}}\nconstraints: 8 % x == 0",
            ["8 % x", "x=0"],
        ),
        (GOOD + "space: {y: [1]}", ["line 3", "`space`", "twice"]),
        (GOOD + "search:\n\tbudget: 2", ["line 4", "spaces"]),
        ("trainable: f.py:score\nspace: {x: 5}", ["space.x", "[5]"]),
        ("trainable: f.py:score\nspace: {x: []}", ["space.x", "no choices"]),
        ("trainable: f.py:score\nspace: {x: {int: [4, 1]}}", ["space.x", "[1, 4]"]),
        ("trainable: f.py:score\nspace: {x: {pow2: [3, 8]}}", ["space.x", "power of two"]),
        ("trainable: f.py:score\nspace: {x: {log: [0, 1]}}", ["space.x", "include zero"]),
        ("trainable: f.py:score\nspace: {x: {uniform: [0, 1], step: 0.3}}", ["space.x", "0.9 or 1.2"]),
        ("trainable: f.py:score\nspace: {x: {log: [1, 9]}}\nsearch: {strategy: grid}", ["space.x", "points"]),
        ("trainable: f.py:score\nspace: {x: {int: [0, 1e12]}}\nsearch: {strategy: grid}", ["search.budget"]),
        ("trainable: gemm\nsettings: {m: 8, n: 8}", ["settings.k", "required"]),
        ("trainable: gemm\nsettings: {m: 8, n: 8, k: 8}\nspace: {tiel: [1]}", ["space.tiel"]),
        ("trainable: gemm\nsettings: {m: 9000000, n: 9000000, k: 8}", ["settings"]),
        ("trainable: gemm\nsettings: {m: 8, n: 8, k: 8}\nobjective: {minimize: time}", ["`time_ms`"]),
    ],
)
def test_one_message_names_the_file_the_key_and_the_remedy(project, text, expected):
    project.write("wrong.yaml", text)
    result = project.cli("run", "wrong.yaml", "--out", "out", status=2)
    (message,) = result.stderr.splitlines()
    assert [part for part in ["wrong.yaml", *expected] if part not in message] == []
    assert not result.stdout
    assert not (project.folder / "out").exists()


def test_a_folder_with_another_run_is_refused_and_kept(project):
    file = project.write("s.yaml", GOOD)
    before = project.run(file)
    assert "resume" in project.cli("run", file, "--out", "out", status=2).stderr
    assert project.json("trials", "out") == before


@pytest.mark.parametrize("command", ["trials", "best", "resume"])
def test_a_folder_with_no_run_is_named(project, command):
    assert "nowhere: holds no run" in project.cli(command, "nowhere", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["check", "s.yaml"], ["check", "model.yaml"], ["run", "s.yaml", "--executor", "local"]],
)
def test_neither_ray_nor_tensorflow_is_imported(project, arguments):
    project.write("s.yaml", GOOD)
    project.write("model.yaml", "trainable: classifier")
    command = [sys.executable, "-X", "importtime", "-m", "tunewright", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "click" in packages
    assert not packages & {"ray", "tensorflow", "keras"}
