"""What the driver does with the classifier's settings and data."""

import subprocess
import sys

import numpy as np
import pytest

from tunewright.core.errors import InputError
from tunewright_trainables.data.folds import fit_scaling, stratified_folds
from tunewright_trainables.data.labelled import load_labelled
from tunewright_trainables.models.classifier import Classifier

TABLE = "a,b,kind\n" + "".join(f"{row},{row / 2},{'xy'[row % 2]}\n" for row in range(20))
X, Y = np.arange(80.0).reshape(20, 2, 2), np.arange(20) % 2


@pytest.mark.slow
def test_the_driver_imports_nothing_heavy():
    script = """
import pathlib, pickle, sys
from tunewright_trainables.models.classifier import Classifier
pickle.loads(pickle.dumps(Classifier({}, pathlib.Path.cwd()))).check_parameter("dropout", [0.1])
print(*{"tensorflow", "keras", "ray"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_missing_tensorflow_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(InputError, match=r"tunewright\[tensorflow\]"):
        Classifier({}, tmp_path)


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        ({"epoch": 3}, TABLE, "settings.epoch: unknown key; did you mean `epochs`"),
        ({"optimizer": "adamm"}, TABLE, "settings.optimizer: should be 'adam'"),
        ({"data": "absent.csv"}, TABLE, "settings.data: there is no file"),
        ({"data": None, "label": "kind"}, TABLE, "settings.data: is needed"),
        ({"folds": 11}, TABLE, "settings.folds: .* `x` has 10; add examples, or set it to 10"),
        ({"batch_size": 17}, TABLE, "settings.batch_size: 17 is more than the 16"),
        ({"label": "kinds"}, TABLE, "did you mean `kind`"),
        ({"label": "a"}, TABLE, "line 2, column `kind`: `x` is not a number.*settings.ignore"),
        ({"ignore": "kind"}, TABLE, "settings.label: 20 examples have 20 different labels"),
        ({"ignore": ["a", "b"]}, TABLE, "no column to learn `kind` from"),
        ({}, "", "is empty"),
        ({}, TABLE.replace(",y", ",x"), "every example has the label `x`"),
        ({}, TABLE + "1,,x\n", "line 22, column `b`: is empty"),
        ({}, TABLE + "1e39,1,x\n", "line 22, column `a`: .* not a finite float32"),
        ({}, TABLE + "1,1,\n", "line 22, column `kind`: has no label"),
        ({}, TABLE + "1,1,X\n", "`X` has 1; add examples, or correct"),
    ],
)
def test_bad_settings_and_tables_are_refused(tmp_path, settings, table, message):
    (tmp_path / "data.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        Classifier({"data": "data.csv"} | settings, tmp_path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "labels": Y}, "has no array `y`"),
        ({"x": X, "y": Y, "z": Y}, "needs one array of features"),
        ({"x": X, "y": Y[1:]}, "one row per label"),
        ({"x": X, "y": np.eye(2)[Y]}, "not one-hot"),
        ({"x": X[:0], "y": Y[:0]}, "holds 0 values"),
        ({"x": np.where(X == 13, np.nan, X), "y": Y}, r"`x\[3\]` is not a finite"),
        ({"x": X, "y": Y.astype(object)}, "cannot be read"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(InputError, match=message):
        Classifier({"data": "data.npz"}, tmp_path)


def test_a_table_and_arrays_give_the_same_examples(tmp_path):
    (tmp_path / "data.csv").write_text("Kind;id;a;b\ndog;r1;1;0,5\ncat;r2;3;4\n")
    np.savez(tmp_path / "data.npz", images=[[[1], [0.5]], [[3], [4]]], kind=["dog", "cat"], id=[1, 2])
    for name in ("data.csv", "data.npz"):
        data = load_labelled(tmp_path / name, "kind", ["id"])
        assert data.features.tolist() == [[1, 0.5], [3, 4]]
        assert [data.classes[label] for label in data.labels] == ["dog", "cat"]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("learning_rat", [0.1], "did you mean `learning_rate`"),
        ("folds", [2, 3], "move it to `settings`"),
        ("dropout", [0, 1], "less than 1"),
        ("hidden_layers", [[8], [8, 0]], "greater than or equal to 1"),
        ("epochs", [1.0, 9.0], "valid integer"),
        ("batch_size", [32, 2048], "2048 is more than the 1437"),
    ],
)
def test_bad_parameters_are_refused(tmp_path, name, values, message):
    with pytest.raises(InputError, match=f"space.{name}.*{message}"):
        Classifier({}, tmp_path).check_parameter(name, values)


def test_a_setting_takes_its_parameter_out_of_the_default_space(tmp_path):
    assert list(Classifier({}, tmp_path).default_space().parameters) == ["hidden_layers", "learning_rate"]
    assert list(Classifier({"learning_rate": 0.001}, tmp_path).default_space().parameters) == [
        "hidden_layers"
    ]


def test_folds_are_stratified_and_hold_each_row_out_once():
    data = load_labelled(None)
    folds = stratified_folds(data, 5, seed=3)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(1797))
    assert not any(set(fold.training) & set(fold.held_out) for fold in folds)
    assert np.ptp([np.bincount(data.labels[fold.held_out]) for fold in folds], axis=0).max() <= 1


def test_held_out_rows_do_not_reach_the_scaling():
    data = load_labelled(None)
    fold = stratified_folds(data, 5, seed=0)[0]
    changed = data.features.copy()
    changed[fold.held_out] += 1000
    np.testing.assert_array_equal(fit_scaling(changed, fold), fit_scaling(data.features, fold))
