"""Decides which configurations a campaign times on its sampled shapes, and which it lets go."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tunewright.core.trainable import TIME
from tunewright.core.trial import Params, Problem, Trial
from tunewright.core.values import canonical
from tunewright.profiles.samples import SampleRecord
from tunewright.profiles.speed_model import parameter_columns
from tunewright_kernels.vendors import is_vendor

_FASTEST_CONSIDERED, _MAX_RUNNERS_UP = 300, 100
_MAX_PROFILES, _MIN_NEWCOMERS = 24, 8
_GAIN_TO_JOIN = 0.03
# A profile leaves if after so many shapes it has never reached this share of the best speed.
_HOPELESS = ((3, 0.3), (10, 0.75), (30, 0.97))


def runners_up(trials: Sequence[Trial], winners: Sequence[Params], faulty: Sequence[Params]) -> list[Params]:
    """The searches' other configurations: first those that were fast, and unlike all before them."""
    working = [trial for trial in trials if trial.ok and not is_vendor(trial.params)]
    working.sort(key=lambda trial: trial.metrics[TIME])
    best = {trial.problem: trial.metrics[TIME] for trial in reversed(working)}
    working.sort(key=lambda trial: trial.metrics[TIME] / best[trial.problem])
    others: dict[str, Trial] = {}
    for trial in working:
        if len(others) < _FASTEST_CONSIDERED and trial.params not in (*winners, *faulty):
            others.setdefault(canonical(trial.params), trial)
    configurations = [trial.params for trial in others.values()]
    speeds = np.array([best[trial.problem] / trial.metrics[TIME] for trial in others.values()])
    gaps = _gaps([*configurations, *winners])[: len(others)]
    nearest, order = gaps[:, len(others) :].min(axis=1), list[int]()
    while len(order) < min(len(others), _MAX_RUNNERS_UP):
        worth = nearest * speeds
        worth[order] = -1
        order.append(int(worth.argmax()))
        nearest = np.minimum(nearest, gaps[:, order[-1]])
    return [configurations[at] for at in order]


def least_served(record: SampleRecord, suggested: Mapping[Problem, Sequence[Params]]) -> Problem:
    """The shape whose first suggestion is most like other shapes', where those are unlike all so far."""
    problems = [problem for problem, starts in suggested.items() if starts]
    if not problems:
        return next(iter(suggested))
    gaps = _gaps([*(suggested[each][0] for each in problems), *record.profiles])[: len(problems)]
    among, to_tried = gaps[:, : len(problems)], gaps[:, len(problems) :]
    # One that lost on its shape counts for half, as the like of it may win on another.
    nearest = (to_tried.min(axis=1) + to_tried[:, record.roster].min(axis=1))[:, None] / 2
    return problems[int((nearest**2 - among**2).clip(0).sum(axis=0).argmax())]


def revised(record: SampleRecord, winners: Sequence[Params]) -> list[int]:
    """The roster after the latest sample. The `winners` of the searches always stay."""
    profiles = record.profiles
    roster = [at for at in record.roster if profiles[at] in winners or not _is_hopeless(record, at)]
    own = [at for at in roster if not is_vendor(profiles[at])]
    times = {at: ms for at, ms in record.samples[-1].worked.items() if not is_vendor(profiles[at])}
    to_beat = min((ms for at, ms in times.items() if at in record.roster), default=math.inf)
    is_beaten = any(ms < to_beat * (1 - _GAIN_TO_JOIN) for ms in times.values())
    if not (is_beaten and record.samples[-1].purpose == "audition"):
        return roster
    if len(own) >= max(_MAX_PROFILES, len(winners) + _MIN_NEWCOMERS):
        roster.remove(_least_missed(record, own, [at for at in own if profiles[at] not in winners]))
    return [*roster, min(times, key=times.__getitem__)]


def _is_hopeless(record: SampleRecord, at: int) -> bool:
    shares = [
        min(ms for other, ms in worked.items() if other == at or not is_vendor(record.profiles[other]))
        / worked[at]
        for sample in record.samples
        if sample.times.get(at) and (worked := sample.worked)
    ]
    return any(len(shares) >= count and max(shares) < share for count, share in _HOPELESS)


def _least_missed(record: SampleRecord, own: Sequence[int], dispensable: Sequence[int]) -> int:
    missed = dict.fromkeys(dispensable, 0.0)
    for sample in record.samples:
        ranking = sorted((ms, at) for at, ms in sample.worked.items() if at in own)
        if ranking and ranking[0][1] in missed:
            missed[ranking[0][1]] += math.log(ranking[1][0] / ranking[0][0]) if ranking[1:] else 1
    return min(missed, key=missed.__getitem__)


def _gaps(configurations: list[Params]) -> np.ndarray:
    """How unlike each two are. Every parameter counts alike."""
    columns = parameter_columns(configurations)
    columns = columns / np.ptp(columns, axis=0).clip(1e-9)
    return np.abs(columns[:, None] - columns[None]).sum(axis=2)
