"""Turns timings into the entries of a profiles file: it keeps a few profiles, then trains the forest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.trial import Params, Problem, Status, Trial
from tunewright.core.values import canonical
from tunewright.ledger.metadata import RunMetadata, kernel_key
from tunewright.profiles.baselines import baseline_of, conditions_key
from tunewright.profiles.free_sizes import FreeSizes
from tunewright.profiles.samples import SampleRecord
from tunewright.profiles.size_checks import SizeCheck, recorded_size_checks
from tunewright.profiles.size_rules import for_profile, separating_rules
from tunewright.profiles.speed_model import Step
from tunewright.profiles.teaching import forest_of, is_worth_teaching
from tunewright.profiles.tiles import launch_tiles
from tunewright.profiles.timings import TimingTable
from tunewright.study.loop import NOTICEABLE_GAIN
from tunewright_kernels.expressions import satisfies
from tunewright_kernels.profiles import Entry, Origin
from tunewright_kernels.vendors import is_vendor

ACCEPTED_LOSS = 0.01
# The mean over many shapes could hide one that is left with a poor profile.
_ACCEPTED_LOSS_ON_ONE_SHAPE = 0.1
# What a shape counts as while no kept profile is known to work on it.
_UNCOVERED = 1e-3


def choose_subset(table: TimingTable, max_profiles: int | None = None) -> tuple[list[int], float]:
    """The columns to keep, and the speed lost by that, as a geometric mean over the shapes.

    It starts from the best single profile, which may win nowhere. That one stays, as the safe
    pick between tuned shapes, unless `max_profiles` leaves no room for it.
    """
    times = np.nan_to_num(table.times, nan=np.inf, posinf=np.inf)
    usable = np.isfinite(times).any(axis=1)
    times, weights, sampled = times[usable], table.weights[usable], table.is_sampled[usable]
    if sampled.any() and not sampled.all():  # together they count as much as the shapes that were asked for
        weights = np.where(sampled, weights[~sampled].sum() / sampled.sum(), weights)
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


prune = choose_subset  # its released name


def own_subset(table: TimingTable, max_profiles: int | None) -> tuple[list[int], float]:
    """Like `choose_subset`. Vendors take no part, so that the file serves as well where they are missing."""
    own = [at for at, params in enumerate(table.profiles) if not is_vendor(params)]
    room = max_profiles and max(1, max_profiles - bool(_winning_vendors(table)))
    kept, loss = choose_subset(table.keeping(own), room)
    return [own[at] for at in kept], loss


def _winning_vendors(table: TimingTable) -> list[int]:
    """The one that wins most shapes comes first."""
    times = np.nan_to_num(table.times, nan=np.inf, posinf=np.inf)
    vendor = np.array([is_vendor(params) for params in table.profiles])
    to_beat = times[:, ~vendor].min(axis=1, keepdims=True) * (1 - NOTICEABLE_GAIN)
    winners = np.flatnonzero(vendor & (times < to_beat).any(axis=0)).tolist()
    return sorted(winners, key=lambda at: -(times[:, at] < to_beat[:, 0]).sum())


@dataclass(frozen=True)
class Selector:
    """For one operation and type on one kind of device."""

    device: dict[str, Any]
    operation: str
    dtype: str
    candidates: TimingTable
    max_profiles: int | None = None
    # Further fields of the entry: constraints, a user's own kernel, and the origin.
    extras: Mapping[str, Any] = field(default_factory=dict)
    # The trials in which a configuration was wrong or crashed.
    faults: Sequence[Trial] = ()
    size_checks: Sequence[SizeCheck] = ()
    # What its run recorded for `verify`. None for a table, whose times may be in any unit.
    conditions: Mapping[str, Any] | None = None
    # What its campaigns timed on shapes that they did not tune.
    samples: Sequence[SampleRecord] = ()
    # The `spread` of each timing in a shape's last round side by side, by shape and `canonical` parameters.
    spreads: Mapping[tuple[Problem | None, str], float] = field(default_factory=dict)

    def with_samples(self, *records: SampleRecord) -> Self:
        return replace(self, samples=records)

    @cached_property
    def problems(self) -> list[Problem]:
        """The tuned shapes."""
        names, shapes = self.candidates.size_names, self.candidates.shapes
        return [Problem(self.operation, self.dtype, dict(zip(names, each, strict=True))) for each in shapes]

    @cached_property
    def free_sizes(self) -> FreeSizes:
        return FreeSizes(self.problems, self.extras.get("kernel"))

    @cached_property
    def timed(self) -> TimingTable:
        """The candidates on the tuned shapes, followed by the profiles and shapes that samples add."""
        tuned = self.candidates
        if not any(record.roster for record in self.samples):
            return tuned
        profiles = {canonical(params): params for params in tuned.profiles}
        for params in (record.profiles[at] for record in self.samples for at in record.roster):
            profiles.setdefault(canonical(params), params)
        columns = {key: column for column, key in enumerate(profiles)}
        rows = {}
        for record in self.samples:
            keys = list(map(canonical, record.profiles))
            for sample in record.samples:
                times = np.full(len(columns), np.nan)
                for at, time in sample.times.items():
                    if keys[at] in columns:
                        times[columns[keys[at]]] = time or np.inf
                if (shape := tuple(sample.sizes[name] for name in tuned.size_names)) not in tuned.shapes:
                    rows[shape] = sample.purpose, times
        widened = np.pad(
            tuned.times, ((0, 0), (0, len(columns) - len(tuned.profiles))), constant_values=np.nan
        )
        kernel, everyone = self.extras.get("kernel"), list(profiles.values())
        return replace(
            tuned,
            shapes=[*tuned.shapes, *rows],
            profiles=everyone,
            times=np.vstack([widened, *(times for _, times in rows.values())]),
            weights=np.pad(tuned.weights, (0, len(rows)), mode="median"),
            tiles=launch_tiles(self.operation, self.dtype, kernel, tuned.size_names, everyone),
            purposes=np.array([""] * len(tuned.shapes) + [purpose for purpose, _ in rows.values()]),
        )

    def verdicts(self, params: Params) -> tuple[list[dict[str, int]], list[tuple[dict[str, int], str]]]:
        """The free sizes of the tuned and sampled shapes on which it was right; and of those samples on
        which it was not, each with the error."""
        tuned, free = self.candidates, self.free_sizes.of
        times = tuned.times[:, tuned.profiles.index(params)] if params in tuned.profiles else ()
        right = [free(each.sizes) for each, time in zip(self.problems, times, strict=False) if time < np.inf]
        wrong = []
        for sampled_right, sampled_wrong in (record.verdicts(params) for record in self.samples):
            right += map(free, sampled_right)
            wrong += [(free(sizes), error) for sizes, error in sampled_wrong]
        return right, wrong

    @cached_property
    def subset(self) -> tuple[list[int], float]:
        """The columns of `timed` that are ours and are kept, and the speed lost by that."""
        return own_subset(self.timed, self.max_profiles)

    @cached_property
    def own(self) -> TimingTable:
        """Our kept profiles on the tuned shapes."""
        return self.timed.keeping(self.subset[0]).only(~self.timed.is_sampled)

    @cached_property
    def is_taught(self) -> bool:
        """Whether the speed model teaches its forest, which else learns from the timings as they are."""
        return is_worth_teaching(self.timed.keeping(self.subset[0]).usable())

    def entry(self, step: Step = lambda _: None) -> Entry:
        """`step` hears of the training's progress."""
        table = self.timed.keeping([*self.subset[0], *_winning_vendors(self.timed)][: self.max_profiles])
        bans = [_ban(trial) for trial in self.faults if trial.params in table.profiles]
        bans += [for_profile(params, rule) for params in table.profiles for rule in self._rules(params)]
        constraints = list(dict.fromkeys([*self.extras.get("constraints", ()), *bans]))
        extras = {**self.extras, "constraints": constraints}
        if (kernel := extras.get("kernel")) and kernel.get("generated") is not None:
            extras["kernel"] = kernel | {
                "generated": [self._generated(kernel, each) for each in table.profiles]
            }
        if self.conditions is not None:
            extras["baseline"] = baseline_of(table.only(~table.is_sampled), self.size_checks, self.conditions)
        return Entry(
            device_kind=self.device["kind"],
            device=self.device,
            operation=self.operation,
            dtype=self.dtype,
            size_names=table.size_names,
            profiles=table.profiles,
            forest=forest_of(table, self.is_taught, step),
            **extras,
        )

    def _rules(self, params: Params) -> list[str]:
        """Those of its check on awkward sizes, and more if that did not know of a sample's fault."""
        rules = [rule for check in self.size_checks if check.params == params for rule in check.rules]
        right, wrong = self.verdicts(params) if self.samples else ([], [])
        return rules + separating_rules(right, [sizes for sizes, _ in wrong if satisfies(rules, sizes)])

    def _generated(self, kernel: Mapping[str, Any], params: Params) -> dict[str, Any]:
        if found := next((each for each in kernel["generated"] if each["params"] == params), None):
            return found
        raise InputError(
            f"the run ended before it recorded the generated source of {self.operation}; `resume` it first"
        )


