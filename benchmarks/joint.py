"""At equal search time: `joint`, against tuning the model first and its kernels after.

Both look for the most accurate Fashion-MNIST classifier within a latency limit, in the same space and
with the same strategy. The sequential search spends two thirds of its time on models, timed with the
untuned tiling and allowed SLACK times the limit, as tuning may gain that. It then tunes the kernels of
the most accurate ones in turn until one meets the limit, and hands unused time back to the models.
Both winners are exported, scored on the test images and timed in turns. Start-up is not counted.
"""

import argparse
import gzip
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import median_seconds

import tunewright
from tunewright.config.search import Search
from tunewright.core.trainable import Placement
from tunewright_kernels import Network
from tunewright_kernels.backends.discovery import open_device

ROWS = 256
SLACK = 1.25
MODEL_SHARE = 2 / 3
TUNED_MODELS = 2
MODELS = {
    "hidden_layers": [[16], [32], [64], [96], [128], [128, 64], [192], [256], [256, 128], [384], [512]],
    "learning_rate": [0.0003, 0.001, 0.003],
    "dropout": [0.0, 0.2],
}


def read_images(folder, part):
    def read(name, header_bytes):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header_bytes)

    return read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784), read(f"{part}-labels-idx1-ubyte.gz", 8)


def start_afresh(folder):
    """Neither procedure may find the other's trained models or compiled kernels."""
    folder.mkdir()
    os.environ["XDG_CACHE_HOME"] = os.environ["POCL_CACHE_DIR"] = str(folder / "cache")
    return folder


def search(document, out, seconds, **changes):
    overrides = {"search.time": seconds}
    return tunewright.search(document | changes, out, overrides=overrides, executor="local", progress=False)


def seconds_of(run):
    return max(trial.finished_at for trial in run.trials) - min(
        trial.finished_at - trial.seconds for trial in run.trials
    )


def ranked(trials, limit_ms):
    fitting = [trial for trial in trials if trial.ok and trial.metrics["latency_ms"] <= limit_ms]
    return sorted(fitting, key=lambda trial: (-trial.metrics["accuracy"], trial.metrics["latency_ms"]))


def jointly(document, folder, seconds, limit_ms):
    return [search(document, folder / "run", seconds, require=[f"latency_ms <= {limit_ms}"])]


def sequentially(document, folder, seconds, limit_ms):
    _, (untuned, *_) = Search.load(document).space(None, None)
    fixed = {name: [value] for name, value in untuned.items() if name not in MODELS}
    models = search(
        document,
        folder / "models",
        seconds * MODEL_SHARE,
        space=MODELS | fixed,
        require=[f"latency_ms <= {SLACK * limit_ms}"],
    )
    left, runs = seconds - seconds_of(models), [models]
    for number, trial in enumerate(ranked(models.trials, SLACK * limit_ms)[:TUNED_MODELS]):
        if left <= 0 or ranked([trial, *(each for run in runs[1:] for each in run.trials)], limit_ms):
            break
        # The largest network stays in the space, and out of the search, so that the tilings are the same.
        layers = trial.params["hidden_layers"]
        runs.append(
            search(
                document,
                folder / f"kernels-{number}",
                left / (TUNED_MODELS - number),
                space={name: [trial.params[name]] for name in MODELS}
                | {"hidden_layers": [layers, MODELS["hidden_layers"][-1]]},
                constraints=[f"hidden_layers == {layers}"],
                objective={"minimize": "latency_ms"},
                search=document["search"] | {"target": limit_ms},
            )
        )
        left -= seconds_of(runs[-1])
    if left > 1:
        more = {"search.time": seconds_of(models) + left}
        runs[0] = tunewright.resume(models.folder, overrides=more, progress=False)
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--seconds", type=float, default=75, help="search time for each procedure")
    parser.add_argument("--limit-ms", type=float, default=0.8, help=f"for {ROWS} images")
    parser.add_argument("--examples", type=int, default=12_000)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is absent; install Debian's dataset-fashion-mnist, or give --data")

    images, labels = read_images(options.data, "train")
    test_images, test_labels = read_images(options.data, "t10k")
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "fashion.npz")
        np.savez(data, x=images[: options.examples], y=labels[: options.examples])
        settings = {"holdout": 0.25, "epochs": options.epochs, "batch_size": 128, "inference_batch": ROWS}
        document = {
            "trainable": "joint",
            "settings": {"data": str(data), **settings},
            "space": MODELS,
            "search": {"seed": options.seed},
        }
        device = open_device()
        winners, networks = {}, {}
        for name, procedure in {"joint": jointly, "sequential": sequentially}.items():
            folder = start_afresh(Path(scratch, name))
            runs = procedure(document, folder, options.seconds, options.limit_ms)
            trials = [trial for run in runs for trial in run.trials]
            models = {str([trial.params[key] for key in MODELS]) for trial in trials}
            spent = sum(trial.seconds for trial in trials)
            print(f"{name}: {len(trials)} trials on {len(models)} models, {spent:.0f} s in trials")
            if not (fitting := ranked(trials, options.limit_ms)):
                print(f"{name}: nothing meets the limit")
                continue
            winners[name] = fitting[0]
            Search.load(document).trainable.write_model(
                fitting[0].params, options.seed, folder / "winner.keras", Placement(cpus=os.cpu_count())
            )
            networks[name] = Network.load(folder / "winner.keras", device)

    batch = test_images[:ROWS].astype(np.float32)
    times = median_seconds({name: partial(each.logits, batch) for name, each in networks.items()}, rounds=15)
    print(f"\n{device.info.name}; the limit is {options.limit_ms} ms for {ROWS} images\n")
    print("| Procedure | Model | Validation accuracy | Test accuracy | ms in the search | ms again |")
    print("|---|---|---|---|---|---|")
    for name, trial in winners.items():
        accuracy = np.mean(np.array(networks[name].predict(test_images)) == test_labels.astype(str))
        model = ", ".join(f"{key} {trial.params[key]}" for key in MODELS)
        print(
            f"| {name} | {model} | {trial.metrics['accuracy']:.4f} | {accuracy:.4f} "
            f"| {trial.metrics['latency_ms']:.3f} | {times[name] * 1e3:.3f} |"
        )


if __name__ == "__main__":
    main()
