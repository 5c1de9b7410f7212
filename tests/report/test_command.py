"""`tunewright report`, as far as no browser is needed."""

import html
import math
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tunewright.core.trial import Status


def test_a_ledger_of_the_first_format_gives_the_same_best_as_the_command(project):
    shutil.copytree(Path(__file__).parents[1] / "formats/v1/run", "old")
    before = Path("old/ledger.sqlite").read_bytes()
    project.cli("report", "old", "old/", "--to", "pages/old.html")
    page = Path("pages/old.html").read_text()
    config = re.search(r"<pre>(.*?)</pre>", page, re.DOTALL)[1]
    assert yaml.safe_load(html.unescape(config)) == project.json("best", "old")["params"]
    assert "Learning curves" in page and "runs compared" not in page
    assert Path("old/ledger.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [
        ([], "No trial has finished yet"),
        ([{"error": "boom"}], "No trial succeeded"),
        ([{"loss": 1.0, "status": Status.PRUNED}] * 2, "No trial succeeded"),
        ([{"loss": 7.0}, {"loss": 8.0}], "No trial meets the requirements"),
        ([{"loss": 1.0}], "measured once"),
        ([{"loss": 0, "seconds": 0.0}, {"loss": -1.7e308}, {"loss": 1.7e308}], "-1.7e308"),
        ([{"metrics": {"loss": 1.0, "loss_std": math.nan, "odd": [math.inf]}}] * 2, "measured once"),
    ],
)
def test_a_run_with_little_to_show_says_so(project, recorded, trial, outcomes, words):
    trials = [trial(number, {"x": number}, **outcome) for number, outcome in enumerate(outcomes)]
    project.cli("report", recorded(trials, search="require: [loss < 5]").folder, "--to", "page.html")
    page = Path("page.html").read_text()
    assert words in page
    assert not re.search(r'[",](nan|inf)[%,"]', page)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("run0/ledger.sqlite", "a run's own file"),
        ("run0/ledger.sqlite-wal", "a run's own file"),
        ("run0/profiles.json", "a run's own file"),
        ("run1/ledger.sqlite", "a run's own file"),
        ("link.html", "a run's own file"),
        ("search.yaml", "a file that the run uses"),
        ("run0", "is a folder"),
        ("search.yaml/page.html", "cannot be written"),
    ],
)
def test_the_page_never_replaces_a_file_of_a_run(project, recorded, trial, target, cause):
    search = project.write("search.yaml", "trainable: model.py:train")
    for _ in range(2):
        recorded([trial(0, {"x": 1}, 1.0)], file=str(search))
    Path("link.html").symlink_to("run0/ledger.sqlite")

    def contents():
        return {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}

    before = contents()
    assert cause in project.cli("report", "run0", "--to", target, status=2).stderr
    assert contents() == before


def test_the_page_may_go_in_the_run_folder(project, recorded):
    project.cli("report", recorded([]).folder, "--to", "run0/report.html")
    assert Path("run0/report.html").read_text().startswith("<!doctype html>")


def test_a_folder_without_a_run_is_named(project, recorded):
    result = project.cli("report", recorded([]).folder, "nowhere", "--to", "page.html", status=2)
    assert "nowhere: holds no run" in result.stderr
    assert not Path("page.html").exists()


def test_no_command_writes_over_the_ledger_of_any_run(project, recorded, trial):
    one, other = (recorded([trial(0, {"x": 1}, 1.0)]).folder for _ in range(2))
    for command in (["schema"], ["export", one, "--format", "csv"], ["report", one]):
        assert "run's own" in project.cli(*command, "--to", other / "ledger.sqlite", status=2).stderr
    assert len(project.json("trials", other)) == 1
