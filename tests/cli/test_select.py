import pytest

from tunewright_kernels.profiles import Entry, ProfileSet


@pytest.fixture
def path(project):
    entry = Entry(
        device_kind="toy",
        operation="scale",
        dtype="float64",
        size_names=("n",),
        profiles=[{"tile": 2**power} for power in range(8, 0, -1)],
        constraints=("n % tile == 0",),
    )
    ProfileSet([entry]).save(project.folder / "profiles.json")
    return project.folder / "profiles.json"


def test_the_only_type_is_the_default(project, path):
    choice = project.json("select", path, "scale", "n=256")
    assert choice == {"index": 0, "params": {"tile": 256}, "device": "toy", "dtype": "float64"}
    assert (
        "it has float64" in project.cli("select", path, "scale", "n=2", "--dtype", "float32", status=2).stderr
    )


def test_explain_reaches_the_choice_and_says_why_others_are_passed_over(project, path):
    candidates = project.json("select", path, "scale", "n=4", "--explain")["candidates"]
    assert [each["passed_over"] for each in candidates] == [*6 * ["breaks `n % tile == 0`"], None]
    last_row = project.cli("select", path, "scale", "n=4", "--explain").stdout.splitlines()[-1]
    assert last_row.split() == ["6", "1.000", "chosen", "tile=4"]


def test_a_shape_that_no_profile_can_run_is_a_clear_error(project, path):
    assert "no profile of scale can run n=3" in project.cli("select", path, "scale", "n=3", status=2).stderr


def test_a_missing_size_is_named(project, path):
    assert "n=" in project.cli("select", path, "scale", status=2).stderr
