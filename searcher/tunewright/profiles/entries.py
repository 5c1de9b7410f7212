"""Turns a run's timings into the entries of a profiles file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tunewright.core.trial import Trial, canonical
from tunewright.profiles.selector import train_forest
from tunewright_kernels.profiles import Entry, ProfileSet


def profile_set(facts: Mapping[str, Any], trials: Sequence[Trial], winners: Sequence[Trial]) -> ProfileSet:
    """The profiles are the winners of the shapes, and a forest learns which suits which shape."""
    profiles = {canonical(trial.params): trial.params for trial in winners}
    problems = [trial.problem for trial in winners if trial.problem]
    timings = {
        (str(trial.problem), canonical(trial.params)): trial.metrics["time_ms"] if trial.ok else math.inf
        for trial in trials
    }
    times = np.array(
        [[timings.get((str(problem), key), math.nan) for key in profiles] for problem in problems]
    )
    size_names = tuple(problems[0].sizes)
    shapes = [list(problem.sizes.values()) for problem in problems]
    (device,) = facts["devices"]
    entry = Entry(
        device_kind=device["kind"],
        device=device,
        operation=problems[0].operation,
        dtype=problems[0].dtype,
        size_names=size_names,
        profiles=list(profiles.values()),
        forest=train_forest(size_names, shapes, times, seed=facts["seed"]),
    )
    return ProfileSet([entry])
