"""Profiles files as each version of the format was first written. Never write them anew."""

import json
from pathlib import Path

import numpy as np
import pytest

from tunewright_kernels import Library
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.errors import InvalidConfiguration, ProfilesError
from tunewright_kernels.profiles import ProfileSet

HERE = Path(__file__).parent


def test_version_1_is_saved_as_version_2_with_the_same_choices(tmp_path):
    old = ProfileSet.load(HERE / "v1/profiles.json")
    old.save(tmp_path / "p.json")
    before, after = (
        json.loads(path.read_text()) for path in (HERE / "v1/profiles.json", tmp_path / "p.json")
    )
    assert (before["version"], after["version"]) == (1, 2)
    assert before["entries"][0].items() <= after["entries"][0].items()
    assert ProfileSet.load(tmp_path / "p.json").entries == old.entries


def library_of(tmp_path, version):
    """The file of version 2 on this machine's device; for version 1, less what that lacked."""
    document, device = json.loads((HERE / "v2/profiles.json").read_text()), open_device(backend="opencl").info
    (entry,) = document["entries"]
    document["version"], entry["device_kind"] = version, device.kind
    if version == 1:
        del entry["origin"], entry["kernel"]["derived_sizes"]
        entry["kernel"]["arguments"][0]["shape"] = ["4"]
        for argument in entry["kernel"]["arguments"]:
            del argument["fill"]
    (tmp_path / "p.json").write_text(json.dumps(document))
    return Library.load(tmp_path / "p.json", device=device.id)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "least"), [(1, [0, 0, 0, 0]), (2, [1, 2, 3, 4])])
def test_an_output_starts_as_its_version_says(tmp_path, version, least):
    library, x = library_of(tmp_path, version), np.arange(1, 10, dtype=np.float32)
    assert library.run("least", {"n": 8}, x=x[:8])["parts"].tolist() == least
    with pytest.raises(InvalidConfiguration):
        library.run("least", {"n": 9}, x=x)


@pytest.mark.slow
def test_version_2_carries_launches_options_and_defines(tmp_path):
    document, device = json.loads((HERE / "v2/launches.json").read_text()), open_device(backend="opencl").info
    document["entries"][0]["device_kind"] = device.kind
    (tmp_path / "p.json").write_text(json.dumps(document))
    library = Library.load(tmp_path / "p.json", device=device.id)
    assert library.run("total", {"n": 500}, x=np.ones(500, np.float32)) == {"total": 500}


def test_a_damaged_fill_is_named(tmp_path):
    (tmp_path / "p.json").write_text((HERE / "v2/profiles.json").read_text().replace('"inf"', '"lots"'))
    with pytest.raises(ProfilesError, match="fill of parts is no float32"):
        ProfileSet.load(tmp_path / "p.json")
