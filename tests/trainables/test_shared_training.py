"""Checkpoints, costs, splits, prepared data and the export, which all models share."""

import gzip
import json
import struct
import zipfile

import numpy as np
import pytest

from tunewright.core.errors import InputError
from tunewright.core.trainable import Evaluator, Placement
from tunewright.core.trial import Job
from tunewright.executors.worker.main import Server
from tunewright_trainables.data.cache import cache_folder, prepared
from tunewright_trainables.models import checkpoints
from tunewright_trainables.models.classifier import Classifier

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]
CPU = Placement(cpus=1)
TABLE = "size,kind\n" + "".join(f"{5000 + row},{'small' if row < 20 else 'big'}\n" for row in range(40))


def test_raising_the_epochs_goes_on_as_an_unbroken_training(tmp_path, capsys):
    settings = {"folds": 2, "dropout": 0.2, "hidden_layers": 8, "learning_rate_decay": 0.2}
    resuming = Classifier(settings, tmp_path).open(CPU)
    short = list(resuming.evaluate(Job({"epochs": 2})))
    long = list(resuming.evaluate(Job({"epochs": 3})))
    unbroken = Classifier(settings | {"checkpoints": False}, tmp_path).open(CPU).evaluate(Job({"epochs": 3}))
    assert capsys.readouterr().out.count("1 to 2 come from a checkpoint") == 1
    assert long[:2] == short
    assert long[2]["train_seconds"] > short[1]["train_seconds"]
    assert [metrics["loss"] for metrics in long] == [metrics["loss"] for metrics in unbroken]


def test_checkpoints_keep_their_types_and_the_oldest_go(monkeypatch, tmp_path):
    from ml_dtypes import bfloat16

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(checkpoints, "MAX_BYTES", 50_000)
    state = [np.full(10_000, 1.5, bfloat16), np.array(2, bfloat16)]
    for key in "abcd":
        checkpoints.Checkpoint(key).save(checkpoints.Progress([{"loss": 1.0}], [state], None))
    assert len(list(cache_folder("checkpoints").iterdir())) == 2
    loaded = checkpoints.Checkpoint("d").load().states[0]
    assert [(array.dtype, array.tolist()) for array in loaded] == [
        (bfloat16, each.tolist()) for each in state
    ]
    (cache_folder("checkpoints") / "d.npz").write_bytes(b"PK\x03\x04 cut short")
    assert checkpoints.Checkpoint("d").load() is None


def test_peak_memory_is_the_trials_own():
    from tunewright_trainables.models.training import Costs

    large, small = Costs(), Costs()
    with large.counting():
        block = np.ones(100 * 2**20, np.uint8)
    del block
    with small.counting():
        pass
    assert large.metrics["peak_memory_mb"] > small.metrics["peak_memory_mb"] + 80


def test_a_process_that_has_grown_asks_to_be_replaced():
    class Leaking(Evaluator):
        growth_limit_mb = 60

        def evaluate(self, job):
            leaked.append(np.ones(40 * 2**20, np.uint8))
            yield {"value": 1}

    leaked, server, replaced = [], Server(), []
    server.evaluator = Leaking()
    for _ in range(3):
        server.evaluate(Job({}))
        replaced.append(server.damaged)
    assert replaced == [False, False, True]


def test_data_is_prepared_once_and_a_failed_build_leaves_nothing():
    with pytest.raises(ZeroDivisionError):
        prepared("trying", "key", lambda folder: (folder / "half").touch() or 1 / 0)
    assert not list(cache_folder("trying").iterdir())
    builds = []
    assert prepared("trying", "key", builds.append) == prepared("trying", "key", builds.append)
    assert len(builds) == 1


def test_idx_files_are_read_and_held_out_by_class(tmp_path):
    images, labels = tmp_path / "a-images-idx3-ubyte.gz", tmp_path / "a-labels-idx1-ubyte.gz"
    content = struct.pack(">4I", 0x803, 20, 2, 2) + bytes(range(80))
    images.write_bytes(gzip.compress(content))
    settings = {"data": images.name, "holdout": 0.2}
    with pytest.raises(InputError, match=r"settings\.label: there is no file .*a-labels"):
        Classifier(settings, tmp_path)
    labels.write_bytes(gzip.compress(struct.pack(">2I", 0x801, 20) + bytes([3, 7] * 10)))
    data, (fold,) = Classifier(settings, tmp_path).load(CPU)
    assert (data.features[1].tolist(), data.classes) == ([4, 5, 6, 7], ["3", "7"])
    assert np.bincount(data.labels[fold.held_out]).tolist() == [2, 2]
    with pytest.raises(InputError, match="cannot be combined with `folds`"):
        Classifier(settings | {"folds": 2}, tmp_path)
    images.write_bytes(gzip.compress(content[:-1]))
    with pytest.raises(InputError, match="cannot be read as an IDX file"):
        Classifier(settings, tmp_path)


@pytest.mark.parametrize("split", [{"folds": 2}, {"holdout": 0.25}])
def test_the_written_model_takes_raw_features(tmp_path, split):
    import keras

    (tmp_path / "data.csv").write_text(TABLE)
    path = tmp_path / "model.keras"
    Classifier({"data": "data.csv", **split}, tmp_path).write_model({"learning_rate": 0.05}, 0, path, CPU)
    with zipfile.ZipFile(path) as archive:
        classes = json.loads(archive.read("classes.json"))
    shares = keras.saving.load_model(path)(np.array([[5002.0], [5037.0]])).numpy()
    assert [classes[code] for code in shares.argmax(axis=1)] == ["small", "big"]
    assert shares.sum(axis=1) == pytest.approx(1)


def test_only_a_model_on_unchanged_data_is_exported(project):
    from tunewright.driver.model_export import export_model
    from tunewright.executors.package import hash_files

    data = project.write("data.csv", TABLE)
    facts = {
        "trainable": "classifier",
        "search": "{trainable: classifier, settings: {data: data.csv}}",
        "folder": str(project.folder),
        "hashes": hash_files([data]),
    }

    def refused(message, name="model.keras", **changes):
        with pytest.raises(InputError, match=message):
            export_model(project.folder, facts | changes, pytest.fail, project.folder / name)

    project.write("f.py", "def f(config):\n    return 0\n")
    refused("no built-in model", trainable="f.py:f", search="{trainable: 'f.py:f', space: {x: [1]}}")
    refused(r"must end in \.keras", "model.h5")
    # The name is checked after the data, which a moved project still has.
    before_moving = {"folder": "/moved/away", "hashes": {"/moved/away/data.csv": facts["hashes"][str(data)]}}
    refused(r"must end in \.keras", "model.h5", **before_moving)
    data.write_text(TABLE + "1,big\n")
    refused(r"data\.csv has changed")
    data.unlink()
    refused(r"data\.csv is gone")
