"""Model-tuning tasks that answer in milliseconds, for the benchmarks of searches."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

DATA = Path(__file__).resolve().parents[2] / "shared/data"
# Defaults are chosen on these, and reported on others.
LCBENCH_DEVELOPMENT = ("3945", "7593", "34539", "126025", "126026", "126029", "146212", "167104")
# The surrogate's first epoch is before training.
LCBENCH_EPOCHS = np.arange(2, 53)
LCBENCH_SPACE = {
    "batch_size": {"int": [16, 512], "log": True},
    "learning_rate": {"log": [1e-4, 0.1]},
    "momentum": {"uniform": [0.1, 0.99]},
    "weight_decay": {"uniform": [1e-5, 0.1]},
    "layers": {"int": [1, 5]},
    "units": {"int": [64, 1024], "log": True},
    "dropout": {"uniform": [0, 1]},
}
RPART_SPACE = {
    "cp": {"log": [0.00091, 1]},
    "maxdepth": {"int": [1, 30]},
    "minbucket": {"int": [1, 100]},
    "minsplit": {"int": [1, 100]},
    "imputer": {"choices": ["impute.hist", "impute.mean", "impute.median"]},
}
NETWORK_SPACE = {
    "learning_rate_init": {"log": [1e-5, 1]},
    "alpha": {"log": [1e-6, 10]},
    "beta_1": {"uniform": [0, 0.99]},
    "beta_2": {"uniform": [0.5, 0.9999]},
    "scale": {"log": [1e-3, 10]},
    "width": {"int": [4, 64]},
}
SVM_SPACE = {
    "kernel": {"choices": ["linear", "poly", "rbf", "sigmoid"]},
    "C": {"log": [1e-4, 1e4]},
    "tol": {"log": [1e-4, 2]},
    "gamma": {"log": [1e-4, 1e3], "when": "kernel != 'linear'"},
    "degree": {"int": [2, 5], "when": "kernel == 'poly'"},
    "coef0": {"uniform": [-1, 1], "when": "kernel in ('poly', 'sigmoid')"},
}


@dataclass(frozen=True)
class Task:
    # As under `space` in a search file.
    space: dict
    loss: Callable[[dict], float | None]


def task(name):
    """`lcbench:ID`, `rpart:ID`, `table:FILE`, `svm:PIXELS` or `network`."""
    family, _, member = name.partition(":")
    if family == "lcbench":
        return Task(LCBENCH_SPACE, lambda params: lcbench_curve(member, params, LCBENCH_EPOCHS[-1:])[0])
    if family == "rpart":
        return Task(RPART_SPACE, partial(_rpart_error, member))
    if family == "svm":
        return Task(SVM_SPACE, partial(_svm_loss, int(member)))
    return _table(member) if family == "table" else Task(NETWORK_SPACE, _network_loss)


def lcbench_curve(member, params, epochs=LCBENCH_EPOCHS):
    """The validation error after each epoch, as YAHPO Gym predicts it."""
    network, codes = _yahpo("lcbench")
    rows = [[epoch, *(params[name] for name in LCBENCH_SPACE)] for epoch in epochs]
    tasks = np.full((len(rows), 1), codes["OpenML_task_id"][member], np.int32)
    outputs = network.run(None, {"x_cat": tasks, "x_cont": np.array(rows, np.float32)})[0]
    return (1 - outputs[:, 1].astype(float) / 100).tolist()


def _rpart_error(member, params):
    network, codes = _yahpo("rbv2_rpart")
    kinds = [[codes["task_id"][member], codes["num.impute.selected.cpo"][params["imputer"]]]]
    numbers = [[*(params[name] for name in ("cp", "maxdepth", "minbucket", "minsplit")), 1, 10]]
    inputs = {"x_cat": np.array(kinds, np.int32), "x_cont": np.array(numbers, np.float32)}
    return 1 - float(network.run(None, inputs)[0][0, 0])


@cache
def _yahpo(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    network = onnxruntime.InferenceSession(DATA / f"yahpo/{model}.onnx", options)
    return network, json.loads((DATA / f"yahpo/{model}.encoding.json").read_text())


@cache
def _table(name):
    """A configuration gets the result of the nearest row."""
    rows = pd.read_csv(DATA / f"models/{name}.csv.gz")
    columns, values = rows.iloc[:, : rows.columns.get_loc("value")], rows["value"].to_numpy()
    listed = {name: sorted(set(column)) for name, column in columns.items() if column.nunique() <= 10}
    space = {name: {"choices": listed[name]} if name in listed else {"uniform": [0, 1]} for name in columns}
    # A real parameter is its quantile among the rows, which undoes whatever scale they were drawn on.
    places = columns.rank(pct=True)
    for name, choices in listed.items():
        places[name] = columns[name].map(choices.index) / len(choices)
    places = places.to_numpy()

    def loss(params):
        asked = [
            listed[name].index(params[name]) / len(listed[name]) if name in listed else params[name]
            for name in space
        ]
        return float(values[((places - asked) ** 2).sum(axis=1).argmin()])

    return Task(space, loss)


@cache
def _digits(train_size):
    return train_test_split(*load_digits(return_X_y=True), train_size=train_size, random_state=0)


def _network_loss(params):
    """The validation log loss of a small network after five epochs on scikit-learn's digits."""
    train, test, train_labels, test_labels = _digits(800)
    options = dict(params)
    scale, width = options.pop("scale"), options.pop("width")
    model = MLPClassifier([width], max_iter=5, batch_size=100, random_state=0, **options)
    with warnings.catch_warnings(action="ignore"):
        model.fit(train * scale, train_labels)
        return float(log_loss(test_labels, model.predict_proba(test * scale)))


def _svm_loss(pixels, params):
    """The error in telling odd from even digits by some of their pixels."""
    train, test, train_labels, test_labels = _digits(150)
    kept = np.random.default_rng(pixels).permutation(64)[:pixels]
    try:
        with warnings.catch_warnings(action="ignore"):
            model = SVC(max_iter=2000, **params).fit(train[:, kept] / 16, train_labels % 2)
    except ValueError:
        return None
    return 1 - model.score(test[:, kept] / 16, test_labels % 2)
