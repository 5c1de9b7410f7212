import csv
import gzip
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor

from tunewright.profiles.selector import (
    TREE_COUNT,
    as_forest,
    checked_table,
    cross_validate,
    fit_regressor,
    train_forest,
)
from tunewright_kernels.profiles.forest import FULL_SPEED, Forest, feature_values

RECORDED = Path(__file__).resolve().parents[3] / "shared" / "data" / "shapes"
MNK = ("m", "n", "k")


def random_shapes(count, seed):
    return np.rint(2 ** np.random.default_rng(seed).uniform(0, 14, (count, 3))).astype(int).tolist()


def tiled_times(shapes):
    """Large tiles reuse more data, and waste more on padding."""
    rows, columns = np.array([(1, 64), (64, 1), (4, 4), (16, 16), (64, 64)]).T
    m, n, k = np.array(shapes).T[:, :, None]
    return np.ceil(m / rows) * np.ceil(n / columns) * k * (rows * columns + 8 * (rows + columns))


def choice(forest, shape):
    return int(np.argmax(forest.predict(shape)))


def recorded_table(file, stage):
    if not (RECORDED / file).exists():
        pytest.skip(f"the recorded timings are not at ../shared/data/shapes/{file}")
    names = ("token", "model_dim", "inter_dim", "expert", "topk")
    variant = ("act_type", "q_dtype_a", "q_dtype_w", "q_type", "doweight_stage1")
    problems = defaultdict(dict)
    with gzip.open(RECORDED / file, "rt") as lines:
        for row in csv.DictReader(lines):
            if row["stage"] == stage:
                problem = tuple(int(row[name]) for name in names), tuple(row[name] for name in variant)
                problems[problem][row["block_m"], row["kernel"]] = float(row["value"] or "inf")
    kernels = sorted({kernel for timed in problems.values() for kernel in timed})
    times = np.array([[timed.get(kernel, np.nan) for kernel in kernels] for timed in problems.values()])
    return names, [shape for shape, _ in problems], times


def test_there_is_no_forest_when_there_is_nothing_to_learn():
    assert train_forest(["n"], [[1], [2]], np.array([[1.0], [2.0]])) is None
    assert train_forest(["n"], [[1], [2]], np.array([[np.inf, np.nan], [np.nan, np.nan]])) is None
    assert train_forest(["n"], [], np.empty((0, 2))) is None


def test_one_shape_gives_its_fractions_everywhere():
    forest = train_forest(MNK, [(8, 8, 8)], np.array([[4.0, 1.0, np.inf]]))
    assert forest.predict((999, 1, 5)) == [0.25, 1.0, 0.0]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(*[st.integers(1, 50_000)] * 3), min_size=1, max_size=30, unique=True))
@pytest.mark.slow
def test_a_tuned_shape_gets_its_own_winner(shapes):
    rng = np.random.default_rng(0)
    times = rng.choice([1, 1.01, 1.5, 3, np.nan, np.inf], (len(shapes), 5))
    times[:, 2] = 2.0
    forest = train_forest(MNK, shapes, times)
    assert [row[choice(forest, shape)] for shape, row in zip(shapes, times, strict=True)] == [
        np.nanmin(row) for row in times
    ]


def test_neighbouring_sizes_stay_apart_when_thresholds_are_shortened():
    forest = train_forest(["n"], [[123_456], [123_457]], np.array([[1.0, 2.0], [2.0, 1.0]]))
    assert [forest.predict([123_456]), forest.predict([123_457])] == [[1.0, 0.5], [0.5, 1.0]]


def test_the_choice_changes_near_the_geometric_midpoint():
    forest = train_forest(["n"], [[16], [4096]], np.array([[1.0, 2.0], [2.0, 1.0]]))
    assert [choice(forest, [n]) for n in (1, 100, 640, 10**6)] == [0, 0, 1, 1]


def test_an_unknown_cell_is_not_a_failure():
    def second_score(cell):
        times = np.array([[2.0, 1.0], [2.0, cell], [2.0, 1.0]])
        return train_forest(["n"], [[10], [100], [1000]], times).predict([100])[1]

    assert second_score(np.inf) == 0
    assert 0.8 < second_score(np.nan) < 1


def test_weights_settle_a_shape_that_was_measured_twice():
    times = np.array([[1.0, 2.0], [2.0, 1.0]])
    forests = [train_forest(["n"], [[8], [8]], times, weights=weights) for weights in ([3, 1], [1, 3])]
    assert [choice(forest, [8]) for forest in forests] == [0, 1]


