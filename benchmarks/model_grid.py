"""A 5-fold grid on the digits against a plain Ray Tune and Keras script, and memory over many trials."""

import itertools
import os
import tempfile
import threading
import time
from contextlib import suppress

import click
import numpy as np
import psutil
from ray import tune

import tunewright

SPACE = {
    "hidden_layers": [[32], [64], [128], [128, 64]],
    "learning_rate": [0.001, 0.003, 0.01],
    "dropout": [0.0, 0.2],
}
FOLDS, BATCH_SIZE = 5, 32


def plain_trial(config, epochs):
    """As a careful user writes it: one thread, an epoch's batches in one call, and scored only at the end."""
    import keras
    import tensorflow as tf
    from sklearn.datasets import load_digits
    from sklearn.model_selection import StratifiedKFold
    from sklearn.preprocessing import StandardScaler

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    x, y = load_digits(return_X_y=True)
    scores = []
    for training, held_out in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(x, y):
        keras.utils.clear_session(free_memory=False)
        keras.utils.set_random_seed(0)
        scaled = StandardScaler().fit(x[training]).transform(x).astype("float32")
        model = keras.Sequential([keras.Input((64,))])
        for units in config["hidden_layers"]:
            model.add(keras.layers.Dense(units, activation="relu"))
            if config["dropout"]:
                model.add(keras.layers.Dropout(config["dropout"]))
        model.add(keras.layers.Dense(10))
        model.compile(
            keras.optimizers.Adam(config["learning_rate"]),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            steps_per_execution=-(-len(training) // BATCH_SIZE),
        )
        model.fit(scaled[training], y[training], batch_size=BATCH_SIZE, epochs=epochs, verbose=0)
        scores.append(np.mean(np.argmax(model(scaled[held_out]), axis=1) == y[held_out]))
    return {"accuracy": np.mean(scores)}


def point(params):
    return str([params[name] for name in SPACE])


def plain_tune(space, epochs, folder):
    results = tune.Tuner(
        tune.with_parameters(plain_trial, epochs=epochs),
        param_space={name: tune.grid_search(values) for name, values in space.items()},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    ).fit()
    return {point(result.config): result.metrics["accuracy"] for result in results}


def search(space, epochs, folder):
    settings = {"folds": FOLDS, "batch_size": BATCH_SIZE, "epochs": epochs}
    document = {
        "trainable": "classifier",
        "settings": settings,
        "space": space,
        "search": {"strategy": "grid"},
    }
    return tunewright.search(document, folder, progress=False).trials


def ours(space, epochs, folder):
    return {point(trial.params): trial.metrics["accuracy"] for trial in search(space, epochs, folder)}


def compare(space, epochs, folder):
    seconds, scores = [], []
    for side in (ours, plain_tune):
        started = time.perf_counter()
        scores.append(side(space, epochs, f"{folder}/{side.__name__}"))
        seconds.append(time.perf_counter() - started)
        accuracies = list(scores[-1].values())
        print(
            f"{side.__name__}: {len(accuracies)} points in {seconds[-1]:.1f} s, "
            f"accuracy {np.mean(accuracies):.4f} on average and {max(accuracies):.4f} at best"
        )
    gaps = np.array([scores[0][key] - scores[1][key] for key in scores[0]])
    print(f"Time: {seconds[0] / seconds[1]:.2f}x the plain script's (target 0.7x)")
    print(f"Accuracy, ours less theirs: mean {gaps.mean():+.4f}, deviation {gaps.std():.4f}")


def tree_mb():
    total, root = 0, psutil.Process()
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def memory(count, folder):
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.5):
            samples.append((time.time(), tree_mb()))

    threading.Thread(target=sample, daemon=True).start()
    rates = np.geomspace(0.0011, 0.009, count).tolist()
    trials = search({"hidden_layers": [[64]], "learning_rate": rates}, 1, f"{folder}/memory")
    done.set()
    ends = sorted(trial.finished_at for trial in trials)
    print(f"Resident memory of all processes, {sum(trial.ok for trial in trials)} of {count} trials ok:")
    # Workers are replaced as they grow, so memory is a saw-tooth, and its peaks are what must stay level.
    for first, last in itertools.pairwise(np.linspace(0, count - 1, 5).astype(int)):
        if held := [mb for at, mb in samples if ends[first] <= at <= ends[last]]:
            print(f"  trials {first + 1} to {last + 1}: mean {np.mean(held):.0f} MB, peak {max(held):.0f} MB")


@click.command(help=__doc__)
@click.option("--epochs", default=10, show_default=True)
@click.option("--trials", default=200, show_default=True, help="For the memory; 0 leaves that out.")
@click.option("--quick", is_flag=True, help="A grid of one point.")
def main(epochs, trials, quick):
    space = {name: values[:1] for name, values in SPACE.items()} if quick else SPACE
    with tempfile.TemporaryDirectory() as folder:
        # With no checkpoints of an earlier run. Ray's start is outside both times; TensorFlow's is in both.
        os.environ.update(XDG_CACHE_HOME=folder, TF_CPP_MIN_LOG_LEVEL="2")
        with tunewright.cluster():
            if trials:
                memory(trials, folder)
            compare(space, epochs, folder)


if __name__ == "__main__":
    main()
