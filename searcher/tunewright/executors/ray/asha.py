"""Ray Tune's ASHA scheduler, asked by the driver. It needs no cluster."""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, TrialScheduler

from tunewright.core.options import EarlyStopping

# The scheduler needs an end to lay out its rungs, but a trial ends when its generator does.
_BEYOND_ANY_TRIAL = 10**12


class Asha:
    def __init__(self, options: EarlyStopping) -> None:
        self._scheduler = ASHAScheduler(
            time_attr="epoch",
            metric="cost",
            mode="min",
            max_t=_BEYOND_ANY_TRIAL,
            grace_period=options.grace_epochs,
            reduction_factor=options.reduction_factor,
            stop_last_trials=False,
        )

    def stops(self, number: int, rung: int, cost: float) -> bool:
        # ASHA reads only a trial's id, and nothing of Tune's controller.
        trial: Any = SimpleNamespace(trial_id=str(number))
        controller: Any = None
        self._scheduler.on_trial_add(controller, trial)
        decision = self._scheduler.on_trial_result(controller, trial, {"epoch": rung, "cost": cost})
        self._scheduler.on_trial_remove(controller, trial)
        return decision == TrialScheduler.STOP
