"""The joint search over a classifier and its kernels."""

import subprocess
import sys

import numpy as np
import pytest

import tunewright
from tunewright.config.search import Search
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job, Status, TrialFailure

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]
DOCUMENT = {
    "trainable": "joint",
    "settings": {"holdout": 0.3, "epochs": 3, "learning_rate": 0.01, "batch_norm": True, "dropout": 0.1},
    "space": {"hidden_layers": [[16, 16]]},
}
WORKER = Placement(cpus=1)


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield Search.load(DOCUMENT)


@pytest.fixture(scope="module")
def params(search):
    return search.space(None, None)[1][0]


@pytest.fixture(scope="module")
def evaluator(search):
    return search.trainable.open(WORKER)


def test_a_model_is_trained_once_for_all_tilings_and_processes(search, evaluator, params, monkeypatch):
    from tunewright_trainables.models.dense import DenseLearner

    epochs = list(evaluator.evaluate(Job(params, seed=7)))
    first = epochs[-1]
    assert len(epochs) == 3
    assert all(epoch["latency_ms"] > 0 for epoch in epochs)
    assert first["accuracy"] > 0.85 > 0.15 > first["baseline_accuracy"]
    assert first["logit_error"] < 1e-4
    assert not first["reused"]
    monkeypatch.setattr(DenseLearner, "run_epoch", lambda *_: pytest.fail("it trained again"))
    for worker in (evaluator, search.trainable.open(WORKER)):
        again = list(worker.evaluate(Job(params | {"block_depth": 16}, seed=7)))
        assert [epoch["accuracy"] for epoch in again] == [epoch["accuracy"] for epoch in epochs]
        assert again[-1]["reused"]


def test_kernels_that_disagree_with_keras_give_a_wrong_result(evaluator, params, monkeypatch):
    from tunewright_kernels import Library

    gemm = Library.gemm
    monkeypatch.setattr(Library, "gemm", lambda self, a, b, bias, relu: gemm(self, a, b, bias=bias))
    with pytest.raises(TrialFailure, match="differ from Keras") as failure:
        list(evaluator.evaluate(Job(params, seed=7)))
    assert failure.value.status is Status.WRONG_RESULT


def test_a_tiling_that_cannot_run_fails_before_the_first_epoch(evaluator, params):
    with pytest.raises(TrialFailure, match="vector_width") as failure:
        next(evaluator.evaluate(Job(params | {"vector_width": 3})))
    assert failure.value.status is Status.INVALID


def test_the_export_runs_as_in_keras_without_tensorflow(evaluator, params, tmp_path):
    import keras

    evaluator.write_model(params, 7, tmp_path / "digits.keras")
    features = evaluator.data.features[:200]
    np.save(tmp_path / "x.npy", features)
    program = """
import sys, numpy
from tunewright_kernels import Network
network = Network.load("digits.keras")
print(*network.predict(numpy.load("x.npy")))
assert network.tiling
assert not {"tensorflow", "keras", "ray", "tunewright"} & set(sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    expected = np.argmax(keras.saving.load_model(tmp_path / "digits.keras")(features), axis=1)
    assert printed.split() == list(map(str, expected))


def test_the_tiling_follows_the_workers_device(search):
    for device, family in (({}, "local"), (None, "vector")):
        space, starts = search.space(device, None)
        assert family in space.domains[space.names.index("family")].examples()
        assert space.find(starts[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"data": "absent.csv"}}, "there is no file"),
        ({"settings": {"inference_bach": 1}}, "inference_batch"),
        ({"settings": {"batch_size": 5000}}, "more than the"),
        ({"settings": {"folds": 500}}, "500 folds need"),
        ({"settings": {"activation": "tanh"}}, "'relu' or 'linear'"),
        ({"space": {"activation": ["gelu"]}}, "'relu' or 'linear'"),
        ({"space": {"tile_row": [4]}}, "tile_rows"),
        ({"space": {"hidden_layers": [[0]]}}, "space.hidden_layers"),
        ({"space": {"inference_batch": [1, 2]}}, "move it to `settings`"),
        ({"resources": {"gpus": 0.5}}, "cannot share its GPU"),
    ],
)
def test_bad_input_is_refused_before_any_trial(search, change, message):
    with pytest.raises(tunewright.InputError, match=message):
        tunewright.check(DOCUMENT | change)
