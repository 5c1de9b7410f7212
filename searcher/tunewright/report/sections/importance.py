"""Which parameters matter, by how much worse a forest predicts held-out trials with each one shuffled."""

from dataclasses import dataclass, field

import numpy as np

from tunewright.report.columns import Column
from tunewright.report.source import Source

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


def importance(source: Source) -> Importance | None:
    if not source.varied:
        return None
    rows = np.random.default_rng(0).permutation(len(source.succeeded))[:_MOST_TRIALS]
    # Ranks, so that a few disastrous trials do not decide everything.
    targets = Column.of("rank", source.values(source.succeeded)[rows].tolist()).codes
    if len(rows) < FEWEST_TRIALS or not targets.var():
        return Importance(len(rows))
    features = np.column_stack([column.codes[rows] for column in source.varied])
    errors, losses = _cross_validate(features, targets)
    score = float(1 - errors.mean() / targets.var())
    gains = (targets - targets.mean()) ** 2 - errors
    by_chance = gains.mean() < _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains))
    if score < _WEAKEST_SCORE or by_chance or not losses.any():
        return Importance(len(rows), score)
    shares = {source.varied[at].name: float(losses[at] / losses.sum()) for at in np.argsort(-losses)}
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
