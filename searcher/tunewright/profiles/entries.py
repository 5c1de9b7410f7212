"""Turns timings into the entries of a profiles file: it prunes, then trains the forest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.trial import Params, Status, Trial, canonical
from tunewright.ledger.metadata import RunMetadata
from tunewright.profiles.timings import TimingTable
from tunewright.study.loop import NOTICEABLE_GAIN
from tunewright_kernels.profiles import Entry
from tunewright_kernels.vendors import is_vendor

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


RunRecord = tuple[Mapping[str, Any], Sequence[Trial]]


@dataclass(frozen=True)
class Selector:
    """For one operation and type on one kind of device."""

    device: dict[str, Any]
    operation: str
    dtype: str
    candidates: TimingTable
    max_profiles: int | None = None
    # Further fields of the entry: constraints, and a user's own kernel.
    extras: Mapping[str, Any] = field(default_factory=dict)
    # The trials in which a configuration was wrong or crashed.
    faults: Sequence[Trial] = ()

    @cached_property
    def pruning(self) -> tuple[list[int], float]:
        """Vendors take no part, so that the file serves as well where they are not installed."""
        own = [at for at, params in enumerate(self.candidates.profiles) if not is_vendor(params)]
        room = self.max_profiles and max(1, self.max_profiles - bool(self._winning_vendors))
        kept, loss = prune(self.candidates.keeping(own), room)
        return [own[at] for at in kept], loss

    @cached_property
    def own(self) -> TimingTable:
        return self.candidates.keeping(self.pruning[0])

    @cached_property
    def _winning_vendors(self) -> list[int]:
        """The one that wins most shapes comes first."""
        times = np.nan_to_num(self.candidates.times, nan=np.inf, posinf=np.inf)
        vendor = np.array([is_vendor(params) for params in self.candidates.profiles])
        to_beat = times[:, ~vendor].min(axis=1, keepdims=True) * (1 - NOTICEABLE_GAIN)
        winners = np.flatnonzero(vendor & (times < to_beat).any(axis=0)).tolist()
        return sorted(winners, key=lambda at: -(times[:, at] < to_beat[:, 0]).sum())

    def entry(self) -> Entry:
        table = self.candidates.keeping([*self.pruning[0], *self._winning_vendors][: self.max_profiles])
        bans = [_ban(trial) for trial in self.faults if trial.params in table.profiles]
        constraints = list(dict.fromkeys([*self.extras.get("constraints", ()), *bans]))
        return Entry(
            device_kind=self.device["kind"],
            device=self.device,
            operation=self.operation,
            dtype=self.dtype,
            size_names=table.size_names,
            profiles=table.profiles,
            forest=table.forest,
            **{**self.extras, "constraints": constraints},
        )


def selectors_of(runs: Sequence[RunRecord], max_profiles: int | None = None) -> list[Selector]:
    """One for each device, operation and type on which one of our kernels worked in these runs."""
    groups: dict[tuple[str | None, str, str], list[Trial]] = defaultdict(list)
    sources: dict[tuple[str | None, str, str], list[Mapping[str, Any]]] = defaultdict(list)
    for facts, trials in runs:
        keys = set()
        for trial in trials:
            if trial.problem:
                keys.add(key := (trial.device_kind, trial.problem.operation, trial.problem.dtype))
                groups[key].append(trial)
        for key in keys:
            sources[key].append(facts)
    weights = {problem: weight for facts, _ in runs for problem, weight in facts.get("weights", {}).items()}
    selectors = []
    for (kind, operation, dtype), trials in groups.items():
        facts, *others = sources[kind, operation, dtype]
        device = next(device for device in facts["devices"] if device["kind"] == kind)
        for other in others:
            _require_alike(facts, other, device, f"{operation} {dtype}")
        if objective := _other_than_speed(facts):
            # Among several, the table of times would pick the fastest.
            profiles = [trial.params for trial in objective.rank(t for t in trials if not t.missed)[:1]]
        else:
            profiles = _candidates(trials)
        if not all(map(is_vendor, profiles)):
            table = TimingTable.from_trials(trials, profiles, weights, facts["seed"])
            limit = max_profiles or facts.get("max_profiles")
            faults = [trial for trial in trials if trial.status in (Status.WRONG_RESULT, Status.CRASHED)]
            extras = facts["entries"][f"{operation} {dtype}"]
            selectors.append(Selector(device, operation, dtype, table, limit, extras, faults))
    return selectors


def _require_alike(
    one: Mapping[str, Any], other: Mapping[str, Any], device: dict[str, Any], name: str
) -> None:
    """Refuses two runs, given by their facts, whose timings must not share a table."""
    if one["entries"][name] != other["entries"][name]:
        raise InputError(f"the runs differ in the kernel or constraints of {name}; train them apart")
    if objective := _other_than_speed(one) or _other_than_speed(other):
        goals = " and ".join(f"{goal.direction} `{goal.metric}`" for goal in objective.goals)
        raise InputError(
            f"a selector picks the fastest kernel, and a run of {name} was to {goals}; export that run alone"
        )
    first, second = (RunMetadata.of(facts).method_on(device) for facts in (one, other))
    if differences := [
        f"{key}: {first[key]} and {second[key]}" for key in first if first[key] != second[key]
    ]:
        raise InputError(
            f"the runs timed {name} on {device['kind']} by different methods ({'; '.join(differences)}), "
            "so their times do not compare; train them apart"
        )


def _other_than_speed(facts: Mapping[str, Any]) -> Objective | None:
    """The run's objective, unless it is served by the fastest kernel, as a campaign's always is."""
    if "objective" not in facts or facts.get("command") == "profile":
        return None
    objective = Objective.parse(facts["objective"])
    return None if objective.is_speed else objective


def _ban(trial: Trial) -> str:
    """A constraint that keeps this configuration off this shape."""
    assert trial.problem
    values = trial.problem.sizes | trial.params
    return f"not ({' and '.join(f'{name} == {value!r}' for name, value in values.items())})"


def _candidates(trials: Sequence[Trial]) -> list[Params]:
    """The finalists and vendors; and the fastest of a shape that has no finalist, as in a stopped run."""
    by_problem = defaultdict(list)
    for trial in trials:
        if trial.ok and not trial.missed:
            by_problem[str(trial.problem)].append(trial)
    chosen = []
    for group in by_problem.values():
        own = sorted(
            (trial for trial in group if not is_vendor(trial.params)), key=lambda t: t.metrics["time_ms"]
        )
        chosen += [trial for trial in own if trial.finalist] or own[:1]
        chosen += [trial for trial in group if is_vendor(trial.params)]
    return list({canonical(trial.params): trial.params for trial in chosen}.values())
