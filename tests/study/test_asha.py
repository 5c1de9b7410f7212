import random
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tunewright.core.options import EarlyStopping
from tunewright.study.early_stopping import Asha


@pytest.mark.parametrize(("grace", "factor"), [(1, 2), (1, 3), (2, 4), (5, 7), (3, 100)])
def test_the_verdicts_are_those_of_tunes_scheduler(grace, factor):
    from ray.tune.schedulers import ASHAScheduler

    rng, verdicts = random.Random(factor), set()
    ours = Asha(EarlyStopping(grace_epochs=grace, reduction_factor=factor))
    tunes = ASHAScheduler("epoch", "cost", "min", 10**12, grace, factor, stop_last_trials=False)
    reached = dict.fromkeys(range(100), 0)
    for _ in range(300):
        # Trials take turns, tie, skip a rung or report one again.
        number = rng.randrange(100)
        reached[number] = min(3, reached[number] + rng.choice([0, 1, 1, 2]))
        rung, cost = grace * factor ** reached[number], rng.choice([rng.gauss(0, 1), rng.randrange(3) / 10])
        tunes.on_trial_add(None, trial := SimpleNamespace(trial_id=number))
        verdict = tunes.on_trial_result(None, trial, {"epoch": rung, "cost": cost})
        assert ours.stops(number, rung, cost) is (verdict == "STOP")
        verdicts.add(verdict)
    assert verdicts == {"STOP", "CONTINUE"}


@pytest.mark.slow
def test_the_local_executor_stops_trials_early_without_ray(project):
    program = """
        import sys
        sys.modules["ray"] = None
        import tunewright

        def learn(config):
            yield from [config["x"]] * config["epochs"]

        options = {"strategy": "grid", "early_stopping": "asha"}
        search = {"trainable": learn, "settings": {"epochs": 9}, "space": {"x": [1, 2, 0]}, "search": options}
        print(*(trial.status for trial in tunewright.search(search, out="out", executor="local").trials))
    """
    done = subprocess.run([sys.executable, project.write("main.py", program)], capture_output=True, text=True)
    assert done.stdout.split() == ["ok", "pruned", "ok"], done.stderr
