"""The rung rule of asynchronous successive halving (ASHA), with the verdicts of Ray Tune's scheduler."""

from collections import defaultdict

import numpy as np

from tunewright.core.options import EarlyStopping


class Asha:
    def __init__(self, options: EarlyStopping) -> None:
        self._percentile = (1 - 1 / options.reduction_factor) * 100
        self._rewards_at: dict[int, dict[int, float]] = defaultdict(dict)

    def stops(self, number: int, rung: int, cost: float) -> bool:
        """Whether the trial is outside the best 1 / `reduction_factor` of those that came before it."""
        rewards = self._rewards_at[rung]
        if number in rewards:
            return False
        earlier, rewards[number] = list(rewards.values()), -cost
        return bool(earlier and -cost < np.nanpercentile(earlier, self._percentile))
