"""Which parameters matter, and the objective against each of them."""

from dataclasses import dataclass, field

import numpy as np

from tunewright.core.groups import ungrouped
from tunewright.report.allowance import Allowance, thinned
from tunewright.report.axes import Axis, goal_axis
from tunewright.report.chart import Chart, Dot
from tunewright.report.columns import Column, Levels, levels_of
from tunewright.report.results import ReportedResults
from tunewright.report.wording import counted, number

FEWEST_TRIALS = 20
_MOST_TRIALS = 2_000
_FOLDS = 4
_TREES = 40
_WEAKEST_SCORE = 0.1
# The forest must beat guessing the mean by this many standard errors, or few trials would find noise.
_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class Importance:
    trial_count: int
    # R² on held-out trials; None if no forest was trained.
    score: float | None = None
    # By parameter, largest first, summing to 1. Empty unless the forest has found a signal.
    shares: dict[str, float] = field(default_factory=dict)


def importance(results: ReportedResults) -> Importance | None:
    """By how much worse a forest predicts held-out trials with each parameter shuffled."""
    if not results.varied:
        return None
    rows = np.random.default_rng(0).permutation(len(results.succeeded))[:_MOST_TRIALS]
    # Ranks, so that a few disastrous trials do not decide everything.
    targets = Column.of("rank", results.values(results.succeeded)[rows].tolist()).codes
    if len(rows) < FEWEST_TRIALS or not targets.var():
        return Importance(len(rows))
    features = np.column_stack([column.codes[rows] for column in results.varied])
    errors, losses = _cross_validate(features, targets)
    score = float(1 - errors.mean() / targets.var())
    gains = (targets - targets.mean()) ** 2 - errors
    by_chance = gains.mean() < _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains))
    if score < _WEAKEST_SCORE or by_chance or not losses.any():
        return Importance(len(rows), score)
    shares = {results.varied[at].name: float(losses[at] / losses.sum()) for at in np.argsort(-losses)}
    return Importance(len(rows), score, shares)


def _cross_validate(features: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's squared error when held out, and what shuffling each feature adds to those."""
    # These take a second to import, which a small run need not pay.
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance
    from sklearn.model_selection import KFold

    errors, losses = np.empty(len(targets)), np.zeros(features.shape[1])
    for seen, unseen in KFold(_FOLDS).split(features):
        forest = RandomForestRegressor(_TREES, min_samples_leaf=2, max_features=0.7, random_state=0)
        forest.fit(features[seen], targets[seen])
        held_out = features[unseen], targets[unseen]
        errors[unseen] = (forest.predict(features[unseen]) - targets[unseen]) ** 2
        losses += permutation_importance(
            forest, *held_out, scoring="neg_mean_squared_error", n_repeats=3, random_state=0
        ).importances_mean
    return errors, np.maximum(losses, 0)


_MOST_PARAMETERS = 24


@dataclass(frozen=True)
class Pair:
    chart: Chart
    columns: int
    # The values of the strongest and of the palest cell.
    best: float
    worst: float


@dataclass(frozen=True)
class Effects:
    charts: list[Chart]
    pair: Pair | None
    drawn: int


def effects(results: ReportedResults, importance: Importance | None, allowance: Allowance) -> Effects | None:
    if importance is None:
        return None
    values = results.values(results.succeeded)
    space = ungrouped(results.metadata.document.get("space") or {})
    layouts = [levels_of(column, space.get(column.name)) for column in results.varied]
    if importance.shares:
        layouts.sort(key=lambda levels: -importance.shares[levels.axis.title])
    else:
        layouts.sort(key=lambda levels: -_median_shift(levels, values))
    drawn = thinned(results.succeeded, allowance.dots_per_effect, results.landmarks)
    y = goal_axis(results.objective, values)
    charts = [_effect(results, levels, values, y, drawn) for levels in layouts[:_MOST_PARAMETERS]]
    pair = _pair(results, layouts[0], layouts[1], values) if len(layouts) > 1 else None
    return Effects(charts, pair, len(drawn))


def medians(levels: Levels, values: np.ndarray) -> dict[int, float]:
    """By slot, of all the trials and not only those drawn."""
    return {slot: float(np.median(values[levels.slots == slot])) for slot in np.unique(levels.slots).tolist()}


def _median_shift(levels: Levels, values: np.ndarray) -> float:
    """How far a trial's slot moves the median, on average."""
    overall, counts = float(np.median(values)), np.bincount(levels.slots).tolist()
    return sum(
        counts[slot] / len(values) * abs(own - overall) for slot, own in medians(levels, values).items()
    )


def _effect(results: ReportedResults, levels: Levels, values: np.ndarray, y: Axis, drawn: list[int]) -> Chart:
    chart = Chart(levels.axis, y)
    trials = [results.succeeded[at] for at in drawn]
    chart.add_trials(trials, levels.places[drawn], values[drawn], results.landmarks)
    for slot, median in medians(levels, values).items():
        xs = (slot + np.array([0.12, 0.88])) / levels.count
        hint = f"Median of {counted(int((levels.slots == slot).sum()), 'trial')}: {number(median)}"
        chart.add_line(xs, [median, median], "median", hint)
    return chart


def _pair(results: ReportedResults, across: Levels, up: Levels, values: np.ndarray) -> Pair:
    chart = Chart(across.axis, up.axis)
    order = np.argsort(results.sign * values, kind="stable")
    cells = across.slots * up.count + up.slots
    _, firsts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    leaders = order[firsts]
    distinct, ranks = np.unique(results.sign * values[leaders], return_inverse=True)
    for at, count, rank in zip(leaders.tolist(), counts.tolist(), ranks.tolist(), strict=True):
        hint = f"Best of {counted(count, 'trial')}: {number(values[at])}"
        opacity = 0.1 + 0.9 * (1 - rank / max(len(distinct) - 1, 1)) ** 2
        spans = across.span(across.slots[at]), up.span(up.slots[at])
        chart.add_box(*spans, "heat", hint, results.succeeded[at].number, opacity)
    if results.ranked:
        best = results.ranked[0]
        at = next(at for at, trial in enumerate(results.succeeded) if trial is best)
        (place,) = chart.place([np.mean(across.span(across.slots[at]))], [np.mean(up.span(up.slots[at]))])
        chart.highlights.append(Dot(*place, "best", f"Trial {best.number}, the best", best.number))
    return Pair(chart, across.count, results.sign * distinct[0], results.sign * distinct[-1])
