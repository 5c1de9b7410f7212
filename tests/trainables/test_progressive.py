import numpy as np
import pytest

from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job, Status, TrialFailure
from tunewright_trainables.models.progressive.trainable import Progressive

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]
CPU = Placement(cpus=1)
SMALL = {"holdout": 0.3, "hidden_layers": 24, "learning_rate": 0.01, "batch_size": 64, "epochs": 2}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("precision", ["float16", "bfloat16", "float32", "float64"])
def test_each_precision_learns_with_weights_of_its_type(tmp_path, precision):
    import keras

    trainable = Progressive(SMALL | {"precisions": precision}, tmp_path)
    evaluator = trainable.open(CPU)
    first, last = evaluator.evaluate(Job({}, seed=1))
    assert last["accuracy"] > 0.85 > 0.15 > last["baseline_accuracy"]
    assert last[f"loss_{precision}"] == last["loss"] < first["loss"] < last["baseline_loss"]
    assert set(last) <= set(trainable.metrics)
    evaluator.write_model({}, 1, tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert {weight.dtype for weight in model.weights} == {precision}
    assert np.mean(np.argmax(model(evaluator.data.features), 1) == evaluator.data.labels) > 0.85


def test_weights_survive_each_cast_and_a_longer_last_step_resumes(tmp_path, capsys):
    settings = SMALL | {"holdout": None, "folds": 2, "batch_norm": True, "dropout": 0.1}
    settings["precisions"] = ["float64", "float16", "bfloat16"]
    evaluator = Progressive(settings, tmp_path).open(CPU)
    epochs = list(evaluator.evaluate(Job({"epochs": [4, 1, 1]})))
    assert min(metrics["accuracy"] for metrics in epochs[3:]) > epochs[1]["accuracy"]
    assert [epochs[-1][f"loss_{name}"] for name in settings["precisions"]] == [e["loss"] for e in epochs[3:]]
    assert "seconds_float16" not in epochs[3] and "loss_float32" not in epochs[-1]
    longer = list(evaluator.evaluate(Job({"epochs": [4, 1, 2]})))
    assert longer[:-1] == epochs and "Epochs 1 to 6" in capsys.readouterr().out
    with pytest.raises(TrialFailure, match="one for each") as failure:
        list(evaluator.evaluate(Job({"epochs": [1, 1]})))
    assert failure.value.status == Status.INVALID


def test_an_autoencoder_needs_no_labels_and_exports_in_the_units_of_the_data(tmp_path):
    import keras

    rng = np.random.default_rng(0)
    rows = 100 + 10 * rng.normal(size=(300, 2)) @ rng.normal(size=(2, 6))
    np.savetxt(tmp_path / "plane.csv", rows, "%.4f", ",", header="a,b,c,d,e,f", comments="")
    settings = {"task": "autoencoder", "data": "plane.csv", "folds": 2, "hidden_layers": [8, 2], "epochs": 10}
    settings |= {"activation": "linear", "optimizer": "nest_mom", "learning_rate": 0.02}
    evaluator = Progressive(settings, tmp_path).open(CPU)
    *_, last = evaluator.evaluate(Job({}))
    assert last["loss"] < 0.1 and last["baseline_loss"] == pytest.approx(1, abs=0.2)
    evaluator.write_model({"precisions": "float32"}, 0, tmp_path / "model.keras")
    rebuilt = keras.saving.load_model(tmp_path / "model.keras")(rows)
    assert np.mean(np.square(rebuilt - rows)) < 0.1 * rows.var(axis=0).mean()


@pytest.mark.parametrize(
    ("settings", "space", "message"),
    [
        ({"precisions": ["float8"]}, {}, "settings.precisions.0: should be 'float16'"),
        ({"precision": "float16"}, {}, "did you mean `precisions`"),
        ({"epochs": [1, 2, 3]}, {}, r"settings.epochs: \[1, 2, 3\] does not match"),
        ({"precisions": "float32"}, {"epochs": [[1, 2]]}, "space.epochs: .* does not match"),
        ({}, {"task": ["autoencoder"]}, "move it to `settings`"),
        ({"batch_size": 5000}, {}, "settings.batch_size: 5000 is more"),
        ({"data": "absent.csv"}, {}, "there is no file"),
        ({"task": "autoencoder", "data": "two.npz"}, {}, "5 folds need 5 examples"),
    ],
)
def test_bad_input_is_refused_before_any_trial(tmp_path, settings, space, message):
    np.savez(tmp_path / "two.npz", x=np.eye(2))
    with pytest.raises(InputError, match=message):
        trainable = Progressive(settings, tmp_path)
        for name, values in space.items():
            trainable.check_parameter(name, values)
        trainable.check_together(space)
