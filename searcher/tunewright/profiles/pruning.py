"""Chooses the few profiles that are worth shipping."""

import numpy as np

from tunewright.profiles.table import TimingTable

ACCEPTED_LOSS = 0.01
# The mean over many shapes could hide one that is left with a poor profile.
_ACCEPTED_LOSS_ON_ONE_SHAPE = 0.1
# What a shape counts as while no kept profile is known to work on it.
_UNCOVERED = 1e-3


def prune(table: TimingTable, max_profiles: int | None = None) -> tuple[list[int], float]:
    """The columns to keep, and the speed lost by that, as a geometric mean over the shapes.

    It starts from the best single profile, which may win nowhere. That one stays, as the safe
    pick between tuned shapes, unless `max_profiles` leaves no room for it.
    """
    times = np.nan_to_num(table.times, nan=np.inf, posinf=np.inf)
    usable = np.isfinite(times).any(axis=1)
    times, weights = times[usable], table.weights[usable]
    logs = np.log(np.maximum(times.min(axis=1, keepdims=True) / times, _UNCOVERED))

    def loss(columns: list[int]) -> float:
        return float(1 - np.exp(np.average(logs[:, columns].max(axis=1), weights=weights)))

    def suffices(columns: list[int]) -> bool:
        worst = np.exp(logs[:, columns].max(axis=1).min())
        return loss(columns) < ACCEPTED_LOSS and worst >= 1 - _ACCEPTED_LOSS_ON_ONE_SHAPE

    def best_addition(columns: list[int]) -> list[int]:
        return min(([*columns, new] for new in range(logs.shape[1]) if new not in columns), key=loss)

    kept = best_addition([])
    while not suffices(kept) and len(kept) < (max_profiles or logs.shape[1]):
        kept = best_addition(kept)
    for column in kept[1:]:
        if suffices(fewer := [other for other in kept if other != column]):
            kept = fewer
    for column in list(kept) if not suffices(kept) else []:
        swapped = best_addition([other for other in kept if other != column])
        if loss(swapped) < loss(kept) - ACCEPTED_LOSS:
            kept = swapped
    return kept, loss(kept)
