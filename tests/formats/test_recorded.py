import gzip
import json
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright.core.errors import InputError
from tunewright.core.listed_space import ListedSpace
from tunewright.core.sampling import Sampler
from tunewright.core.space import ABSENT
from tunewright.formats.recorded import read_recorded

CLEAN = "tile,mode,value\n16,b,0.25\n4,a,1.5\n8,a,\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="table.csv", **options):
        content = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return read_recorded(tmp_path / name, **options)

    return read_text


def outcomes(recorded):
    return [recorded.outcome_at(point) for point in recorded.space().rows]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (CLEAN, "table.csv.gz"),
        ("\ufeffTimings\r\n\r\ntile;mode;Value\r\n4;a;1,5\r\n8;a;N/A\r\n;;\r\n16;b;0,25\r\n", "table.csv"),
        ("value\ttile\tmode\nnan\t8\ta\n1.5\t4\ta\n0.25\t16\tb\n", "table.tsv"),
        ("tile,mode,value,note\n16,b,0.25,good\n4,a,1.5,\n8,a,failed,no memory\n", "table.csv"),
        (CLEAN + "4,a,1\n4,a,2\n16,b,\n", "repeats.csv"),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved_or_ordered(read, text, name):
    recorded = read(text, name)
    assert recorded.params == [{"tile": 4, "mode": "a"}, {"tile": 8, "mode": "a"}, {"tile": 16, "mode": "b"}]
    assert recorded.values == [1.5, None, 0.25]
    assert [domain.ordered for domain in recorded.space().domains] == [True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,time\n1,2\n", "has no column `value`"),
        ("value\n1\n", "needs 1 to 200 parameters"),
        ("x,value\n1,2\n2,3 ms\n", "line 3, column `value`"),
        ("x,value\n-,-\n1,2\n", "line 2, column `value`"),
        ("x,value\n1,2\n#DIV/0!,3\n", "line 3, column `x`.*spreadsheet"),
        ("x,value\n" + "1,2\n" * 10 + "Mean,2\n", "line 12, column `x`.*only text"),
        ("x,value,y\n1,2,1\n1,3,2\n", "`y` differs between rows"),
        ('{"ConfigurationSpace": {}}', "tunewright import"),
        ('{"results": []}', "no results"),
        ('{"results": [{"times": {}}]}', "results.0.configuration"),
        ('{"results": [', "not valid JSON"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(text)
    assert error.value.file.endswith("table.csv")


def test_columns_from_the_first_metric_on_are_not_parameters(read):
    text = "x,energy,value,size\n1,5,2,7\n"
    recorded = read(text, metrics=["energy"])
    assert recorded.params == [{"x": 1}]
    assert outcomes(recorded)[0].metrics == {"value": 2, "energy": 5, "size": 7}
    assert read(text, parameters=["x", "size"]).params == [{"x": 1, "size": 7}]


@pytest.mark.parametrize(
    "text",
    [
        "number,status,x,size,loss,seconds,error,first_metric\n0,ok,1,5,2,0.1,,size\n",
        "x,size,loss,Status,number,error,seconds,first_metric,note\n1,5,2,ok,0,,0.1,size,good\n",
    ],
)
def test_an_export_is_known_by_its_column_names(read, text):
    recorded = read(text, metrics=["loss"])
    assert recorded.params == [{"x": 1}]
    assert outcomes(recorded)[0].metrics == {"value": 2, "loss": 2, "size": 5}


def test_a_table_whose_result_has_a_name_of_ours_is_no_export(read):
    recorded = read("number,x,error,seconds,status\n3,1,0.5,9,ok\n", metrics=["error"])
    assert (recorded.params, recorded.values) == ([{"number": 3, "x": 1}], [0.5])


def test_a_word_among_numbers_is_a_value_if_it_recurs_or_is_vouched_for(read):
    text = "x,value\n" + "1,2\n" * 10 + "auto,3\n"
    assert read(text + "auto,3\n").params == read(text, parameters=["x"]).params == [{"x": 1}, {"x": "auto"}]


@pytest.mark.parametrize("gap", ["", "NaN"])
def test_an_empty_parameter_cell_is_an_absent_parameter(read, gap):
    recorded = read(f"kind,momentum,value\nadam,{gap},1\nsgd,0.5,2\nsgd,0.9,3\n")
    assert recorded.params[0] == {"kind": "adam"}
    assert recorded.space().settle([0, 1]) == recorded.space().encode({"kind": "adam"}) == (0, ABSENT)
    assert recorded.space().find({"kind": "sgd"}) is None


def test_a_cache_cut_off_anywhere_gives_its_whole_entries(read):
    entries = {"1": {"x": 1, "time": 0.5, "times": [0.5]}, "2": {"x": 2, "time": "CompilationFailedConfig"}}
    entries["3"] = {"x": 3, "time": 0.125}
    text = json.dumps({"tune_params_keys": ["x"], "tune_params": {"x": [1, 2, 3]}, "cache": entries})
    ends = [text.index(json.dumps(entry)) + len(json.dumps(entry)) for entry in entries.values()]
    for cut in range(ends[0], len(text) + 1):
        assert read(text[:cut]).values == [0.5, None, 0.125][: sum(end <= cut for end in ends)], text[:cut]
    with pytest.raises(InputError, match="not valid JSON"):
        read(text.replace('"x": 2,', '"x": 2'))


@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1), st.integers(0, 100))
def test_a_listed_space_offers_just_its_rows(rows, seed):
    space = ListedSpace({"a": [1, 2, 3, 4], "b": [1, 2, 3, 4]}, rows)
    assert {space.settle((a, b)) for a in range(4) for b in range(4)} - {None} == rows
    seen, rng = set(), Random(seed)
    while point := Sampler(space).draw(rng, seen):
        assert point not in seen
        seen.add(point)
    assert sorted(seen) == list(space) == sorted(rows)


def test_the_shared_cache_and_t4_results_agree(shared):
    cache = read_recorded(shared("data/formats/kt_cache_convolution_A100_excerpt.json"))
    t4 = read_recorded(shared("data/formats/t4_results_convolution_A100_excerpt.json"))
    assert (cache.params, cache.values) == (t4.params, t4.values)
    statuses = [outcome.status for outcome in outcomes(cache)]
    assert statuses == [outcome.status for outcome in outcomes(t4)]
    assert Counter(statuses)["ok"] == 40
    assert set(statuses) == {"ok", "failed", "build_failed"}


def test_a_shared_table_has_its_documented_rows(shared):
    values = read_recorded(shared("data/spaces/convolution_A100.csv.gz")).values
    assert (len(values), values.count(None), min(filter(None, values))) == (4362, 161, 0.5536)
