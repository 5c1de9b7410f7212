"""Charts of the objective: the best value so far, learning curves, and the trade-off between goals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tunewright.core.parameters import is_number
from tunewright.core.trial import Trial
from tunewright.report.allowance import Allowance, evenly, thinned
from tunewright.report.axes import Axis, curves_axis, goal_axis, linear_axis, time_axis
from tunewright.report.chart import Chart
from tunewright.report.results import ReportedResults, outcome_of

_MOST_STEPS = 300


@dataclass(frozen=True)
class History:
    charts: tuple[Chart, Chart]
    drawn: int


def history(results: ReportedResults, allowance: Allowance) -> History | None:
    if not results.succeeded or len(results.trials) < 2:
        return None
    y = goal_axis(results.objective, results.values(results.succeeded))
    by_trial, by_time = empty_charts([results], y)
    drawn = [results.succeeded[at] for at in thinned(results.succeeded, allowance.dots, results.landmarks)]
    for chart, xs in zip((by_trial, by_time), _moments(results, drawn), strict=True):
        chart.add_trials(drawn, xs, results.values(drawn), results.landmarks)
    add_best_so_far((by_trial, by_time), results, "leading")
    for pause in results.clock.pauses[: allowance.listed_rows]:
        by_time.add_rule(pause, "pause", "A pause")
    return History((by_trial, by_time), len(drawn))


def empty_charts(runs: Sequence[ReportedResults], y: Axis) -> tuple[Chart, Chart]:
    numbers = linear_axis("trial", [0, max(results.trials[-1].number for results in runs)], whole=True)
    time = time_axis(max(results.clock.seconds for results in runs))
    return Chart(numbers, y), Chart(time, y)


def add_best_so_far(charts: Sequence[Chart], results: ReportedResults, look: str) -> None:
    if not results.ranked:
        return
    ends = results.trials[-1].number, results.clock.seconds
    costs = results.sign * results.values(results.ranked)
    for chart, xs, end in zip(charts, _moments(results, results.ranked), ends, strict=True):
        xs, lowest = improvements(xs, costs)
        chart.add_steps([*xs, end], results.sign * np.append(lowest, lowest[-1]), look)


def improvements(moments: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When the lowest cost fell, and to what."""
    order = np.argsort(moments, kind="stable")
    lowest = np.minimum.accumulate(costs[order])
    falls = np.flatnonzero(np.append(True, lowest[1:] < lowest[:-1]))
    falls = falls[evenly(len(falls), _MOST_STEPS)]
    return moments[order][falls], lowest[falls]


def _moments(results: ReportedResults, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([trial.number for trial in trials]), results.clock.spans(trials)[1]


MOST_POINTS = 100


@dataclass(frozen=True)
class Curves:
    chart: Chart
    drawn: int
    total: int
    skips_epochs: bool


def curves(results: ReportedResults, allowance: Allowance) -> Curves | None:
    if all(len(trial.epochs) < 2 for trial in results.trials):
        return None
    metric = results.objective.metric
    trained = [trial for trial in results.trials if any(is_number(each.get(metric)) for each in trial.epochs)]
    if not trained:
        return None
    drawn = [trained[at] for at in thinned(trained, allowance.curves, results.landmarks)]
    # The best goes last, and so on top.
    drawn.sort(
        key=lambda trial: (trial.number in results.landmarks, results.landmarks.get(trial.number) == "best")
    )
    points = [_points(trial, metric) for trial in drawn]
    epochs = linear_axis("epoch", np.concatenate([xs for xs, _ in points]), whole=True)
    winner = points[-1][1] if results.landmarks.get(drawn[-1].number) == "best" else ()
    chart = Chart(epochs, curves_axis(results.objective, [ys for _, ys in points], winner))
    for trial, (xs, ys) in zip(drawn, points, strict=True):
        look = results.landmarks.get(trial.number) or outcome_of(trial)
        chart.add_line(xs, ys, look, f"Trial {trial.number}", trial.number)
        if not trial.ok or len(xs) == 1:
            chart.add_trials([trial], xs[-1:], ys[-1:], results.landmarks)
    return Curves(chart, len(drawn), len(trained), any(len(trial.epochs) > MOST_POINTS for trial in drawn))


def _points(trial: Trial, metric: str) -> np.ndarray:
    """A row of epochs and a row of values."""
    known = [(at, each[metric]) for at, each in enumerate(trial.epochs, 1) if is_number(each.get(metric))]
    return np.array(known, dtype=float)[evenly(len(known), MOST_POINTS)].T


_MOST_CHARTS = 4


@dataclass(frozen=True)
class Pareto:
    # The first goal against each of the next.
    charts: list[Chart]
    members: list[Trial]
    drawn: int


def pareto(results: ReportedResults, allowance: Allowance) -> Pareto | None:
    if not results.front:
        return None
    members = [results.front[at] for at in evenly(len(results.front), allowance.listed_rows)]
    landmarks = {trial.number: "front" for trial in members} | results.landmarks
    goals = results.objective.further_goals[:_MOST_CHARTS]
    drawn = [
        results.succeeded[at] for at in thinned(results.succeeded, allowance.dots // len(goals), landmarks)
    ]
    values = results.values(drawn)
    charts = []
    for goal in goals:
        xs = np.array([trial.metrics[goal.metric] for trial in drawn], dtype=float)
        chart = Chart(goal_axis(goal, xs, cut=False), goal_axis(results.objective, values, cut=False))
        chart.add_trials(drawn, xs, values, landmarks)
        if len(goals) == 1:
            edge = members[::-1]
            chart.add_steps(
                [float(trial.metrics[goal.metric]) for trial in edge], results.values(edge), "front"
            )
        charts.append(chart)
    return Pareto(charts, members, len(drawn))
