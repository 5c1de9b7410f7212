"""Trains the forest that ships on what the speed model predicts, for many more shapes than were timed."""

from collections.abc import Sequence

import numpy as np

from tunewright.profiles.nearby_shapes import rounded
from tunewright.profiles.selector import GUESS_DISCOUNT, feature_table, forest_scores
from tunewright.profiles.speed_model import SpeedModel, Step
from tunewright.profiles.timings import TimingTable
from tunewright_kernels.profiles.forest import FULL_SPEED, LARGEST_SIZE, Feature, Forest, Split

TREE_COUNT = 12
_MIN_SAMPLED_SHAPES, _MIN_RECORDED_SHAPES, _MAX_EXACT_SHAPES = 12, 16, 500
_FOLDS, _TELLING_GAIN = 5, 0.003
# Of the time that a large table takes: the speed model, its predictions, and the trees.
_SHARES = 0.6, 0.2, 0.2
_IMAGINED_SHAPES, _IMAGINED_FOR_EACH = (1_500, 20_000), 30
_LEAVES, _LEAVES_FOR_EACH = (200, 2_048), 3
_MAX_FEATURES = 48
_ROUND_STEPS = (2, 4, 8, 16, 32, 64)
# An exact shape outweighs the imagined ones that share its leaf.
_EXACT_WEIGHT = 1e4
# A size with fewer values is a kind of thing, and has none in between.
_FEW_VALUES = 4


def is_worth_teaching(table: TimingTable) -> bool:
    """A few tuned shapes teach a model nothing. On a small recorded table, the better way is tried out."""
    if len(table.profiles) < 2 or not table.size_names:
        return False
    if not table.is_recorded:
        return bool(table.is_sampled.sum() >= _MIN_SAMPLED_SHAPES)
    if not _MIN_RECORDED_SHAPES <= len(table.shapes) <= _MAX_EXACT_SHAPES:
        return len(table.shapes) > _MAX_EXACT_SHAPES
    folds, gain = np.random.default_rng(table.seed).permutation(len(table.shapes)) % _FOLDS, 0.0
    for unseen in (folds == fold for fold in range(_FOLDS)):
        seen, sizes, fractions = table.only(~unseen), table.sizes[unseen], table.fractions[unseen]
        assert seen.forest
        for sign, scores in (1, SpeedModel(seen).scores(sizes)), (-1, forest_scores(seen.forest, sizes)):
            picks = np.where(np.isnan(fractions) & (not table.has_telling_gaps), -1, scores).argmax(axis=1)
            gain += sign * np.nansum(fractions[np.arange(len(picks)), picks])
    return bool(gain > _TELLING_GAIN * len(table.shapes))


def forest_of(table: TimingTable, is_taught: bool, step: Step = lambda _: None) -> Forest | None:
    """A tuned shape gets its measured winner, as does each shape of a small table.

    The timings of other shapes are brief or many, and the model smooths them.
    """
    if not (is_taught and len(table.profiles) > 1 and len(table.usable().shapes) > 1):
        return table.forest
    table = table.usable()
    exact = ~table.is_sampled & (not table.is_recorded or len(table.shapes) <= _MAX_EXACT_SHAPES)
    rng = np.random.default_rng(table.seed)
    model = SpeedModel(table, lambda share: step(_SHARES[0] * share))
    count = int(np.clip(_IMAGINED_FOR_EACH * len(table.shapes), *_IMAGINED_SHAPES))
    sizes = np.vstack([table.sizes, _imagined(table.sizes, count, rng)])
    targets, weights = model.scores(sizes), np.ones(len(sizes))
    rows = np.flatnonzero(exact)
    guesses = GUESS_DISCOUNT * targets[rows] * (not table.has_telling_gaps)
    targets[rows] = np.where(np.isnan(table.fractions[rows]), guesses, table.fractions[rows])
    weights[rows] = _EXACT_WEIGHT
    features = _features(table.sizes, model)
    values = feature_table(features, sizes)
    if len(features) > _MAX_FEATURES:
        kept = _most_telling(values, targets, rng)
        features, values = [features[at] for at in kept], values[:, kept]
    step(_SHARES[1])
    leaves = int(np.clip(_LEAVES_FOR_EACH * len(table.shapes), *_LEAVES)) + 2 * len(rows)
    return _grown(features, values, targets, weights, leaves, rng, step)


