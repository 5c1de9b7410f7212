"""`trainable: {class: ...}`: a user's own Trainable or Template."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tunewright
from tunewright.cli import on_head
from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright.core.user_code import FunctionReference
from tunewright.executors.package import Package, hash_files
from tunewright.jobs import bundle
from tunewright_kernels import KernelError, Library
from tunewright_trainables.registry import load_trainable

BISECTION = "trainable: {class: bisection.py:Bisection}\nsettings: {target: target.txt}\n"
CAESAR = "trainable: {class: caesar.py:Caesar}\n"
SQUARE = """
    import tunewright

    class Square(tunewright.Trainable, tunewright.Evaluator):
        def open(self, placement):
            return self

        def evaluate(self, job):
            return job.params["x"] ** self.settings["power"]
    """


@pytest.fixture
def mine(project, monkeypatch):
    """A project with the users' classes in it. What they import is forgotten afterwards."""
    shutil.copytree(Path(__file__).with_name("own_classes"), project.folder, dirs_exist_ok=True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield project
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(project.folder)):
            del sys.modules[name]


def load(mine, text):
    return FunctionReference.parse(text, mine.folder, "key").load_here()


@pytest.mark.slow
def test_a_trainable_runs_and_resumes_and_its_neighbours_are_guarded(mine):
    mine.run(mine.write("s.yaml", BISECTION + "search: {budget: 2}"))
    steps = mine.folder / "bisection_steps.py"
    original = steps.read_text()
    steps.write_text(original + "EDITED = True\n")
    resume = ("resume", "out", "--executor", "local", "--set", "search.budget=3")
    assert "bisection_steps.py" in mine.cli(*resume, status=2).output
    steps.write_text(original)
    mine.cli(*resume)
    errors = {trial.params["steps"]: trial.metrics["error"] for trial in tunewright.Run("out").trials}
    assert errors == {1: 2.5, 2: 1.5, 3: 0.5}
    mine.cli("export", "out", "--format", "model", "--to", "model.txt")
    assert (mine.folder / "model.txt").read_text() == "3 steps"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["lib/random.py:Square", "kit.square:Square", "the class"])
def test_a_trainable_needs_no_init_and_may_be_named_in_any_way(mine, form):
    for name in "lib/random.py", "kit/square.py":
        mine.write(name, SQUARE)
    target = load(mine, "kit.square:Square") if form == "the class" else {"class": form}
    search = {"trainable": target, "settings": {"power": 3}, "space": {"x": [2]}}
    assert tunewright.search(search, out="out", executor="local").best.metrics["value"] == 8


@pytest.mark.slow
def test_a_submitted_job_carries_the_class(mine, monkeypatch):
    bundle.pack(mine.write("s.yaml", BISECTION), {}, False, Path("job.zip"))
    shutil.unpack_archive("job.zip", "upload")
    for name in "bisection.py", "bisection_steps.py", "target.txt":
        (mine.folder / name).unlink()
    monkeypatch.chdir("upload")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setattr(on_head, "main", lambda command, _: mine.cli(*command, "--executor", "local"))
    on_head.start(mine.folder / "job")
    assert tunewright.Run(mine.folder / "job/run").best.metrics["error"] == 0.5


