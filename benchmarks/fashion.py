"""Searches configs/fashion.yaml on validation data, exports the winner and scores it on the test images."""

import json
import os
import tempfile
import time
import zipfile
from pathlib import Path

import click
import numpy as np

import tunewright
from tunewright.core.trial import describe
from tunewright_trainables.data.labelled import load_labelled

CONFIG = Path(__file__).parents[1] / "configs" / "fashion.yaml"
TARGET = 0.89


def accuracy_on(model_path, images):
    import keras

    data = load_labelled(images)
    with zipfile.ZipFile(model_path) as archive:
        classes = np.array(json.loads(archive.read("classes.json")))
    shares = keras.saving.load_model(model_path).predict(data.features, batch_size=1000, verbose=0)
    return np.mean(classes[shares.argmax(axis=1)] == np.array(data.classes)[data.labels])


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True)
@click.option("--epochs", type=int, help="In place of the config's, for a quick try.")
@click.option("--budget", type=int, help="Try only this many points.")
@click.option("--executor", default="ray", show_default=True)
def main(seed, epochs, budget, executor):
    overrides = {"search.seed": seed, "search.budget": budget} | (
        {"settings.epochs": epochs} if epochs else {}
    )
    with tempfile.TemporaryDirectory() as folder:
        # With no checkpoints or prepared data of an earlier run.
        os.environ["XDG_CACHE_HOME"] = folder
        started = time.perf_counter()
        run = tunewright.search(
            CONFIG, f"{folder}/run", overrides=overrides, executor=executor, progress=False
        )
        run.export("model", model := Path(folder, "fashion.keras"))
        seconds = time.perf_counter() - started
        images = Path(run.facts["settings"]["data"]).with_name("t10k-images-idx3-ubyte.gz")
        accuracy = accuracy_on(model, images)
    for trial in run.trials:
        print(f"{describe(trial.params)}: {describe(trial.metrics)}")
    print(f"Search and export: {seconds:.0f} s. Winner: {describe(run.best.params)}")
    print(f"Validation accuracy {run.best.metrics['accuracy']:.4f}, test {accuracy:.4f} (target {TARGET})")


if __name__ == "__main__":
    main()
