"""What each worker did, and when."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tunewright.core.trial import Trial
from tunewright.report.allowance import Allowance
from tunewright.report.axes import Axis, time_axis
from tunewright.report.chart import Chart
from tunewright.report.results import ReportedResults, outcome_of
from tunewright.report.wording import counted, duration

_MOST_LANES = 64
_MOST_SLICES = 150


@dataclass(frozen=True)
class Lane:
    worker: str
    device_kind: str | None
    trial_count: int
    # The share of the run's time that it spent in trials.
    busy: float
    chart: Chart


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    worker_count: int
    # Whether a bar is a slice of time, and not one trial.
    sliced: bool


def timeline(results: ReportedResults, allowance: Allowance) -> Timeline | None:
    if not results.clock.seconds:
        return None
    by_worker = defaultdict(list)
    for trial in results.trials:
        by_worker[trial.worker, trial.device_kind].append(trial)
    busiest = sorted(by_worker, key=lambda worker: -len(by_worker[worker]))[:_MOST_LANES]
    sliced = len(results.trials) > allowance.bars
    axis, lanes = time_axis(results.clock.seconds, margin=0), []
    for worker in sorted(busiest, key=lambda worker: (worker[1] or "", len(worker[0]), worker[0])):
        trials, chart = by_worker[worker], Chart(axis, Axis("", []))
        if sliced:
            _add_slices(chart, results, trials, min(_MOST_SLICES, allowance.bars // len(busiest) + 1))
        else:
            _add_trials(chart, results, trials)
        for pause in results.clock.pauses[: allowance.listed_rows // len(busiest) + 1]:
            chart.add_rule(pause, "pause", "A pause")
        starts, ends = results.clock.spans(trials)
        busy = min(float((ends - starts).sum()) / results.clock.seconds, 1)
        lanes.append(Lane(*worker, len(trials), busy, chart))
    return Timeline(lanes, len(by_worker), sliced)


def _add_trials(chart: Chart, results: ReportedResults, trials: list[Trial]) -> None:
    for at, (trial, start, end) in enumerate(zip(trials, *results.clock.spans(trials), strict=True)):
        look = "best" if results.landmarks.get(trial.number) == "best" else outcome_of(trial)
        hint = f"Trial {trial.number}: {trial.status}, {duration(trial.seconds)}"
        # Two shades keep neighbours apart.
        chart.add_box((start, end), (0, 1), look, hint, trial.number, 0.7 if at % 2 and look != "best" else 1)
    chart.boxes.sort(key=lambda box: box.look in ("best", "failed"))


def _add_slices(chart: Chart, results: ReportedResults, trials: list[Trial], count: int) -> None:
    """Each is as high as the worker was busy, and stacked by outcome."""
    edges = np.linspace(0, results.clock.seconds, count + 1)
    starts, ends = results.clock.spans(trials)
    outcomes = np.array(list(map(outcome_of, trials)))
    floor = np.zeros(count)
    for outcome in dict.fromkeys(sorted(outcomes.tolist(), reverse=True)):
        own = outcomes == outcome
        worked = [np.clip(edge, starts[own], ends[own]).sum() for edge in edges]
        shares, finished = np.diff(worked) / edges[1], np.histogram(ends[own], edges)[0]
        for at in np.flatnonzero(shares > 1e-4):
            hint = f"{outcome}: {shares[at]:.0%} of the time, {counted(finished[at], 'trial')}"
            chart.add_box((edges[at], edges[at + 1]), (floor[at], floor[at] + shares[at]), outcome, hint)
        floor += shares
