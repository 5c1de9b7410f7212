import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunewright_kernels.profiles.forest import Feature, Forest, feature_values

TWO_TREES = {
    "features": [{"multiply": [0]}, {"multiply": [0], "divide": [1]}],
    "roots": [0, -1],
    "splits": [[0, 64, -1, 1], [1, 0.5, -2, -3]],
    "leaves": [[10_000, 0], [2_000, 10_000], [5_000, 10_000]],
}


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [((64, 1), [1.0, 0.0]), ((65, 130), [0.6, 0.5]), ((65, 129), [0.75, 0.5])],
)
def test_trees_go_left_at_the_threshold_and_are_averaged(sizes, expected):
    assert Forest(**TWO_TREES).predict(sizes) == expected


def test_sizes_are_clamped_so_that_empty_and_huge_problems_have_a_choice():
    forest = Forest(**TWO_TREES)
    assert forest.predict((65, 0)) == forest.predict((65, 1))
    assert forest.predict((10**400, 1)) == [0.75, 0.5]


@settings(derandomize=True, deadline=None)
@given(st.tuples(*[st.integers(1, 2**40)] * 3))
def test_features_are_doubles_rounded_once_to_float32(sizes):
    m, n, k = map(np.float64, sizes)
    features = [Feature(multiply=(0,)), Feature(multiply=(0, 1, 2)), Feature(multiply=(0, 1), divide=(2,))]
    assert list(feature_values(features, sizes)) == np.float32([m, m * n * k, m * n / k]).tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"splits": [[0, 64, -1, 0]]}, "cyclic"),
        ({"splits": [[0, 64, -1, 1], [1, 0.5, 0, -3]]}, "cyclic"),
        ({"splits": [[0, 64, -1, 1]]}, "node 1, which does not exist"),
        ({"splits": [[0, 64, -1, -4]]}, "node -4, which does not exist"),
        ({"splits": [[2, 64, -1, -2]]}, "feature 2, which does not exist"),
        ({"splits": [[0, float("nan"), -1, -2]]}, "finite"),
        ({"roots": [2]}, "root 2 does not exist"),
        ({"roots": []}, "at least 1"),
        ({"leaves": [[1, 2], [1], [1, 2]]}, "differ in length"),
        ({"leaves": [[1, 2], [1, 10_001], [1, 2]]}, "10000"),
    ],
)
def test_a_forest_that_cannot_be_walked_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Forest(**TWO_TREES | change)
