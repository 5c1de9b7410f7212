"""`list`, completion and `--version`, and the page that names the commands."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from tunewright.cli import main
from tunewright.export import FORMATS, MODEL_FORMAT
from tunewright.formats.yaml import parse_document
from tunewright_trainables.kernels import devices
from tunewright_trainables.registry import built_in_names

ROOT = Path(__file__).parents[2]


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_page_names_every_command():
    rows = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    named = [usage.split() for row in rows for usage in re.findall("`(.*?)`", row)]
    assert set(main.commands) - {usage[0] for usage in named} == set()
    assert ["job", "\\|".join(main.commands["job"].commands)] in named


def test_version(project):
    assert project.cli("--version").stdout.split()[-1] == version("tunewright")


def test_every_built_in_has_a_line_in_summaries(project):
    assert {each["name"] for each in project.json("list")} == set(built_in_names())
    assert max(map(len, project.cli("list").stdout.splitlines())) <= 80


@pytest.mark.parametrize("name", built_in_names())
def test_a_description_fits_80_columns_and_ends_in_yaml(project, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(devices, "list_devices", list)
    text, record = project.cli("list", name.upper()).stdout, project.json("list", name)
    assert max(map(len, text.splitlines())) <= 80
    assert all(each["type"] and f"\n  {each['name']} " in text for each in record["settings"])
    assert parse_document(text.split("\n\n")[-1]) == {key: record[key] for key in ("space", "objective")}


def test_a_kernels_types_are_listed_once_and_briefly(project):
    types = {each["name"]: each["type"] for each in project.json("list", "kernel")["settings"]}
    names = types["arguments.NAME.dtype"].split(" | ")
    assert len(names) == len(set(names)) == 13
    assert types["arguments.NAME.image"] == "true | false | normalized"


def test_a_description_has_types_defaults_and_what_the_space_depends_on(project, monkeypatch):
    settings = {each["name"]: each for each in project.json("list", "disassembler")["settings"]}
    assert [settings["cell"][key] for key in ("type", "default", "searchable")] == [
        "gru | lstm | rnn",
        "gru",
        True,
    ]
    assert (settings["epochs"]["default"], settings["data"]["required"]) == (10, True)
    assert "depends on the data" in project.cli("list", "replay").stdout
    monkeypatch.setattr(devices, "list_devices", list)
    assert re.search("depends on the device.*has no device", project.json("list", "gemm")["space_note"])


def test_a_listed_space_can_be_pasted(project):
    pasted = project.cli("list", "sum_1d").stdout.split("\n\n")[-1]
    file = project.write("sum.yaml", "trainable: sum_1d\nsettings: {n: 16777216}\n" + pasted)
    assert project.json("check", file)["size"] > 1


def test_an_unknown_name_gets_a_suggestion(project):
    assert "did you mean `classifier`" in project.cli("list", "clasifier", status=2).stderr


def test_list_and_schema_need_no_tensorflow():
    printed = python(
        "import sys; sys.modules.update(tensorflow=None, keras=None, pyopencl=None, ray=None)\n"
        "from tunewright.cli import main\n"
        "for line in ('schema', 'list joint', 'list gemm'): main(line.split(), standalone_mode=False)"
    )
    assert all(part in printed for part in ('"$schema"', "latency_ms}", "tile_rows: "))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("res", ["resume"]),
        ("job f", ["fetch", "follow"]),
        ("run a.yaml --ex", ["--executor"]),
        ("run a.yaml --set broken --executor ", ["ray", "local"]),
        ("export out --format ", [*FORMATS, MODEL_FORMAT]),
        ("list reduce_2", ["reduce_2d_rows", "reduce_2d_cols"]),
        ("completion ", ["bash", "zsh", "fish"]),
        ("check ", ["file"]),
        ("best ", ["dir"]),
        ("run a.yaml --out ", ["dir"]),
    ],
)
def test_completions(line, expected):
    *words, typed = line.split(" ")
    items = ShellComplete(main, {}, "tunewright", "").get_completions(words, typed)
    assert sorted(item.value if item.type == "plain" else item.type for item in items) == sorted(expected)


def test_completing_imports_nothing_heavy():
    printed = python(
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from tunewright.cli import main; main(prog_name='tunewright')",
        _TUNEWRIGHT_COMPLETE="bash_complete",
        COMP_WORDS="tunewright run a.yaml --set a=1 --executor l",
        COMP_CWORD="6",
    ).split()
    assert printed[0] == "plain,local"
    assert {"numpy", "pydantic", "yaml", "ray", "rich", "pandas"}.isdisjoint(printed)


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is absent")
def test_bash_runs_the_script(project):
    script = project.cli("completion", "bash").stdout
    script += (
        'COMP_WORDS=(tunewright list cl); COMP_CWORD=2; _tunewright_completion tunewright; echo "$COMPREPLY"'
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path}) == b"classifier\n"
