"""Something has changed between a run and its resumption."""

import shutil
from pathlib import Path

import pytest

import tunewright
from tunewright.ledger import Ledger

pytestmark = pytest.mark.slow
MORE = ("--set", "search.budget=10")


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def refusal(project, status=2):
    before = project.json("trials", "out")
    message = project.cli("resume", "out", *MORE, status=status).stderr
    assert "search.prior" in message
    assert project.json("trials", "out") == before
    return message


def test_each_change_is_named_and_undoing_it_lets_the_run_go_on(project, bowl):
    data, source = project.write("project/data/a.csv", "1"), bowl.with_name("bowl.py")
    project.run(bowl, "--set", "files=data", "--set", "space.y=[1, 2]")
    for path, old, new, named in [
        (bowl, "[0, 30]", "[0, 31]", f"`space` in {bowl} changed"),
        (bowl, "search:", "require: [value < 9]\nsearch:", f"`require` in {bowl} changed"),
        (data, "1", "2", "a.csv changed"),
        (source, "def height", "def renamed", "bowl.py changed"),
    ]:
        edit(path, old, new)
        assert named in refusal(project)
        edit(path, new, old)
    data.rename(other := data.with_name("b.csv"))
    assert f"{data} (gone), {other} (new) changed" in refusal(project)
    other.rename(data)
    source.rename("elsewhere")
    assert "bowl.py (gone)" in refusal(project)
    Path("elsewhere").rename(source)
    edit(bowl, "budget: 8", "budget: 50 ")
    assert "--set" in project.cli("resume", "out", *MORE).stderr
    assert len(project.json("trials", "out")) == 10


def test_a_deleted_search_file_stops_nothing(project, bowl):
    project.run(bowl)
    bowl.unlink()
    project.cli("resume", "out", *MORE)
    assert len(project.json("trials", "out")) == 10


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_project_resumes_in_its_new_place(project, bowl, carry):
    project.run(bowl, out="project/runs/a")
    carry("project", "new place")
    project.cli("resume", "new place/runs/a", *MORE)
    assert len(project.json("trials", "new place/runs/a")) == 10
    edit(Path("new place/bowl.yaml"), "search:", "settings: {a: 1}\nsearch:")
    assert "new place/bowl.yaml changed" in project.cli("resume", "new place/runs/a", status=2).stderr


def test_a_changed_table_of_shapes_or_device_is_refused(project):
    project.write("k.cl", "__kernel void fill(__global float* x) { x[get_global_id(0)] = VALUE; }")
    shapes = project.write("shapes.csv", "n\n64\n")
    file = project.write(
        "k.yaml",
        """
        trainable: kernel
        settings:
          source: k.cl
          entry: fill
          sizes: {n: 64}
          global_size: [n]
          local_size: [1]
          arguments: {x: {dtype: float32, shape: [n], output: true}}
          reference: none
        space: {VALUE: [1]}
        shapes: shapes.csv
        """,
    )
    project.cli("profile", file, "--out", "out", "--executor", "local")
    edit(shapes, "64", "128")
    assert "shapes.csv changed" in refusal(project)
    edit(shapes, "128", "64")
    with Ledger.open(Path("out"), write=True) as ledger:
        ledger.set_facts(devices=[device | {"kind": "an older card"} for device in ledger.facts()["devices"]])
    assert "an older card" in refusal(project, status=1)


def test_a_run_keeps_the_default_strategy_that_it_began_with(project, bowl):
    edit(bowl, "strategy: genetic, ", "")
    project.run(bowl)
    assert "strategy: guided" in tunewright.resume("out").facts["search"]


def test_imported_modules_are_guarded_and_comments_and_caches_are_not(project, bowl):
    module, source = project.write("lib/scale.py", "FACTOR = 1\n"), bowl.with_name("bowl.py")
    edit(
        source,
        "    return (",
        "    os.sys.path.append('../lib')\n    import scale\n    return scale.FACTOR * (",
    )
    project.write("project/data/a.csv", "1")
    project.run(bowl, "--set", "files=data")
    edit(module, "1", "2")
    assert "scale.py changed" in refusal(project)
    edit(module, "2", "1  # as it was")
    edit(source, "def height(config):", 'def height( config ):\n    """A bowl."""')
    for litter in (".DS_Store", ".ipynb_checkpoints/a.csv", "__pycache__/a.pyc", "a.csv~"):
        project.write(f"project/data/{litter}", "")
    project.cli("resume", "out", *MORE)
    assert len(project.json("trials", "out")) == 10
    module.unlink()
    assert "scale.py (gone)" in refusal(project)