ON_A_WORKER = """
import pickle, sys
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job

package, contents, params, problem = pickle.load(sys.stdin.buffer)
package = package.with_its_modules()
sys.path += package.import_paths
placement = Placement(1, root=package.unpack(contents))
result = pickle.loads(package.trainable).open(placement).evaluate(Job(params=params, seed=0, problem=problem))
print(sorted(result if isinstance(result, dict) else next(result)))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "settings", "params", "metric"),
    [
        ("bisection.py:Bisection", {"target": "target.txt"}, {"steps": 1}, "error"),
        ("caesar.py:Caesar", {"length": 100}, {"letters": 4}, "time_ms"),
    ],
)
def test_a_worker_that_lacks_the_files_runs_the_class(mine, tmp_path_factory, text, settings, params, metric):
    trainable = load_trainable({"class": text}, settings, mine.folder)
    package = Package.of(trainable, mine.folder, hash_files(trainable.files()), None)
    problem = trainable.problem() if metric == "time_ms" else None
    sent = pickle.dumps((package, package.contents(), params, problem))
    for path in trainable.files():
        path.unlink()
    elsewhere = tmp_path_factory.mktemp("worker")
    environment = os.environ | {"XDG_CACHE_HOME": str(elsewhere)}
    command = [sys.executable, "-c", ON_A_WORKER]
    done = subprocess.run(command, input=sent, capture_output=True, cwd=elsewhere, env=environment)
    assert repr(metric) in done.stdout.decode(), done.stderr.decode()


@pytest.mark.slow
def test_a_template_is_checked_timed_and_resumed(mine):
    mine.run(mine.write("s.yaml", CAESAR + "settings: {length: 1000, key: 200}\nsearch: {budget: 1}"))
    mine.cli("resume", "out", "--executor", "local", "--set", "search.budget=2")
    statuses = {trial.params["letters"]: trial.status for trial in tunewright.Run("out").trials}
    assert statuses == {4: "ok", 3: "wrong_result"}


@pytest.mark.slow
def test_a_template_is_profiled_exported_selected_and_run_by_the_library(mine):
    mine.write("s.yaml", CAESAR + "shapes: [{length: 100}, {length: 3000}]")
    mine.cli("profile", "s.yaml", "--out", "out", "--executor", "local")
    mine.cli("export", "out", "--format", "profiles", "--to", "p.json")
    assert mine.json("select", "p.json", "caesar", "length=77")["params"] == {"letters": 4}
    assert "caesar uint8" in (
        refusal := mine.cli("export", "out", "--format", "c", "--to", "c", status=2).output
    )
    assert "your own Template" in " ".join(refusal.split())

    library, caesar = Library.load("p.json"), load(mine, "caesar.py:Caesar")()
    text, sizes = np.arange(77, dtype=np.uint8), {"Length": 77}
    assert library.choice(caesar, dtype="uint8", **sizes).origin == "profile"
    assert (library.run(caesar, sizes, text=text, key=np.uint8(250))["cipher"] == text + 250).all()
    with pytest.raises(TypeError, match="key must be a NumPy scalar"):
        library.run(caesar, sizes, text=text, key=250)
    with pytest.raises(KernelError, match="`caesar` was tuned from a Template"):
        library.run("caesar", sizes, text=text)


VARIANT = "from caesar import Caesar\nclass Mine(Caesar):\n    "
PLAIN = "import tunewright\nclass Mine(tunewright.Trainable):\n    open = None\n    "


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("class Min: ...", {}, "has no class `Mine`; did you mean `Min`"),
        ("class Mine: ...", {}, "must be a subclass of tunewright.Trainable or tunewright_kernels.Template"),
        ("def Mine(): ...", {}, "must be a subclass"),
        ("import tunewright\nclass Mine(tunewright.Trainable): ...", {}, "`Mine` lacks `open`"),
        ("import tunewright_kernels as k\nclass Mine(k.Template): ...", {}, "lacks `operands`, `recipe`"),
        ("\nimport absent\nclass Mine: ...", {}, r"importing mine.py raised ModuleNotFound.*mine.py, line 2"),
        ("raise SystemExit(3)\nclass Mine: ...", {}, "importing mine.py raised SystemExit"),
        (PLAIN + "def __init__(self): ...", {}, r"must take \(self, settings, folder\)"),
        (PLAIN + "def __init__(self, s, f): s['rate']", {}, r"__init__ raised KeyError: 'rate' \(mine.py"),
        (VARIANT + "name = 'gemm_nn'", {}, "the name of the built-in `gemm_nn`"),
        (VARIANT + "name = None", {}, "needs a `name`"),
        (VARIANT + "dtypes = 'uint8'", {}, "needs `dtypes`, a tuple"),
        (VARIANT + "backend = 'metal'", {}, "unknown backend `metal`"),
        (VARIANT + "files = ['caesar.cl']", {}, "reads `caesar.cl`, which is not found"),
        (VARIANT + "def __init__(self, device=0): ...", {}, "`device` is a setting of every kernel"),
        (VARIANT + "def __init__(self, radius): ...", {}, "settings.radius: is required"),
        (VARIANT + "def space(self, *_): return {}", {"length": 8}, "must be a TuningSpace"),
        (VARIANT + "def space(self, *_): 1 / 0", {"length": 8}, "space of caesar raised ZeroDivisionError"),
        (VARIANT + "pass", {"key": "high"}, "settings.key: should be a valid integer"),
        (VARIANT + "pass", {"kye": 1}, "settings.kye: unknown key; did you mean `key`"),
        (VARIANT + "pass", {"dtype": "int8"}, "Mine has no int8 kernel"),
    ],
)
def test_a_wrong_class_gets_a_clear_error(mine, source, settings, message):
    mine.write("mine.py", source)
    with pytest.raises(InputError, match=message):
        kernel = load_trainable({"class": "mine.py:Mine"}, settings, mine.folder)
        kernel.files()
        kernel.device_space({}, kernel.problem())


@pytest.mark.parametrize("text", ["caesar.py:Caesar", "bisection:Bisection"])
def test_a_class_that_is_named_as_a_function_gets_a_hint(mine, text):
    with pytest.raises(InputError, match=f"write `trainable: {{class: {text}}}`"):
        load_trainable(text, {}, mine.folder)


def test_a_file_is_imported_once_until_it_is_edited(mine):
    mine.write("v1.2.py", "marker = [1]")
    reference = FunctionReference.parse("v1.2.py:marker", mine.folder, "key")
    first, paths = reference.load(Placement(1)), list(sys.path)
    assert reference.load(Placement(1)) is first
    assert sys.path == paths
    mine.write("v1.2.py", "marker = [2]")
    assert reference.load(Placement(1)) == [2]
