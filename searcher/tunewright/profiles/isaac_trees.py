"""Distils a forest, which splits on products and ratios, into one of ISAAC's trees, which split on sizes."""

import numpy as np

from tunewright.profiles.isaac import Tree
from tunewright_kernels.forest import FULL_SPEED, LARGEST_SIZE, Forest

SAMPLE_COUNT = 60_000
MAX_LEAVES = 2_048
VALUE_DIGITS = 6
# For a size that the forest reads only within products and ratios.
FALLBACK_THRESHOLDS = 2.0 ** np.arange(21)


def distil(forest: Forest, size_count: int) -> Tree:
    """A tree whose leaves hold the forest's mean scores over the shapes that reach them."""
    from sklearn.tree import DecisionTreeRegressor

    rng = np.random.default_rng(0)
    shapes = np.column_stack([_sample_size(forest, position, rng) for position in range(size_count)])
    scores = _predict_all(forest, shapes)
    # The first half of the targets puts splits where the choice changes; the second keeps the runners-up.
    is_chosen = np.eye(forest.profile_count)[scores.argmax(axis=1)]
    model = DecisionTreeRegressor(max_leaf_nodes=MAX_LEAVES, min_impurity_decrease=1e-12, random_state=0)
    tree = model.fit(shapes, np.hstack([is_chosen, scores])).tree_
    is_leaf = tree.children_left < 0
    values = tree.value[:, forest.profile_count :, 0] * is_leaf[:, None]  # zeros at splits, as in ISAAC
    return Tree(
        children_left=tree.children_left.tolist(),
        children_right=tree.children_right.tolist(),
        feature=tree.feature.tolist(),
        threshold=tree.threshold.tolist(),
        value=values.round(VALUE_DIGITS).tolist(),
    )


def in_stored_order(profile_count: int) -> Tree:
    """A lone leaf. Its values fall slightly, because ISAAC leaves the order of ties open."""
    values = [round(1 - index / 10**VALUE_DIGITS, VALUE_DIGITS) for index in range(profile_count)]
    return Tree(children_left=[-1], children_right=[-1], feature=[-2], threshold=[-2], value=[values])


def _sample_size(forest: Forest, position: int, rng: np.random.Generator) -> np.ndarray:
    """Values of one size. The tuned shapes are not stored, but the thresholds lie between them."""
    if not any(position in each.multiply + each.divide for each in forest.features):
        return np.ones(SAMPLE_COUNT)
    is_raw = [each.multiply == (position,) and not each.divide for each in forest.features]
    raw = [threshold for feature, threshold, _, _ in forest.splits if is_raw[feature]]
    thresholds = np.clip(raw or FALLBACK_THRESHOLDS, 1, LARGEST_SIZE)
    picked = rng.choice(thresholds, SAMPLE_COUNT)
    nearby = picked * 2 ** rng.normal(0, 1.5, SAMPLE_COUNT)
    either_side = np.floor(picked) + rng.integers(2, size=SAMPLE_COUNT)
    power_of_two = 2 ** np.rint(np.log2(nearby))
    anywhere = 2 ** rng.uniform(0, np.log2(max(16 * thresholds.max(), 2**16)), SAMPLE_COUNT)
    kinds = rng.choice(4, SAMPLE_COUNT, p=(0.4, 0.1, 0.25, 0.25))
    return np.rint(np.choose(kinds, (nearby, either_side, power_of_two, anywhere))).clip(1, LARGEST_SIZE)


def _predict_all(forest: Forest, shapes: np.ndarray) -> np.ndarray:
    """`Forest.predict` for many shapes at once."""
    with np.errstate(over="ignore"):
        values = np.array(
            [
                shapes[:, list(each.multiply)].prod(axis=1) / shapes[:, list(each.divide)].prod(axis=1)
                for each in forest.features
            ],
            np.float32,
        )
    splits = np.array(forest.splits, float).reshape(-1, 4)
    feature, left, right = splits[:, [0, 2, 3]].astype(int).T
    leaves = np.array(forest.leaves)
    votes = np.zeros((len(shapes), forest.profile_count))
    for root in forest.roots:
        nodes = np.full(len(shapes), root)
        while len(walking := np.flatnonzero(nodes >= 0)):
            at = nodes[walking]
            nodes[walking] = np.where(values[feature[at], walking] <= splits[at, 1], left[at], right[at])
        votes += leaves[~nodes]
    return votes / (FULL_SPEED * len(forest.roots))
