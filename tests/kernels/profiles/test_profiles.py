import json
import os
import re
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.profiles import Entry, ProfileSet, json_schema

# Every later release must open this text, and choose from it as these tests do.
VERSION_1 = """{"format": "tunewright-profiles", "version": 1, "entries": [{
  "device_kind": "toy", "device": {"name": "Toy"}, "operation": "gemm_nn", "dtype": "float32",
  "size_names": ["m", "n"], "profiles": [{"tile": 8}, {"tile": 32}, {"tile": 64}],
  "forest": {"features": [{"multiply": [0, 1], "divide": []}], "roots": [0],
             "splits": [[0, 4096, -1, -2]], "leaves": [[10000, 4000, 0], [2500, 10000, 10000]]}}]}"""


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "profiles.json"
    file.write_text(VERSION_1)
    return file


def lone_profile(tile=1, **changes):
    fields = {"device_kind": "toy", "operation": "gemm_nn", "dtype": "float32", "size_names": ["m"]}
    return Entry(**fields | changes, profiles=[{"tile": tile}])


def test_version_1_ranks_best_first_with_ties_to_the_lower_index(path):
    entry = ProfileSet.load(path).find("toy", "gemm_nn", "float32")
    assert entry.scores({"m": 64, "n": 64}) == [1.0, 0.4, 0.0]
    assert entry.rank({"m": 64, "n": 64}) == [0, 1, 2]
    assert entry.rank({"n": 65, "m": 64}) == [1, 2, 0]


def test_the_documented_example_loads(path):
    page = Path(__file__).parents[3] / "docs" / "profiles-format.md"
    path.write_text(re.search(r"```json\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)[1])
    assert ProfileSet.load(path).entries[0].rank({"m": 512, "n": 512, "k": 8}) == [1, 0]


def test_an_entry_needs_no_forest():
    assert lone_profile().rank({"m": 5}) == [0]


def test_a_missing_size_is_named(path):
    with pytest.raises(ProfilesError, match="add n"):
        ProfileSet.load(path).entries[0].rank({"m": 1})


@pytest.mark.parametrize("field", ["device_kind", "operation", "dtype"])
def test_merging_replaces_only_the_same_device_operation_and_type(field):
    other = lone_profile(**{field: "other"})
    assert ProfileSet([lone_profile()]).find(*other.key) is None
    merged = ProfileSet([lone_profile(1), other]).merged(ProfileSet([lone_profile(2)]))
    assert merged.entries == [lone_profile(2), other]
    assert merged.find(*other.key) == other


def test_unknown_fields_survive_a_merge_at_every_level(path):
    document = json.loads(VERSION_1)
    entry = document["entries"][0]
    for record in (document, entry, entry["forest"], entry["forest"]["features"][0]):
        record["added_later"] = {"values": [1, None]}
    path.write_text(json.dumps(document))
    ProfileSet.load(path).merged(ProfileSet([lone_profile(dtype="float64")])).save(path)
    saved = json.loads(path.read_text())
    assert saved["entries"].pop()["dtype"] == "float64"
    entry_saved = saved["entries"][0]
    assert saved | {"entries": [{name: entry_saved[name] for name in entry}]} == document | {"version": 2}


def test_a_saved_file_has_ordinary_permissions_and_loads_equal(path):
    copy = path.parent / "new" / "copy.json"
    ProfileSet.load(path).save(copy)
    assert ProfileSet.load(copy).entries == ProfileSet.load(path).entries
    assert copy.stat().st_mode == path.stat().st_mode


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def disk_full(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(ProfilesError, match="No space left"):
        ProfileSet([lone_profile()]).save(path)
    assert path.read_text() == VERSION_1
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["absent.json", "."])
def test_an_unreadable_path_is_a_clear_error(tmp_path, name):
    with pytest.raises(ProfilesError, match="cannot read"):
        ProfileSet.load(tmp_path / name)


def test_every_truncation_is_a_clear_error(path):
    for length in range(len(VERSION_1)):
        path.write_text(VERSION_1[:length])
        with pytest.raises(ProfilesError, match="truncated"):
            ProfileSet.load(path)


@pytest.mark.parametrize("content", [b"\xff\x00\x80", b"[]", b"{}", b"[" * 100_000], ids=range(4))
def test_another_kind_of_file_is_a_clear_error(path, content):
    path.write_bytes(content)
    with pytest.raises(ProfilesError, match=r"not JSON|not a profiles file"):
        ProfileSet.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1, "entries"', '"version": 3, "renamed"', "newer.*upgrade"),
        ('"version": 1', '"version": "1"', "whole number"),
        ("4096, -1, -2", "4096, -1, 0", "entries.0.forest: .*cyclic"),
        ("4096", '"4096"', "entries.0.forest.splits.0.1"),
        (', {"tile": 64}', "", "scores 3 profiles, but there are 2"),
        ('["m", "n"]', '["m"]', "reads 2 sizes, but there are 1"),
        ('["m", "n"]', '["m", "m"]', "repeated"),
        ('"dtype"', '"constraints": ["tile <"], "dtype"', "entries.0.constraints: cannot read `tile <`"),
        ('"dtype"', '"test_vectors": [{"sizes": [1], "index": 0}], "dtype"', "vector 0 needs the sizes m, n"),
        ('"dtype": "float32",', "", "entries.0.dtype: Field required"),
        ('"entries": [', f'"entries": [{lone_profile().model_dump_json()},', "two entries"),
    ],
)
def test_an_inconsistent_file_is_an_error_that_names_it(path, old, new, message):
    path.write_text(VERSION_1.replace(old, new))
    with pytest.raises(ProfilesError, match=f"profiles.json: .*{message}"):
        ProfileSet.load(path)


def shipped_schema():
    return json.loads((files("tunewright_kernels") / "profiles.schema.json").read_text(encoding="utf-8"))


def test_the_shipped_schema_is_that_of_the_models():
    assert shipped_schema() == json_schema(), "write json_schema() to profiles.schema.json"


def test_the_schema_accepts_a_saved_file_and_refuses_a_wrong_one(path):
    ProfileSet.load(path).save(path)
    document = json.loads(path.read_text())
    jsonschema.validate(document, shipped_schema())
    document["entries"][0]["forest"]["leaves"][0][0] = 10_001
    with pytest.raises(jsonschema.ValidationError, match="maximum"):
        jsonschema.validate(document, shipped_schema())


def test_saved_vectors_cover_each_choice_and_catch_a_changed_forest(path):
    ProfileSet.load(path).save(path)
    vectors = json.loads(path.read_text())["entries"][0]["test_vectors"]
    assert {vector["index"] for vector in vectors} == {0, 1}
    assert all(vector["index"] == (vector["sizes"][0] * vector["sizes"][1] > 4096) for vector in vectors)
    path.write_text(path.read_text().replace("-1,-2", "-2,-1"))
    with pytest.raises(ProfilesError, match=r"entries.0: test vector 0 expects profile \d .* chooses \d"):
        ProfileSet.load(path)


def test_vectors_follow_an_entry_that_changed_after_loading(path):
    ProfileSet.load(path).save(path)
    changed = ProfileSet.load(path).entries[0].model_copy(update={"constraints": ("m % tile == 0",)})
    ProfileSet([changed]).save(path)
    assert ProfileSet.load(path).entries == [changed]
    assert None in [vector["index"] for vector in json.loads(path.read_text())["entries"][0]["test_vectors"]]
