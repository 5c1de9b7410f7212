"""The names, signatures, commands and flags of release 0cd0dcc all still hold."""

import json
import runpy
from importlib import import_module
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface-0cd0dcc.json").read_text())
surface = runpy.run_path(str(HERE / "surface.py"))


def accepts(now, then):
    """Whether every call that the old parameters allowed means the same with the new."""
    positional = [[each for each in side if "POSITIONAL" in each] for side in (now, then)]
    added = [each for each in now if each not in then]
    return (
        set(then) <= set(now)
        and positional[0][: len(positional[1])] == positional[1]
        and not any(each.endswith("required") and "VAR_" not in each for each in added)
    )


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
def test_every_name_takes_the_arguments_that_it_took():
    now = surface["names"]()
    assert sorted(RELEASED["names"].keys() - now.keys()) == []
    changed = [
        name for name, then in RELEASED["names"].items() if then and not accepts(now[name] or [], then)
    ]
    assert {name: now[name] for name in changed} == {}


def test_every_command_takes_the_arguments_and_flags_that_it_took():
    now = dict(surface["commands"]())
    for command, then in RELEASED["commands"].items():
        assert set(then) <= set(now[command]), command
        assert [each for each in now[command] if each not in then and each.endswith("required")] == []


def test_a_changed_signature_is_noticed():
    then = ["path POSITIONAL_OR_KEYWORD required", "device POSITIONAL_OR_KEYWORD None"]
    assert accepts([*then, "queue KEYWORD_ONLY None"], then)
    assert not accepts([*then, "queue KEYWORD_ONLY required"], then)
    assert not accepts([then[0], "queue POSITIONAL_OR_KEYWORD None", then[1]], then)
    assert not accepts(then[:1], then)


def test_every_module_of_the_release_that_moved_is_imported_by_its_old_path():
    for package in ("tunewright", "tunewright_kernels"):
        for old, new in import_module(f"{package}._moved").MOVED.items():
            assert import_module(f"{package}.{old}") is import_module(f"{package}.{new}")
