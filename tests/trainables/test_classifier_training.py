"""What a worker does with the classifier."""

from pathlib import Path

import numpy as np
import pytest

from tunewright.core.trainable import Placement
from tunewright.core.trial import Job, Status, TrialFailure
from tunewright_trainables.data.folds import fit_scaling, stratified_folds
from tunewright_trainables.data.labelled import load_labelled
from tunewright_trainables.models.base import COST_METRICS
from tunewright_trainables.models.classifier import Classifier, Hyperparameters

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]


@pytest.fixture(scope="module")
def digits():
    settings = {"folds": 2, "epochs": 3, "learning_rate": 0.01, "checkpoints": False}
    return Classifier(settings, Path.cwd()).open(Placement(cpus=1))


def scores(epochs):
    return [{name: metrics[name] for name in metrics if name not in COST_METRICS} for metrics in epochs]


def test_it_learns_and_reports_each_epoch(digits):
    epochs = list(digits.evaluate(Job({"epochs": 4})))
    assert [set(metrics) for metrics in epochs] == [set(Classifier.metrics) - {"peak_gpu_memory_mb"}] * 4
    assert epochs[-1]["accuracy"] > 0.93
    assert epochs[-1]["loss"] < epochs[0]["loss"]


def test_scores_depend_on_the_seed_and_not_on_earlier_trials(digits):
    params = {"dropout": 0.3, "batch_norm": True, "hidden_layers": 16, "epochs": 2}
    first = scores(digits.evaluate(Job(params, seed=1)))
    abandoned = digits.evaluate(Job(params, seed=2))
    assert next(abandoned)["loss"] != first[0]["loss"]
    assert scores(digits.evaluate(Job(params, seed=1))) == first


def test_each_fold_scores_as_a_fresh_model_under_keras_fit(digits):
    import keras

    from tunewright_trainables.models.classifier_network import build_network

    data = load_labelled(None)
    folds = stratified_folds(data, 2, seed=0)
    # With whole folds as batches, the order of the rows does not matter.
    *_, result = digits.evaluate(Job({"batch_size": 899}, seed=5))
    expected = []
    for fold in folds:
        mean, deviation = fit_scaling(data.features, fold)
        x, y = (data.features - mean) / deviation, data.labels
        keras.utils.set_random_seed(5)
        model = build_network(Hyperparameters(), 64, 10)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
        model.fit(x[fold.training], y[fold.training], batch_size=899, epochs=3, verbose=0)
        expected.append(model.evaluate(x[fold.held_out], y[fold.held_out], verbose=0))
    assert [result["loss"], result["accuracy"]] == pytest.approx(np.mean(expected, axis=0), abs=1e-3)
    assert [result["loss_std"], result["accuracy_std"]] == pytest.approx(np.std(expected, axis=0), abs=1e-3)


def test_each_optimizer_learns_in_its_own_way(digits):
    results = [
        list(digits.evaluate(Job({"optimizer": name, "hidden_layers": []})))[-1]
        for name in ("adam", "rmsprop", "sgd", "mom", "nest_mom")
    ]
    assert min(result["accuracy"] for result in results) > 0.4
    assert len({result["loss"] for result in results}) == 5


def test_a_worker_reads_its_own_copy_and_random_labels_stay_at_chance(tmp_path):
    rng = np.random.default_rng(0)
    original = tmp_path / "noise.npz"
    np.savez(original, x=rng.normal(size=(2200, 400)), y=rng.permutation(2200) % 2)
    trainable = Classifier({"data": "noise.npz", "folds": 2, "epochs": 8}, tmp_path)
    assert trainable.files() == [original]
    placement = Placement(cpus=1, root=tmp_path / "worker")
    placement.path(tmp_path).mkdir(parents=True)
    original.rename(placement.path(original))
    *_, result = trainable.open(placement).evaluate(Job({}))
    assert result["accuracy"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("params", "status", "message"),
    [
        ({"optimizer": "sgd", "learning_rate": 1e30}, Status.FAILED, "lower the learning_rate"),
        # More than any address space holds, so the allocation fails without touching memory.
        ({"hidden_layers": 2**50}, Status.FAILED, "out of memory"),
        ({"batch_size": 1.5}, Status.INVALID, "batch_size"),
    ],
)
def test_a_trial_that_cannot_train_says_why(digits, params, status, message):
    with pytest.raises(TrialFailure, match=message) as failure:
        list(digits.evaluate(Job(params)))
    assert failure.value.status is status
