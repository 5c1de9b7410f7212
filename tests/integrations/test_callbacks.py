"""Each callback against its real framework, in this process."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

import tunewright
from tunewright import InputError, Pruned, RunningTrial, callbacks
from tunewright.core.metrics import as_metrics
from tunewright.core.running import running
from tunewright.core.trial import Job

pytestmark = pytest.mark.slow
X, Y = load_digits(n_class=3, return_X_y=True)
X = X.astype("float32") / 16
HELD = X[400:], Y[400:]
X, Y = X[:400], Y[:400]
EPOCHS = 6


class Killed(BaseException):
    pass


def attempt(folder, script, *, killed_at=None, pruned_at=None):
    """The epochs that the script reports, and what it returns."""
    epochs, result = [], None

    def send(metrics, _):
        if metrics["epoch"] == killed_at:
            raise Killed
        epochs.append(as_metrics(metrics))
        return metrics["epoch"] == pruned_at

    with running(RunningTrial(Job({}), folder, send)):
        if killed_at or pruned_at:
            with pytest.raises(Killed if killed_at else Pruned):
                script()
        else:
            result = script()
    return epochs, result


def counters(epochs):
    return [each["epoch"] for each in epochs]


def with_keras(**options):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(3, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    reporting = [callbacks.KerasCallback(**options)]
    model.fit(X, Y, validation_data=HELD, epochs=EPOCHS, shuffle=False, callbacks=reporting, verbose=0)
    return model


def with_torch(**options):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(64, 3))
    optimizer = torch.optim.Adam(model.parameters())
    for _, report in callbacks.torch_epochs(EPOCHS, model, optimizer, **options):
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(torch.tensor(X)), torch.tensor(Y))).backward()
        optimizer.step()
        report({"loss": loss})


def with_lightning(package="lightning", trainer=(), **options):
    torch, lightning = pytest.importorskip("torch"), pytest.importorskip(package)

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(64, 3)

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("val/loss", self.training_step(batch))

        def on_train_epoch_end(self):
            self.log("logged_last", self.current_epoch + 1.0)

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)]

    torch.manual_seed(0)
    loaders = [torch.utils.data.DataLoader(list(zip(*data, strict=True)), 100) for data in ((X, Y), HELD)]
    reporting = [callbacks.LightningCallback(**options)]
    made = lightning.Trainer(
        max_epochs=EPOCHS, callbacks=reporting, logger=False, enable_progress_bar=False, **dict(trainer)
    )
    made.fit(model := Classifier(), *loaders)
    made.validate(model, loaders[1])
    return made


def with_pytorch_lightning(**options):
    return with_lightning("pytorch_lightning", {"enable_checkpointing": False}, **options)


def with_xgboost(**options):
    xgboost = pytest.importorskip("xgboost")
    params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 2, "eta": 0.1, "nthread": 1}
    evals, reporting = [(xgboost.DMatrix(*HELD), "held")], [callbacks.XGBoostCallback(**options)]
    return xgboost.train(params, xgboost.DMatrix(X, Y), EPOCHS, evals=evals, callbacks=reporting)


def with_xgboost_estimator(**options):
    reporting = [callbacks.XGBoostCallback(**options)]
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=EPOCHS, n_jobs=1, callbacks=reporting)
    return model.fit(X, Y, eval_set=[HELD])


def with_xgboost_cv():
    xgboost = pytest.importorskip("xgboost")
    xgboost.cv({"nthread": 1}, xgboost.DMatrix(X, Y), EPOCHS, callbacks=[callbacks.XGBoostCallback()])


def with_lightgbm(**options):
    lightgbm = pytest.importorskip("lightgbm")
    options |= {"valid_sets": [lightgbm.Dataset(*HELD)], "callbacks": [callbacks.LightGBMCallback()]}
    return lightgbm.train({"num_threads": 1}, lightgbm.Dataset(X, Y), EPOCHS, **options)


def with_lightgbm_estimator():
    model = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=EPOCHS, n_jobs=1)
    model.fit(X, Y, eval_set=[HELD], callbacks=[callbacks.LightGBMCallback()])


def with_lightgbm_cv():
    lightgbm = pytest.importorskip("lightgbm")
    lightgbm.cv({"num_threads": 1}, lightgbm.Dataset(X, Y), EPOCHS, callbacks=[callbacks.LightGBMCallback()])


METRICS = {
    with_keras: ["val_loss", "loss"],
    with_torch: ["loss"],
    with_lightning: ["val/loss", "logged_last"],
    with_pytorch_lightning: ["val/loss", "logged_last"],
    with_xgboost: ["held_mlogloss"],
    with_xgboost_estimator: ["validation_0_mlogloss"],
    with_xgboost_cv: ["test_rmse", "test_rmse_std", "train_rmse", "train_rmse_std"],
    with_lightgbm: ["valid_0_l2"],
    with_lightgbm_estimator: ["valid_0_multi_logloss"],
    with_lightgbm_cv: ["valid_l2", "valid_l2_std"],
}
MODELS = {
    with_keras: "model.keras",
    with_torch: "model.pt",
    with_lightning: "model.ckpt",
    with_pytorch_lightning: "model.ckpt",
    with_xgboost: "model.ubj",
    with_xgboost_estimator: "model.ubj",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if importlib.util.find_spec("xgboost"):
        monkeypatch.setattr("tunewright.callbacks.for_xgboost._SECONDS_BETWEEN_CHECKPOINTS", 0)
    return tmp_path / "trial"


@pytest.mark.parametrize("script", METRICS)
def test_epochs_are_reported_until_the_trial_is_pruned(folder, script):
    epochs, _ = attempt(folder, script, pruned_at=4)
    assert counters(epochs) == [1, 2, 3, 4]
    assert all(each.keys() == {"epoch", *METRICS[script]} for each in epochs)
    assert epochs[-1][METRICS[script][0]] < epochs[0][METRICS[script][0]]


@pytest.mark.parametrize("script", METRICS)
def test_a_callback_is_refused_outside_a_trial(script):
    with pytest.raises(InputError, match="no trial is running"):
        script()


@pytest.mark.parametrize("script", MODELS)
def test_a_trial_that_is_killed_twice_gives_the_epochs_of_one_that_is_not(folder, script):
    whole, _ = attempt(folder.with_name("whole"), script)
    parts = [attempt(folder, script, killed_at=epoch)[0] for epoch in (3, EPOCHS, None)]
    assert [*map(counters, parts)] == [[1, 2], [3, 4, 5], [6]]
    assert [each for part in parts for each in part] == [pytest.approx(each) for each in whole]
    assert [path.name for path in folder.iterdir()] == [MODELS[script]]


@pytest.mark.parametrize("script", MODELS)
def test_a_second_fit_counts_on_and_takes_no_checkpoint_for_the_first(folder, script):
    def twice():
        script()
        script()

    assert counters(attempt(folder, twice, killed_at=9)[0]) == [*range(1, 9)]
    assert counters(attempt(folder, twice, pruned_at=2)[0]) == [1, 2]


@pytest.mark.parametrize("script", MODELS)
def test_nothing_is_written_without_save(folder, script):
    assert len(attempt(folder, lambda: script(save=False))[0]) == EPOCHS
    assert not folder.exists()


def test_keras_saves_the_weights_of_a_model_that_cannot_describe_itself(folder):
    keras = pytest.importorskip("keras")

    class Odd(keras.Model):
        def __init__(self, anything):
            super().__init__()
            self.layer = keras.layers.Dense(1)

        def call(self, inputs):
            return self.layer(inputs)

    def script():
        (model := Odd(object())).compile("sgd", "mse")
        model.fit(X, Y, epochs=3, callbacks=[callbacks.KerasCallback()], verbose=0)

    attempt(folder, script, killed_at=2)
    assert counters(attempt(folder, script)[0]) == [2, 3]
    assert [path.name for path in folder.iterdir()] == ["model.weights.h5"]


def test_lightning_reports_late_logs_but_no_sanity_check_and_keeps_its_own_checkpoints(folder):
    epochs, trainer = attempt(folder, lambda: with_lightning(trainer={"check_val_every_n_epoch": 2}))
    assert [each["logged_last"] for each in epochs] == counters(epochs)
    assert ["val/loss" in each for each in epochs] == [False, *[True] * 5]
    assert Path(trainer.checkpoint_callback.best_model_path).exists()


def test_a_torch_loop_that_is_left_early_saves_its_model(folder):
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(1, 1)

    def script():
        for _ in callbacks.torch_epochs(5, model):
            break

    attempt(folder, script)
    assert torch.load(folder / "model.pt")["weight"] == model.weight
    with pytest.raises(InputError, match="cannot save a list"):
        attempt(folder, lambda: next(callbacks.torch_epochs(5, model, [])))


def test_xgboosts_own_early_stopping_and_history_survive_a_kill(folder):
    xgboost = pytest.importorskip("xgboost")

    def script():
        options = {"early_stopping_rounds": 4, "n_jobs": 1, "callbacks": [callbacks.XGBoostCallback()]}
        noise = np.random.default_rng(0).normal(size=len(Y))
        return xgboost.XGBRegressor(**options).fit(X, Y + noise, eval_set=[HELD])

    epochs, whole = attempt(folder.with_name("whole"), script)
    attempt(folder, script, killed_at=len(epochs) - 1)
    rest, model = attempt(folder, script)
    assert len(rest) == 2
    assert (model.best_iteration, model.evals_result()) == (whole.best_iteration, whole.evals_result())
    assert np.array_equal(model.predict(X), whole.predict(X))


def test_lightgbm_counts_on_from_the_scripts_own_checkpoint(folder):
    _, model = attempt(folder, with_lightgbm)
    assert counters(attempt(folder, lambda: with_lightgbm(init_model=model))[0]) == [*range(7, 13)]


def test_boosting_without_held_out_data_says_what_is_lacking(folder):
    xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    for script in (
        lambda: xgboost.XGBRegressor(callbacks=[callbacks.XGBoostCallback()]).fit(X, Y),
        lambda: lightgbm.LGBMRegressor().fit(X, Y, callbacks=[callbacks.LightGBMCallback()]),
    ):
        with pytest.raises(InputError, match="eval_set"):
            attempt(folder, script)


def test_no_framework_is_imported_until_it_is_used():
    check = "import sys, tunewright.callbacks; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"keras", "torch", "xgboost", "lightgbm", "lightning"}.intersection(imported)


def test_pytorch_is_seeded_wherever_it_is_imported(project):
    torch = pytest.importorskip("torch")
    result = "return {'value': torch.rand(()), 'seed': tunewright.current_trial().seed}"
    project.write("top.py", f"import torch, tunewright\ndef f(config):\n    {result}")
    project.write("inside.py", f"import tunewright\ndef f(config):\n    import torch\n    {result}")
    for name in ("top", "inside"):
        search = {"trainable": f"{name}.py:f", "space": {"x": [1, 2, 3]}}
        drawn = [trial.metrics for trial in tunewright.search(search, name, executor="local").trials]
        assert len({each["value"] for each in drawn}) == 3
        for each in drawn:
            assert each["value"] == torch.rand((), generator=torch.manual_seed(each["seed"])).item()


def test_tensorflow_is_seeded_when_the_trial_imports_it(project):
    def draw(config):
        import tensorflow as tf

        drawn = tf.random.uniform([])
        tf.random.set_seed(tunewright.current_trial().seed)
        return {"value": drawn, "again": tf.random.uniform([])}

    search = {"trainable": draw, "space": {"x": [1, 2]}}
    first, second = (trial.metrics for trial in tunewright.search(search, "out", executor="local").trials)
    assert first["value"] == first["again"] != second["value"] == second["again"]
