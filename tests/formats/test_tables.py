import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunewright.core.errors import InputError
from tunewright.formats.tables import read_table

CLEAN = "m,time,kind\n16,0.5,a b\n1024,1.250,é\n8,,c\n"
COLUMNS = {"m": [16, 1024, 8], "time": [0.5, 1.25, None], "kind": ["a b", "é", "c"]}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("0.5", '"0,5"').replace("1.250", '"1,250"'),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("m,time,kind", "M,Time,KIND"),
        CLEAN.replace("8,,c", "m,time,kind\n8,,c"),
        "Timings,,\nMarch, 2024\n\n" + CLEAN,
        CLEAN.replace("16", "\uff11\uff16").replace("0.5", "\uff10\uff0e\uff15"),
        CLEAN.replace("16", "'16").replace("1024", '="1024"'),
        ",m,time,kind\n2,16,0.5,a b\n0,1024,1.250,é\n7,8,,c\n",
        ",Unnamed: 0,m,time,kind\n0,0,16,0.5,a b\n1,1,1024,1.250,é\n2,2,8,,c\nTotal,3,1048,1.75,\n",
        CLEAN + "1048,1.75,Total:\n349.3,0.88,Average\n",
        CLEAN + "Summe,1.75,\n",
        CLEAN + ",1.75,Total\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_ordinary_ways_to_save_a_table_read_alike(read, text):
    table = read(text)
    assert {name: table.column(name) for name in COLUMNS} == COLUMNS
    assert [name.lower() for name in table.names] == list(COLUMNS)
    assert [type(table.column(name)[0]) for name in COLUMNS] == [int, float, str]


def test_gzip_is_read_and_a_cut_one_is_refused(tmp_path):
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert read_table(path).column("m") == COLUMNS["m"]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(path)


def test_lines_count_titles_empty_rows_and_cells_of_several_lines(read):
    assert list(read('Title\n\nm,note\n1,"two\nlines"\n\n2,x\n').lines) == [4, 7]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("1.234,5", 1234.5), ("1,234,567", 1234567), ("1 024", 1024), ("\u22122", -2), ("1e-3", 0.001)],
)
def test_numbers_with_one_reading(read, cell, value):
    assert read(f"m;n\n{cell};1\n").column("m") == [value]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("m,n\n", "line 1: has column names but no rows"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "line 1: has values such as `5.1` where column names"),
        ("m,m\n1,2\n", "two columns are called `m`"),
        (",m\na,2\n", "column 1 has no name"),
        ("k,m\na,1\nb,2\nTotal,4\n", "line 4.*row of totals"),
        ("k,m\na,1\nb,3\nTotal,4\nc,5\nd,6\nTotal,11\n", "line 4.*row of totals"),
        ("k,m\nTotal,3\na,1\nb,2\n", "line 2.*row of totals"),
        ("k,m\na,1\nb,3\nmean,2\n", "line 4.*row of totals or averages"),
        ("k,m\na,1\nb,3\n,4\n", "line 4.*row of totals"),
        ("m,n\n1,2\n3\n", "line 3: .* has 1 cells, not 2"),
        ("m,n\n1,2\n3,4,5\n6,7\n", "line 3: .* has 3 cells, not 2"),
        ('m,n\n1,a\n2,"b\n3,c\n', "line 3: .*quote that is not closed"),
        ("m;n\n8;1\n1.024;2\n", "line 3, column `m`: `1.024` could be .* write 1.0240 or 1024"),
        ('m,n\n"1,024",0.5\n', "line 2, column `m`: `1,024` could be"),
        ("m,n\n1,2\nn/a,3\n", "line 3, column `m`: `n/a` is not a number"),
        ("mm,n\n1,2\n", "has no column `m`; did you mean `mm`"),
        ("m,é\n1,2\n".encode("latin-1"), "save it as CSV UTF-8"),
    ],
)
def test_errors_name_the_file_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read(content).numbers("m")


@pytest.mark.parametrize("last", ["mean,7", "max,1", "Average,9", "sum,"])
def test_the_name_of_a_statistic_is_data_where_the_figures_disagree(read, last):
    assert len(read(f"pooling,value\nnone,1\nmin,3\n{last}\n")) == 3


def test_a_class_called_average_is_data_even_where_the_figures_agree(read):
    assert len(read("size,grade\n1,Average\n5,Good\n3,Average\n")) == 3


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 999), st.integers(1, 999)), min_size=2, max_size=9, unique_by=max),
    st.lists(st.sampled_from(["Total", "Average", "Median"]), unique=True),
    st.booleans(),
)
def test_what_pandas_adds_round_a_table_is_left_out(read, rows, summaries, index):
    import pandas as pd

    frame = pd.DataFrame([(f"k{at}", m, n / 8) for at, (m, n) in enumerate(rows)], columns=["kind", "m", "n"])
    statistics = {"Total": "sum", "Average": "mean", "Median": "median"}
    added = [{"kind": name, **frame[["m", "n"]].agg(statistics[name]).round(4)} for name in summaries]
    table = read(pd.DataFrame([*frame.to_dict("records"), *added]).to_csv(index=index))
    assert {name: table.column(name) for name in table.names} == frame.to_dict("list")


def test_integers_may_have_a_point_but_no_fraction(read):
    table = read("m,n,k\n64.0,1.5,nan\n1e3,2,3\n")
    assert repr(table.integers("m")) == "[64, 1000]"
    for name in "nk":
        with pytest.raises(InputError, match=r"line 2.*not a whole number"):
            table.integers(name)


def test_case_tells_columns_apart_only_where_it_must(read):
    table = read("Tile,tile\n1,2\n")
    assert (table.column("Tile"), table.column("tile")) == ([1], [2])
    with pytest.raises(InputError, match="match its case"):
        table.find("TILE")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.integers(), st.floats(allow_nan=False), st.text('ab,;"\t|')), min_size=1),
    st.sampled_from(",\t"),
)
def test_what_the_csv_module_writes_comes_back(read, rows, separator):
    rows = [(count, ratio, f"x{note}x") for count, ratio, note in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("count", "ratio", "note"), *rows])
    table = read(text.getvalue())
    assert list(zip(*map(table.column, table.names), strict=True)) == rows


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text('a01.,;e- "\t\n\r\0', max_size=40))
def test_any_text_gives_full_columns_or_an_input_error(read, text):
    try:
        table = read(text)
        assert {len(table.column(name)) for name in table.names} == {len(table)}
    except InputError as error:
        assert error.file.endswith("table.csv")