def test_the_seed_decides_the_forest():
    shapes = random_shapes(10, seed=0)
    first, again, other = (train_forest(MNK, shapes, tiled_times(shapes), seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_trees_predict_as_scikit_learn_does_but_for_rounding():
    tuned = random_shapes(40, seed=1)
    sizes, fractions, weights = checked_table(MNK, tuned, tiled_times(tuned), None)
    features, trees = fit_regressor(sizes, fractions, weights, seed=0)
    values = np.array(
        [feature_values(features, shape) for shape in tuned + random_shapes(2_000, seed=2)], float
    )
    logs = np.log(values).astype(np.float32)
    model = ExtraTreesRegressor(TREE_COUNT, random_state=0).fit(logs[:40], np.rint(FULL_SPEED * fractions))
    alike = np.isclose(trees.predict(values), model.predict(logs), atol=0.5).all(axis=1)
    # A threshold is kept to four digits, so a shape right at one may go the other way.
    assert alike[:40].all() and alike.mean() > 0.95


@pytest.mark.slow
def test_the_stored_forest_chooses_as_its_trees_do():
    tuned = random_shapes(40, seed=1)
    features, model = fit_regressor(*checked_table(MNK, tuned, tiled_times(tuned), None), seed=0)
    stored = Forest.model_validate_json(as_forest(features, model).model_dump_json())
    shapes = tuned + random_shapes(10_000, seed=2)
    expected = model.predict([feature_values(features, shape) for shape in shapes]).argmax(axis=1)
    assert [choice(stored, shape) for shape in shapes] == expected.tolist()


@pytest.mark.parametrize(
    ("shapes", "times", "weights", "message"),
    [
        ([[1, 2]], [[1, 2]], None, "every shape"),
        ([[1], [2]], [[1, 2]], None, "a row for each"),
        ([[1]], [[0, 2]], None, "positive"),
        ([[1]], [[1, 2]], [-1], "weights"),
        ([[1]], [[1, 2]], [1, 1], "weights"),
    ],
)
def test_a_malformed_table_is_refused(shapes, times, weights, message):
    with pytest.raises(ValueError, match=message):
        train_forest(["n"], shapes, np.array(times), weights=weights)


def test_cross_validation_never_sees_the_shape_it_scores():
    times = np.array([[1.0, 2.0], [4.0, 1.0], [np.inf, np.nan]])
    result = cross_validate(["n"], [[1], [2], [3]], times)
    np.testing.assert_equal(result.fractions, (0.5, 0.25, np.nan))
    assert result.geometric_mean == pytest.approx(0.125**0.5)
    assert result.worst == 0.25
    assert result.nrmse == pytest.approx(((0.5**2 + 0.75**2) / 2) ** 0.5)
    assert result.best_single_index == 1
    assert result.best_single.geometric_mean == pytest.approx(0.5**0.5)


def test_cross_validation_weighs_shapes_and_counts_fallbacks():
    times = np.array([[1.0, 2.0, 4.0], [np.inf, 2.0, 1.0]])
    result = cross_validate(["n"], [[1], [2]], times, weights=[3, 1])
    assert (result.fractions, result.fallbacks) == ((0.25, 0.5), 1)
    assert result.geometric_mean == pytest.approx((0.25**3 * 0.5) ** 0.25)


def test_one_shape_cannot_be_cross_validated():
    assert cross_validate(["n"], [[1]], np.array([[1.0, 2.0]])) is None


def test_unseen_shapes_come_near_the_oracle():
    shapes = random_shapes(150, seed=3)
    result = cross_validate(MNK, shapes, tiled_times(shapes), folds=5)
    assert result.geometric_mean > 0.96 > 0.8 > result.best_single.geometric_mean


@pytest.mark.parametrize(
    ("file", "stage"),
    [
        ("fmoe_fp4.csv.gz", "stage1"),
        ("fmoe_fp4.csv.gz", "stage2"),
        ("fmoe_mixed.csv.gz", "stage1"),
        ("fmoe_mixed.csv.gz", "stage2"),
        ("fmoe_mixed.csv.gz", "asm_1stage"),
    ],
)
@pytest.mark.slow
def test_recorded_timings_come_near_the_oracle(file, stage):
    names, shapes, times = recorded_table(file, stage)
    result = cross_validate(names, shapes, times)
    assert result.geometric_mean > max(0.95, result.best_single.geometric_mean)