def _imagined(known: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Known shapes, with a few sizes moved or taken from other shapes."""
    size = count, known.shape[1]
    shapes, others = known[rng.integers(len(known), size=(2, count))]
    moved = rounded((shapes * 2 ** rng.normal(0, 0.7, size)).clip(1, LARGEST_SIZE), np.gcd.reduce(known), rng)
    can_move = np.array([len(set(column)) >= _FEW_VALUES for column in known.T.tolist()])
    changed = np.where(can_move & (rng.random(size) < 0.6), moved, others)
    shapes = np.where(
        rng.random(size) < 2 / max(np.ptp(known, axis=0).astype(bool).sum(), 1), changed, shapes
    )
    seen = set(map(tuple, known.tolist()))
    return shapes[[tuple(shape) not in seen for shape in shapes.tolist()]]


def _features(sizes: np.ndarray, model: SpeedModel) -> list[Feature]:
    varying = np.flatnonzero(np.ptp(sizes, axis=0)).tolist()
    features = [Feature(multiply=(at,)) for at in varying]
    features += [
        Feature(multiply=(one, other)) if sign > 0 else Feature(multiply=(one,), divide=(other,))
        for one, other, sign in model.pairs
    ]
    if len(varying) > 2:
        features.append(Feature(multiply=tuple(varying)))
    tilings = [*model.cuts, *(((at, tile),) for at in varying for tile in _ROUND_STEPS)]
    return features + [
        Feature(multiply=tuple(at for at, _ in cuts), padded=tuple((at, tile) for at, tile in cuts))
        for cuts in dict.fromkeys(tilings)
    ]


def _most_telling(values: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> list[int]:
    from sklearn.ensemble import ExtraTreesRegressor

    rows = rng.permutation(len(values))[:8_000]
    forest = ExtraTreesRegressor(6, max_features=0.3, min_samples_leaf=5, random_state=rng.integers(2**31))
    worth = forest.fit(_ranks(values[rows])[0], targets[rows]).feature_importances_
    return sorted(np.argsort(-worth)[:_MAX_FEATURES].tolist())


def _ranks(values: np.ndarray) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Each value's middle rank in its column; and for each column, its distinct values with their ranks.

    A threshold that is drawn among ranks often falls beside a common value, such as a tile's exact fit.
    """
    ranks, scales = np.empty(values.shape, np.float32), []
    for at, column in enumerate(values.T):
        distinct, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        middles = np.cumsum(counts) - counts / 2
        ranks[:, at] = middles[places]
        scales.append((distinct, middles))
    return ranks, scales


def _grown(
    features: Sequence[Feature],
    values: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    max_leaves: int,
    rng: np.random.Generator,
    step: Step,
) -> Forest:
    from sklearn.tree import ExtraTreeRegressor

    ranks, scales = _ranks(values)
    roots: list[int] = []
    splits: list[Split] = []
    leaves: dict[tuple[int, ...], int] = {}
    used: dict[int, int] = {}
    for _ in range(TREE_COUNT):
        grower = ExtraTreeRegressor(
            max_features=1.0, max_leaf_nodes=max_leaves, random_state=rng.integers(2**31)
        )
        # A split is worth most where it tells the fast profiles apart.
        tree = grower.fit(ranks, targets**3, sample_weight=weights).tree_
        sums = np.zeros((tree.node_count, targets.shape[1]))
        np.add.at(sums, tree.apply(ranks), targets * weights[:, None])
        is_split = tree.children_left >= 0
        means = (sums / tree.weighted_n_node_samples[:, None])[~is_split]
        nodes = len(splits) + np.cumsum(is_split) - 1
        rows = np.rint(FULL_SPEED * means).astype(int).tolist()
        nodes[~is_split] = [~leaves.setdefault(tuple(row), len(leaves)) for row in rows]
        roots.append(int(nodes[0]))
        for node in np.flatnonzero(is_split):
            column = int(tree.feature[node])
            threshold = _threshold(*scales[column], tree.threshold[node])
            left, right = int(nodes[tree.children_left[node]]), int(nodes[tree.children_right[node]])
            splits.append((used.setdefault(column, len(used)), threshold, left, right))
        step(_SHARES[2] / TREE_COUNT)
    return Forest(
        features=tuple(features[at] for at in used),
        roots=tuple(roots),
        splits=tuple(splits),
        leaves=tuple(leaves),
    )


def _threshold(distinct: np.ndarray, ranks: np.ndarray, rank: float) -> float:
    """A short decimal between the last value that goes left and the first that goes right."""
    place = int(np.searchsorted(ranks, rank, side="right"))
    below, above = float(distinct[place - 1]), float(distinct[place])
    # Below a tile's exact fit, which is 1, lie values as near to it as one likes.
    middle = 1 - 1e-7 if above == 1 else (below * min(above, 4 * below)) ** 0.5
    short = (float(f"{middle:.{digits}g}") for digits in (4, 7))
    return next((value for value in short if below <= value < above), below)