def selectors_of(
    runs: Sequence[tuple[RunMetadata | Mapping[str, Any], Sequence[Trial]]], max_profiles: int | None = None
) -> list[Selector]:
    """One for each device, operation and type on which one of our kernels worked in these runs."""
    groups: dict[tuple[str | None, str, str], list[Trial]] = defaultdict(list)
    # For each group, the runs that share in it, by their place.
    members: dict[tuple[str | None, str, str], dict[int, RunMetadata]] = defaultdict(dict)
    weights: dict[str, float] = {}
    for place, (given, trials) in enumerate(runs):
        run = given if isinstance(given, RunMetadata) else RunMetadata.of(given)
        weights |= run.weights
        for trial in trials:
            if trial.problem:
                key = trial.device_kind, trial.problem.operation, trial.problem.dtype
                groups[key].append(trial)
                members[key][place] = run
    selectors = []
    for (kind, operation, dtype), trials in groups.items():
        run, *others = members[kind, operation, dtype].values()
        device = next(device for device in run.devices if device["kind"] == kind)
        problem = next(trial.problem for trial in trials if trial.problem)
        for other in others:
            _require_alike(run, other, device, problem)
        profiles = _profiles_among(run, trials)
        if not all(map(is_vendor, profiles)):
            table = TimingTable.from_trials(trials, profiles, weights, run.seed)
            limit = max_profiles or run.max_profiles
            faults = [trial for trial in trials if trial.status in (Status.WRONG_RESULT, Status.CRASHED)]
            extras = max(
                (each.kernel_record(problem).model_dump() for each in (run, *others)), key=_has_fills
            )
            if (extras["kernel"] or {}).get("generated") is not None:
                kernels = (each.kernel_record(problem).kernel or {} for each in (run, *others))
                extras["kernel"]["generated"] = [text for each in kernels for text in each["generated"]]
            extras["origin"] = Origin(search=run.name, started_at=run.started_at)
            checks = [
                check
                for each in (run, *others)
                for check in recorded_size_checks(each)
                if (check.device_kind, check.operation, check.dtype) == (kind, operation, dtype)
            ]
            conditions = run.conditions.get(conditions_key(device, problem), {})
            samples = [SampleRecord.of(each, kind, problem) for each in (run, *others)]
            # Rounds of different runs were not side by side.
            finalists = (trial for trial in trials if trial.finalist and trial.ok and not others)
            spreads = {
                (trial.problem, canonical(trial.params)): trial.metrics["spread"]
                for trial in finalists
                if "spread" in trial.metrics
            }
            selectors.append(
                Selector(
                    device,
                    operation,
                    dtype,
                    table,
                    limit,
                    extras,
                    faults,
                    checks,
                    conditions,
                    samples,
                    spreads,
                )
            )
    return selectors


