"""Empty trials per second through Ray: Tunewright with its ledger, against Tune's best stock set-up."""

import os
import tempfile
import time

import click
from ray import tune

import tunewright


class Empty(tune.Trainable):
    def step(self):
        return {"value": self.config["x"], "done": True}

    def reset_config(self, new_config):
        return True


class FinishTimes(tune.Callback):
    def __init__(self):
        self.times = []

    def on_trial_complete(self, **info):
        self.times.append(time.time())


def rate(times):
    return (len(times) - 1) / (times[-1] - times[0])


def stock_tune(trials, folder, concurrent):
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", RAY_AIR_NEW_OUTPUT="0")
    finished = FinishTimes()
    tune.Tuner(
        Empty,
        param_space={"x": tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=True, max_concurrent_trials=concurrent),
        run_config=tune.RunConfig(
            storage_path=folder,
            verbose=0,
            callbacks=[finished],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    return finished.times


def ours(trials, strategy, folder):
    search = {
        "trainable": lambda config: config["x"],
        "space": {"x": {"uniform": [0, 1]}, "y": {"int": [1, 1000]}},
        "search": {"strategy": strategy, "budget": trials},
    }
    return sorted(trial.finished_at for trial in tunewright.search(search, folder, progress=False).trials)


@click.command(help=__doc__)
@click.option("--trials", default=20_000, show_default=True)
@click.option("--strategy", default="genetic", show_default=True)
def main(trials, strategy):
    window = trials // 10
    with tunewright.cluster(), tempfile.TemporaryDirectory() as folder:
        times = ours(trials, strategy, f"{folder}/ours")
        stock = max(rate(stock_tune(window, f"{folder}/tune", limit)) for limit in (None, os.cpu_count()))
    early, late = rate(times[:window]), rate(times[-window:])
    print(f"Tune, {window} trials: {stock:.0f}/s")
    print(f"Tunewright, first {window}: {early:.0f}/s, {early / stock:.2f}x Tune (target 1.5x)")
    print(f"Tunewright, last {window} of {trials}: {late:.0f}/s, {late / early:.2f}x the first (target 0.8x)")


if __name__ == "__main__":
    main()
