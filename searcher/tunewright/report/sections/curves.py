"""Learning curves: the objective after each epoch."""

from dataclasses import dataclass

import numpy as np

from tunewright.core.parameters import is_number
from tunewright.core.trial import Trial
from tunewright.report.allowance import Allowance, evenly, thinned
from tunewright.report.axes import goal_axis, linear_axis
from tunewright.report.chart import Chart
from tunewright.report.source import Source, outcome_of

MOST_POINTS = 100


@dataclass(frozen=True)
class Curves:
    chart: Chart
    drawn: int
    total: int
    skips_epochs: bool


def curves(source: Source, allowance: Allowance) -> Curves | None:
    if all(len(trial.epochs) < 2 for trial in source.trials):
        return None
    metric = source.objective.metric
    trained = [trial for trial in source.trials if any(is_number(each.get(metric)) for each in trial.epochs)]
    if not trained:
        return None
    drawn = [trained[at] for at in thinned(trained, allowance.curves, source.landmarks)]
    # The best goes last, and so on top.
    drawn.sort(
        key=lambda trial: (trial.number in source.landmarks, source.landmarks.get(trial.number) == "best")
    )
    points = [_points(trial, metric) for trial in drawn]
    epochs, values = np.concatenate(points, axis=1)
    chart = Chart(linear_axis("epoch", epochs, whole=True), goal_axis(source.objective, values))
    for trial, (xs, ys) in zip(drawn, points, strict=True):
        look = source.landmarks.get(trial.number) or outcome_of(trial)
        chart.add_line(xs, ys, look, f"Trial {trial.number}", trial.number)
        if not trial.ok or len(xs) == 1:
            chart.add_trials([trial], xs[-1:], ys[-1:], source.landmarks)
    return Curves(chart, len(drawn), len(trained), any(len(trial.epochs) > MOST_POINTS for trial in drawn))


def _points(trial: Trial, metric: str) -> np.ndarray:
    """A row of epochs and a row of values."""
    known = [(at, each[metric]) for at, each in enumerate(trial.epochs, 1) if is_number(each.get(metric))]
    return np.array(known, dtype=float)[evenly(len(known), MOST_POINTS)].T
