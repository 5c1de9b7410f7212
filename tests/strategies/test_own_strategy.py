"""A strategy in the user's own file, wherever a strategy is taken."""

import runpy
import zipfile

import pytest

import tunewright
from tunewright import InputError, Strategy, Study, TunewrightError
from tunewright.jobs.bundle import pack

MINE = """
from helper import STEP

import tunewright


class Stairs(tunewright.Strategy):
    def tell(self, point, cost):
        assert cost is None or isinstance(cost, tunewright.Score)

    def ask(self, rng):
        return self.space.find({"x": STEP * len(self.seen)})
"""
SPACE = {"x": {"int": [0, 20]}}


@pytest.fixture
def mine(project):
    project.write("code/helper.py", "STEP = 3")
    project.write("code/mine.py", MINE)
    project.write("code/f.py", "def f(config):\n    return config['x']")
    search = "{strategy: mine.py:Stairs, budget: 3}"
    return project.write("code/s.yaml", f"trainable: f.py:f\nspace: {SPACE}\nsearch: {search}")


def test_a_search_file_names_it_and_resume_finds_it_again(project, mine):
    project.run(mine)
    project.cli("resume", "out", "--set", "search.budget=5")
    assert [trial["params"]["x"] for trial in project.json("trials", "out")] == [0, 3, 6, 9, 12]
    (project.folder / "code/mine.py").unlink()
    assert project.json("status", "out")["state"] == "finished"


def test_a_job_carries_it_with_what_it_imports(project, mine):
    pack(mine, {}, False, project.folder / "job.zip")
    carried = {name.rpartition("/")[2] for name in zipfile.ZipFile("job.zip").namelist()}
    assert {"mine.py", "helper.py"} <= carried


def test_compare_takes_it(project, mine):
    project.write("table.csv", "x,value\n" + "".join(f"{x},{7 - x}\n" for x in range(7)))
    (result,) = tunewright.compare("table.csv", "code/mine.py:Stairs", seeds=1, budget=3)
    assert result.curves == [[1 / 7, 1 / 4, 1]]


def test_a_class_is_stored_by_its_file(project, mine, monkeypatch):
    monkeypatch.syspath_prepend(project.folder / "code")
    project.write("code/stairs_as_class.py", MINE)
    from stairs_as_class import Stairs

    with Study({"space": SPACE, "search": {"strategy": Stairs}}, out="run") as study:
        assert [study.ask().params["x"] for _ in range(3)] == [0, 3, 6]
    assert study.run.metadata.strategy == f"{project.folder}/code/stairs_as_class.py:Stairs"


def test_a_class_from_a_script_must_be_passed_again(project, mine, monkeypatch):
    monkeypatch.syspath_prepend(project.folder / "code")
    stairs = runpy.run_path("code/mine.py", run_name="__main__")["Stairs"]
    tunewright.search(mine, "run", overrides={"search.strategy": stairs}, executor="local", progress=False)
    monkeypatch.setattr("tunewright.strategies.loading._passed", {})
    with pytest.raises(InputError, match=r'overrides=\{"search.strategy": Stairs\}'):
        tunewright.resume("run", progress=False)
    run = tunewright.resume("run", overrides={"search.strategy": stairs, "search.budget": 4}, progress=False)
    assert run.trials[-1].params == {"x": 9}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class Mine: pass", "must be a subclass of tunewright.Strategy"),
        ("import tunewright\nclass Mine(tunewright.Strategy): pass", "lacks `ask`"),
        ("import absent_package\nclass Mine: pass", "raised ModuleNotFoundError"),
        ("class Mime: pass", "Mime"),
    ],
)
def test_a_wrong_class_is_named(project, text, message):
    project.write("wrong.py", text)
    with pytest.raises(InputError, match=message):
        Study({"space": SPACE, "search": {"strategy": "wrong.py:Mine"}}, out="run")


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ({"x": 1}, "is no tuple"),
        ((21,), "index outside"),
        (("1",), "index outside"),
        ((7,), "not in the space.*x != 7"),
        ((0,), "has been tried"),
    ],
)
def test_a_wrong_proposal_is_named(project, point, message):
    class Wrong(Strategy):
        def ask(self, rng):
            return point

    search = {"strategy": Wrong, "start": {"x": 0}}
    with Study({"space": SPACE, "constraints": ["x != 7"], "search": search}, out="run") as study:
        study.ask()
        with pytest.raises(TunewrightError, match=message):
            study.ask()
