import numpy as np
import pytest

from tunewright_kernels import KernelError, Library

pytestmark = pytest.mark.slow
KERNEL = """
trainable: kernel
settings:
  source: twice.cl
  entry: twice
  sizes: {n: 64}
  global_size: [n]
  local_size: [GROUP]
  arguments:
    x: {dtype: float32, shape: [n]}
    y: {dtype: float32, shape: [n], output: true}
    factor: {dtype: float32, value: 2}
  reference: check.py:expected
space: {GROUP: [3, 64]}
constraints: [n % GROUP == 0]
shapes: [{n: 128}, {n: 99, weight: 2}]
"""


@pytest.fixture
def kernel(project):
    source = (
        "__kernel void twice(__global float* x, __global float* y, float factor) { y[ID] = factor * x[ID]; }"
    )
    project.write("twice.cl", f"#define ID get_global_id(0)\n{source}")
    project.write("check.py", "def expected(x, y, factor):\n    return {'y': factor * x}")
    return project.write("twice.yaml", KERNEL)


def test_a_users_kernel_is_profiled_and_never_run_where_it_is_invalid(project, kernel):
    assert "n=99" in project.cli("profile", kernel, "--out", "out", "--executor", "local").stdout
    assert [trial["params"]["GROUP"] for trial in project.json("trials", "out")] == [64, 3]
    for format_name, path in [("profiles", "p.json"), ("c", "c/twice.h")]:
        project.cli("export", "out", "--format", format_name, "--to", path)
    assert project.json("select", "p.json", "twice", "n=129")["params"] == {"GROUP": 3}
    library, x = Library.load("p.json"), np.arange(192, dtype=np.float32)
    np.testing.assert_array_equal(library.run("twice", {"n": 192}, x=x)["y"], 2 * x)
    np.testing.assert_array_equal(library.run("twice", {"n": 9}, x=x[:9], factor=5)["y"], 5 * x[:9])
    with pytest.raises(KernelError):
        library.run("twice", {"n": 7}, x=x[:7])
    with pytest.raises(ValueError, match=r"shape \(192,\)"):
        library.run("twice", {"n": 192}, x=x[:9])


def test_finished_runs_train_one_selector(project, kernel):
    project.run(kernel, "--set", "settings.sizes.n=128", out="a")
    project.run(kernel, "--set", "settings.sizes.n=99", out="b")
    (report,) = project.json("train", "a", "b", "--to", "p.json")
    assert report["profiles"] == 2
    assert project.json("select", "p.json", "twice", "n=256")["params"] == {"GROUP": 64}


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_table_made_elsewhere_trains_a_selector(project, separator):
    rows = ["N,stage,Tile,value", "8,a,1,1", "8,a,2,5", "8,a,4,", "800,a,1,9", "800,a,2,3", "8,b,4,1"]
    project.write("times.csv", "\n".join(rows).replace(",", separator))
    assert "N, stage" in project.cli("train", "times.csv", "--to", "p.json", status=2).stderr
    project.cli(
        "train", "times.csv", "--to", "p.json", "--sizes", "n", "--params", "tile", "--where", "stage=a"
    )
    choices = [project.json("select", "p.json", "times", f"n={n}")["params"] for n in (9, 700)]
    assert choices == [{"Tile": 1}, {"Tile": 2}]
