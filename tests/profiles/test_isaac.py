import csv
import functools
import json
from pathlib import Path

import numpy as np
import pytest

from tunewright.core.errors import InputError
from tunewright.export.isaac import write_isaac
from tunewright.profiles import lookup
from tunewright.profiles.selector import train_forest
from tunewright_kernels.profiles import Entry, ProfileSet

REAL = Path(__file__).parents[3] / "shared" / "data" / "isaac"
TOY = """{"version": "1.0", "gemm_nn": {"float32": {
  "profiles": [[1, 8, 8, 8, 4, 4, 1, 4, 8, 8], "cublas_gemm"],
  "predictor": [{"children_left": [1, -1, -1], "children_right": [2, -1, -1], "feature": [2.0, -2.0, -2.0],
                 "threshold": [64.0, -2.0, -2.0], "value": [[0, 0], [10, 40], [80, 20]]}]}}}"""


def entry_of(profiles, **changes):
    fields = {"device_kind": "toy", "operation": "gemm_nn", "dtype": "float32", "size_names": ("m", "n", "k")}
    return Entry(**fields | changes, profiles=profiles)


def plain_gemm_choice(stored, shape):
    """ISAAC's run-time rule, knowing nothing of our extra keys."""
    total = np.zeros(len(stored["profiles"]), np.float32)
    for tree in stored["predictor"]:
        node = 0
        while tree["children_left"][node] != -1:
            goes_left = np.float32(shape[int(tree["feature"][node])]) <= np.float32(tree["threshold"][node])
            node = tree["children_left" if goes_left else "children_right"][node]
        total += np.float32(tree["value"][node])
    for index in np.argsort(-total):
        profile = stored["profiles"][index]
        if isinstance(profile, str) or profile[4] == 1 or shape[0] * shape[1] * profile[4] <= 10**6:
            return index
    return None


@pytest.mark.skipif(not REAL.is_dir(), reason="ISAAC's databases are not beside the checkout")
@pytest.mark.slow
def test_select_agrees_with_every_recorded_choice(project, monkeypatch):
    # Each database is parsed once, not once for each row.
    monkeypatch.setattr(lookup, "_read_entries", functools.cache(lookup._read_entries))
    rows = list(csv.DictReader((REAL / "choices.csv").read_text().splitlines()))
    databases = {name: json.loads((REAL / name).read_text()) for name in {row["file"] for row in rows}}
    assert rows
    for row in rows:
        sizes = row["sizes"].split("x")
        named = map("{}={}".format, "N" if len(sizes) == 1 else "MnK", sizes)
        choice = project.json(
            "select", REAL / row["file"], row["template"], *named, "--dtype", row["dtype"], "--explain"
        )
        assert choice["index"] == int(row["profile_index"]), row
        assert choice["candidates"][0]["index"] == int(row["top_predicted"]), row
        assert (
            choice["params"]
            == databases[row["file"]][row["template"]][row["dtype"]]["profiles"][choice["index"]]
        )


def test_explain_names_the_workspace_limit(project):
    arguments = ("select", project.write("toy.json", TOY), "gemm_nn", "m=500", "k=65")
    assert project.json(*arguments, "n=500")["index"] == 0
    choice = project.json(*arguments, "n=501", "--explain")
    assert choice["params"] == "cublas_gemm"
    assert [each["predicted_fraction"] for each in choice["candidates"]] == [1, 0.25]
    assert "1,002,000 elements" in project.cli(*arguments, "n=501", "--explain").stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("]}]}}}", "", "truncated"),
        ("[1, -1, -1]", "[0, -1, -1]", "cyclic"),
        ("[2, -1, -1]", "[3, -1, -1]", "node 3, which does not exist"),
        ("[2, -1, -1]", "[2, -1]", "differ in length"),
        ("[2.0,", "[3.0,", "size 3, which does not exist"),
        ("[80, 20]", "[80]", "each of the 2 profiles"),
        ("64.0", "NaN", "threshold.0"),
        ("8, 8, 8, 4, 4, 1, ", "", "needs 10 numbers"),
        ('"predictor"', '"other"', "need a predictor"),
        ('"1.0"', '"2.0"', "version '2.0'"),
    ],
)
def test_a_damaged_database_is_neither_read_nor_overwritten(project, old, new, message):
    path = project.write("toy.json", TOY.replace(old, new))
    assert message in project.cli("select", path, "gemm_nn", "m=1", "n=1", "k=1", status=2).stderr
    with pytest.raises(InputError, match=message):
        write_isaac(ProfileSet([entry_of([{"tile": 1}])]), path)
    assert path.read_text() == TOY.replace(old, new)


@pytest.mark.slow
def test_the_exported_tree_mostly_chooses_as_the_forest_does(project):
    rng = np.random.default_rng(0)
    tuned, unseen = (np.rint(2 ** rng.uniform(3, 13, (count, 3))).astype(int) for count in (24, 500))
    m, n, k = np.log2(tuned).T
    times = 1 + np.abs(np.column_stack([m + n - 10, m + n - 22, m - n - 6, n - m - 6, 2 * k - m - 18])) / 4
    profiles = [dict.fromkeys("abcdef", 2 + index) for index in range(5)]
    entry = entry_of(profiles, forest=train_forest("mnk", tuned.tolist(), times))
    path = project.folder / "isaac.json"
    write_isaac(ProfileSet([entry]), path)
    stored = json.loads(path.read_text())["gemm_nn"]["float32"]

    shapes = [*tuned.tolist(), *unseen.tolist()]
    scores = np.array([entry.scores(dict(zip("mnk", shape, strict=True))) for shape in shapes])
    choices = np.array([plain_gemm_choice(stored, shape) for shape in shapes])
    agrees = choices == scores.argmax(axis=1)
    assert agrees[: len(tuned)].mean() >= 0.9
    assert agrees.mean() >= 0.93
    assert (scores[np.arange(len(shapes)), choices] / scores.max(axis=1)).mean() >= 0.995
    for shape, index in zip(shapes[:5], choices, strict=False):
        assert (
            project.json("select", path, "gemm_nn", *map("{}={}".format, "mnk", shape))["params"]
            == profiles[index]
        )


def test_parameters_of_every_type_come_back_and_other_entries_stay(project):
    profiles = [
        {"tile": 8, "flag": True, "order": "rows", "scale": 0.5},
        {"tile": -1, "flag": 1, "order": None},
        {"vendor": "openblas"},
    ]
    path = project.write("toy.json", TOY)
    write_isaac(ProfileSet([entry_of([{"tile": 1}], dtype="float64")]), path)
    write_isaac(ProfileSet([entry_of(profiles, dtype="float64", constraints=("m % tile == 0",))]), path)
    stored = json.loads(path.read_text())["gemm_nn"]
    assert stored["float32"] == json.loads(TOY)["gemm_nn"]["float32"]
    *lists, vendor = stored["float64"]["profiles"]
    assert ({type(number) for each in lists for number in each}, vendor) == ({int}, "openblas")
    choice = project.json(
        "select", path, "gemm_nn", "m=9999", "n=9999", "k=1", "--dtype", "float64", "--explain"
    )
    assert choice["index"] == 1
    assert repr([each["params"] for each in choice["candidates"]]) == repr(profiles)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"device_kind": "other"}, "one kind of device"),
        ({"operation": "version"}, "named `version`"),
        ({"operation": "reduce_1d"}, "has the sizes n"),
    ],
)
def test_what_the_layout_cannot_hold_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        write_isaac(ProfileSet([entry_of([{}]), entry_of([{}], **changes)]), tmp_path / "isaac.json")
    assert not list(tmp_path.iterdir())