def shippable(run: RunMetadata, trials: Sequence[Trial]) -> list[Params]:
    """The configurations that an export of this run may keep, on any device."""
    kinds = dict.fromkeys(trial.device_kind for trial in trials)
    found = (
        each for kind in kinds for each in _profiles_among(run, [t for t in trials if t.device_kind == kind])
    )
    scopes = {(t.device_kind, kernel_key(t.problem)): t.problem for t in trials if t.problem}
    records = (SampleRecord.of(run, kind, problem) for (kind, _), problem in scopes.items())
    sampled = (record.profiles[at] for record in records for at in record.roster)
    return list({canonical(params): params for params in (*sampled, *found)}.values())


def _profiles_among(run: RunMetadata, trials: Sequence[Trial]) -> list[Params]:
    if objective := _other_than_speed(run):
        # Among several, the table of times would pick the fastest.
        return [trial.params for trial in objective.rank(t for t in trials if not t.missed)[:1]]
    return _candidates(trials)


def _require_alike(one: RunMetadata, other: RunMetadata, device: dict[str, Any], problem: Problem) -> None:
    """Refuses two runs whose timings must not share a table."""
    name = f"{problem.operation} {problem.dtype}"
    records = [run.kernel_record(problem).model_dump() for run in (one, other)]
    for record in records:
        (record["kernel"] or {}).pop("generated", None)
    if not all(map(_has_fills, records)):
        records = list(map(_without_fills, records))
    if records[0] != records[1]:
        raise InputError(f"the runs differ in the kernel or constraints of {name}; train them apart")
    if objective := _other_than_speed(one) or _other_than_speed(other):
        goals = " and ".join(f"{goal.direction} `{goal.metric}`" for goal in objective.goals)
        raise InputError(
            f"a selector picks the fastest kernel, and a run of {name} was to {goals}; export that run alone"
        )
    first, second = one.method_on(device), other.method_on(device)
    if differences := [
        f"{key}: {first[key]} and {second[key]}" for key in first if first[key] != second[key]
    ]:
        raise InputError(
            f"the runs timed {name} on {device['kind']} by different methods ({'; '.join(differences)}), "
            "so their times do not compare; train them apart"
        )


def _has_fills(record: Mapping[str, Any]) -> bool:
    """Earlier releases recorded neither a kernel's fills nor its derived sizes."""
    return "derived_sizes" in (record["kernel"] or {})


def _without_fills(record: dict[str, Any]) -> dict[str, Any]:
    if not _has_fills(record):
        return record
    kernel = {name: value for name, value in record["kernel"].items() if name != "derived_sizes"}
    kernel["arguments"] = [
        {name: value for name, value in each.items() if name != "fill"} for each in kernel["arguments"]
    ]
    return record | {"kernel": kernel}


def _other_than_speed(run: RunMetadata) -> Objective | None:
    """The run's objective, unless it is served by the fastest kernel, as a campaign's always is."""
    return None if run.is_campaign or run.goals.is_speed else run.goals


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
