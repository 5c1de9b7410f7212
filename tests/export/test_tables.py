"""`Run.to_dataframe`, and the columns that it shares with the CSV export."""

import csv
from pathlib import Path

import pandas as pd
import pytest

from tunewright import Run, Status, Trial
from tunewright.core.trial import Problem
from tunewright.export import Results, export
from tunewright.export.tables import to_dataframe


def results(trials):
    return Results(Path("run"), {"objective": {"minimize": "loss"}}, trials, [])


def ok(params, metrics=None, **more):
    return Trial(0, params, Status.OK, metrics or {"loss": 1.0}, **more)


def test_a_stored_run_has_the_rows_and_columns_of_its_csv(tmp_path):
    run = Run(Path(__file__).parents[1] / "formats/v1/run")
    run.export("csv", tmp_path / "trials.csv")
    frame, table = run.to_dataframe(), pd.read_csv(tmp_path / "trials.csv")
    assert len(frame) == run.trial_count > 0
    assert list(frame) == [name for name in table if name != "first_metric"]
    for name in ("number", "status"):
        assert list(frame[name]) == list(table[name])


@pytest.mark.parametrize(
    ("values", "whole", "with_a_gap"),
    [
        ([1, 2**60], "int64", "Int64"),
        ([1, 0.5], "float64", "float64"),
        ([True, False], "bool", "boolean"),
        (["=a", "1"], "string", "string"),
        ([[64], [32]], "object", "object"),
        ([True, 1], "object", "object"),
        ([0.5, 2**60 + 1], "object", "object"),
        ([2**70, 1], "object", "object"),
    ],
)
def test_types_keep_the_values_and_an_absent_parameter_is_missing(values, whole, with_a_gap):
    trials = [ok({"x": value}) for value in values]
    column, gapped = to_dataframe(results(trials)).x, to_dataframe(results([*trials, ok({})])).x
    assert (column.dtype, gapped.dtype) == (whole, with_a_gap)
    assert column.tolist() == gapped.tolist()[:2] == values
    assert gapped.isna().tolist() == [False, False, True]


def test_failures_and_misses():
    failed = Trial(1, {}, Status.FAILED, {}, "boom")
    frame = to_dataframe(results([ok({}, missed=("loss < 1",)), failed]))
    assert list(frame.status == "ok") == list(frame.loss.notna()) == list(frame.error.isna()) == [True, False]
    assert (frame.error[1], frame.missed[0]) == ("boom", "loss < 1")


def test_clashing_names_stay_apart_in_both(tmp_path):
    params = {"status": "mine", "loss": 2, "params.loss": 3, "n": 4}
    problem = Problem("own", "float32", {"n": 5, "device": 6})
    clashing = results([ok(params, {"loss": 7, "seconds": 8}, problem=problem, device_kind="cpu")])
    (row,) = to_dataframe(clashing).drop(columns=["error", "operation", "dtype"]).to_dict("records")
    assert row == {
        **{"number": 0, "status": "ok", "device": "cpu", "n": 5, "sizes.device": 6, "seconds": 0},
        **{"params.status": "mine", "params.params.loss": 2, "params.loss": 3, "params.n": 4},
        **{"metrics.loss": 7, "metrics.seconds": 8},
    }
    export(clashing, "csv", tmp_path / "a.csv")
    assert next(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == list(to_dataframe(clashing))


def test_a_campaign_has_its_shapes():
    problems = [Problem("fill", "int32", {"n": 8}), Problem("gemm_nn", "float32", {"m": 2, "n": 3, "k": 4})]
    frame = to_dataframe(results([ok({"tile": 1}, problem=each, device_kind="cpu") for each in problems]))
    assert list(frame)[2:9] == ["device", "operation", "dtype", "n", "m", "k", "tile"]
    assert (list(frame.n), list(frame.m.isna()), frame.m.dtype) == ([8, 3], [True, False], "Int64")


def test_a_run_without_trials():
    frame = to_dataframe(results([]))
    assert frame.empty
    assert list(frame) == ["number", "status", "seconds", "error"]
    assert list(frame.dtypes) == ["int64", "category", "float64", "string"]


@pytest.mark.slow
def test_a_hundred_thousand_trials():
    frame = to_dataframe(results([ok({"x": 1}), ok({})] * 50_000))
    assert (len(frame), frame.x.sum()) == (100_000, 50_000)
