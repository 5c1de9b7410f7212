"""`runtime_env`, with wheels that are built here and no index."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tunewright import InputError
from tunewright.config.search import Search
from tunewright.executors import installing
from tunewright.executors.gpus import VARIABLES
from tunewright.executors.requirements import read_requirements
from tunewright.jobs import bundle

GIVEN = """
import os, numpy, deap, extra.inner, single

def score(config):
    seen = [deap.NEW, extra.inner.N, single.N, os.environ["N"], os.environ["ON"], os.environ["LONGER"]]
    assert seen == [True, 1, 2, "4", "false", os.environ["HOME"] + "/$x"], seen
    return config["x"]
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.mark.slow
def test_a_trainable_that_only_pip_provides_is_installed_once_and_resumed(project, wheel, monkeypatch):
    wheels = project.folder / "mine/my wheels"
    wheel(wheels, "given", GIVEN, requires=["numpy", "deap>=99"])
    wheel(wheels, "deap", "NEW = True")
    project.write("mine/needs.txt", f"--find-links '{wheels}'  # built here\ngiven\n")
    project.write("mine/lib/extra/inner.py", "N = 1")
    project.write("mine/lib/single.py", "N = 2")
    file = project.write(
        "mine/s.yaml",
        """
        trainable: given:score
        space: {x: [1, 2, 3]}
        search: {budget: 2}
        runtime_env:
          env_vars: {N: 4, "ON": false, LONGER: "${HOME}/$x"}
          pip: needs.txt
          py_modules: [lib/extra, lib/single.py]
        """,
    )
    bundle.pack(file, {}, False, Path("job.zip"))
    shutil.rmtree("mine")
    shutil.unpack_archive("job.zip", "head")
    file = Path(f"head/files{file}")

    builds, build = [], installing._build
    monkeypatch.setattr(installing, "_build", lambda *arguments: builds.append(build(*arguments)))
    environment = Search.load(file).environment
    with ThreadPoolExecutor(3) as workers:
        list(workers.map(lambda _: environment.prepare(Path("/"), "a"), range(3)))
    project.run(file)
    project.cli("resume", "out", "--set", "search.budget=3")
    assert [trial["status"] for trial in project.json("trials", "out")] == ["ok"] * 3
    assert len(builds) == 1 and "given" not in sys.modules and "N" not in os.environ


@pytest.mark.slow
def test_a_failed_install_is_one_error_before_any_trial(project):
    project.write("f.py", "def f(config):\n    return 1")
    project.write("s.yaml", "trainable: f.py:f\nspace: {x: [1]}\nruntime_env: {pip: [--no-index, absent==1]}")
    error = project.cli("run", "s.yaml", "--out", "out", "--executor", "local", status=1).stderr
    assert error.count("`runtime_env.pip` could not be installed") == 1 and "absent==1" in error
    assert project.json("trials", "out") == []


def test_a_class_may_come_from_py_modules(project):
    project.write("lib/only_here.py", "import tunewright\nclass Mine(tunewright.Trainable):\n    open = None")
    search = {"trainable": {"class": "only_here:Mine"}, "runtime_env": {"py_modules": "lib"}}
    before = list(sys.path)
    assert type(Search.load(search).trainable).__name__ == "Mine" and sys.path == before
    del sys.modules["only_here"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_are_read_as_they_are_saved(project, encoding):
    wheel = project.write("a b/w-1-py3-none-any.whl", "")
    project.write("a b/more.txt", "./w-1-py3-none-any.whl[x] ; os_name == 'posix'")
    text = (
        f"# é\r\nnumpy \\\r\n>=1  # why\r\n-r 'a b/more.txt'\r\nw @ {wheel.as_uri()}\r\nv @ https://a/v.whl#x"
    )
    Path("r.txt").write_bytes(text.encode(encoding))
    lines = [line.text(Path("/copy")) for line in read_requirements("r.txt", project.folder)]
    local = [f"/copy{wheel}[x] ; os_name == 'posix'", f"/copy{wheel}"]
    assert list(filter(None, lines)) == ["numpy >=1", *local, "v @ https://a/v.whl#x"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(({"env_vars": {name: 0}}, "another's GPU") for names in VARIABLES.values() for name in names),
        ({"env_vars": {"A": [1]}}, "env_vars.A: should be text or a number"),
        ({"env_vars": {"A=B": 1}}, "no variable's name"),
        ({"working_dir": "."}, "runtime_env.working_dir: of Ray's keys"),
        ({"pips": []}, "did you mean `pip`"),
        ({"pip": "numpy"}, "packages go in a list"),
        ({"pip": ["./gone.whl"]}, "does not exist"),
        ({"pip": [1]}, "a list of requirements"),
        ({"pip": "loop.txt"}, "includes itself"),
        ({"py_modules": ["gone"]}, "no folder, .py file or wheel"),
    ],
    ids=json.dumps,
)
def test_bad_input_is_named(project, given, message):
    project.write("loop.txt", "-r loop.txt")
    with pytest.raises(InputError, match=message):
        Search.load({"trainable": "json:dumps", "runtime_env": given})
