"""Search files and tables as people save and type them."""

import pytest

from tunewright.config.file import parse_assignment
from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.formats.recorded import read_recorded
from tunewright.formats.yaml import dump_document, parse_document

CLEAN = """\
trainable: f.py:score
settings: {Name: Résumé, Budget: 3}
space:
  Int: {int: [1, 4], step: 3}
  Rate: {log: [0.01, 1], points: 3, when: Int > 1}
  rate: [{Step: 1}]
objective: {minimize: Loss}
search: {strategy: grid, budget: 7, early_stopping: {grace_epochs: 2}, start: {Int: 1, rate: {Step: 1}}}
resources: {cpus: 1}
trial: {timeout: 5}
"""


def recased(change):
    text = CLEAN
    for key in (
        *("trainable", "settings", "space", "int", "step", "log", "points", "when", "objective", "minimize"),
        *("search", "strategy", "budget", "early_stopping", "grace_epochs", "start", "cpus", "timeout"),
    ):
        text = text.replace(f"{key}:", f"{change(key)}:")
    return text


@pytest.fixture(autouse=True)
def function(project):
    project.write("f.py", "def score(config):\n    return 1\n")


@pytest.mark.parametrize(
    "content",
    [
        recased(str.upper).encode(),
        recased(str.capitalize).encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
    ],
    ids=["upper", "capitalised", "bom-crlf", "cr", "utf-16"],
)
def test_a_search_file_reads_as_the_clean_one(project, content):
    path = project.folder / "mes données.yaml"
    path.write_bytes(content)
    search = Search.load(path)
    assert search.document == parse_document(CLEAN)
    assert search.plan(None, None).size == 4


def test_overrides_and_mappings_take_any_case_too(project):
    overrides = {"Search.BUDGET": 9, "Space.Int": {"Pow2": [1, 2]}, "Settings.Name": "b"}
    document = Search.load(parse_document(recased(str.upper)), overrides).document
    assert document["search"]["budget"] == 9
    assert document["space"]["Int"] == {"pow2": [1, 2]}
    assert document["settings"] == {"Name": "b", "Budget": 3}


def test_a_built_in_takes_its_settings_in_any_case():
    search = Search.load({"Trainable": "gemm", "Settings": {"M": 2, "n": 2, "k": 2, "DType": "float64"}})
    assert search.problem().dtype == "float64"


def test_one_key_in_two_cases_is_refused(project):
    path = project.write("s.yaml", CLEAN.replace("budget: 7", "budget: 7, Budget: 8"))
    with pytest.raises(InputError, match=r"search\.Budget: is given twice"):
        Search.load(path)


@pytest.mark.parametrize(
    ("line", "number"),
    [
        ("settings: {rate: 0,01}", "0,01"),
        ("settings:\n  rate: 0,01", "0,01"),
        ("settings:\n  rate: -1,5e-3", "-1,5e-3"),
        ("settings:\n  rows: 1,000,000", "1,000,000"),
        ("space: {x: [0,5, 1,5]}", "0,5"),
        ("space: {x: [0,5; 1,5]}", "0,5"),
        ("space: {x: [0,001,0,01]}", "0,001"),
        ("space: {x: {uniform: [0, 1], step: 0,5}}", "0,5"),
        ("space:\n  x:\n  - 0,5", "0,5"),
        ("constraints: [x < 1,5 and x > 0]", "1,5"),
        ("space: {x: [1]}\nconstraints:\n- x < 0,5", "0,5"),
        ("space: {x: [1]}\nconstraints: ['(x < 0,5) or x > 3']", "0,5"),
        ("space:\n  x: [1]\n  y:\n    choices: [1]\n    when: x > 0,5", "0,5"),
    ],
)
def test_a_decimal_comma_is_named(project, line, number):
    project.write("s.yaml", f"trainable: f.py:score\n{line}\n")
    message = project.cli("check", "s.yaml", status=2).stderr
    assert number in message and "point" in message


@pytest.mark.parametrize(
    "text",
    [
        *("[0,5]", "[1,2,4,8]", "[1,2,4, 8]", "[0.5,1, 2]", "[[1,2], [3,4]]", "[1,2,\n 3,4]", "[08,09]"),
        *("'0,1'", "64,32,16", "{a: 1,b: 2}", "[x > 1,y > 2]"),
    ],
)
def test_other_commas_keep_their_meaning(text, caplog):
    assert parse_assignment(f"a={text}") == ("a", parse_document(text))
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "items", "pair"),
    [("[1,2, 4]", [1, 2, 4], "1,2"), ("[1, 2,5]", [1, 2, 5], "2,5")],
)
def test_unevenly_spaced_numbers_mean_what_yaml_says_with_a_warning(text, items, pair, caplog):
    assert parse_assignment(f"a={text}") == ("a", items)
    assert f"`{pair}` is read as two items" in caplog.text and "decimal point" in caplog.text


@pytest.mark.parametrize("line", [r'files: ["data\0.csv"]', r'search: {"\ud800": 1}'])
def test_a_backslash_in_double_quotes_is_named(project, line):
    project.write("s.yaml", f"trainable: f.py:score\n{line}\n")
    assert "line 2: a backslash" in project.cli("check", "s.yaml", status=2).stderr


@pytest.mark.parametrize(
    "lines", ["search:\xa0\n  seed: 1\n", "name:\xa0a\n  b: 1\n", "space: {x: [1,\xa02]}"]
)
def test_a_no_break_space_is_named(project, lines):
    project.write("s.yaml", f"trainable: f.py:score\n{lines}")
    assert "line 2: has a no-break space" in project.cli("check", "s.yaml", status=2).stderr


def test_a_decimal_comma_beside_words_is_a_number(project):
    path = project.write("t.csv", "rate;layers;value\n0,5;8,4;1\nauto;8,4,2;2\n")
    assert read_recorded(path).params == [{"rate": 0.5, "layers": "8,4"}, {"rate": "auto", "layers": "8,4,2"}]


def test_text_with_a_comma_survives_being_stored():
    assert parse_document(dump_document({"gpus": "0,1"}), typed=True) == {"gpus": "0,1"}
    # Earlier releases stored it without quotes.
    assert parse_document("gpus: 0,1") == {"gpus": "0,1"}
    with pytest.raises(InputError, match=r"--set settings\.rate: `0,01`"):
        parse_assignment("settings.rate=0,01")


def test_a_spreadsheets_table_in_a_folder_with_accents(project):
    table = "Mesures d'été;\r\n\r\nTile;VALUE\r\n8;2,5\r\n;\r\n16;0,25\r\n"
    path = project.write("mes données/é s.yaml", "Trainable: Replay\nSettings: {File: été 1.csv}\n")
    (path.parent / "été 1.csv").write_bytes(table.encode("utf-8-sig"))
    project.run(path, "--set", "Search.Strategy=Grid", out="résultats 1")
    best = project.json("best", "résultats 1")
    assert (best["params"], best["metrics"]["value"]) == ({"Tile": 16}, 0.25)
