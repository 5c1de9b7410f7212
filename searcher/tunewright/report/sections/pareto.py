"""The trade-off between several goals."""

from dataclasses import dataclass

import numpy as np

from tunewright.core.trial import Trial
from tunewright.report.allowance import Allowance, evenly, thinned
from tunewright.report.axes import goal_axis
from tunewright.report.chart import Chart
from tunewright.report.source import Source

_MOST_CHARTS = 4


@dataclass(frozen=True)
class Pareto:
    # The first goal against each of the next.
    charts: list[Chart]
    members: list[Trial]
    drawn: int


def pareto(source: Source, allowance: Allowance) -> Pareto | None:
    if not source.front:
        return None
    members = [source.front[at] for at in evenly(len(source.front), allowance.listed_rows)]
    landmarks = {trial.number: "front" for trial in members} | source.landmarks
    goals = source.objective.further_goals[:_MOST_CHARTS]
    drawn = [
        source.succeeded[at] for at in thinned(source.succeeded, allowance.dots // len(goals), landmarks)
    ]
    values = source.values(drawn)
    charts = []
    for goal in goals:
        xs = np.array([trial.metrics[goal.metric] for trial in drawn], dtype=float)
        chart = Chart(goal_axis(goal, xs, cut=False), goal_axis(source.objective, values, cut=False))
        chart.add_trials(drawn, xs, values, landmarks)
        if len(goals) == 1:
            edge = members[::-1]
            chart.add_steps(
                [float(trial.metrics[goal.metric]) for trial in edge], source.values(edge), "front"
            )
        charts.append(chart)
    return Pareto(charts, members, len(drawn))
