"""Built-in models know how many epochs a configuration runs."""

import pytest

from tunewright_trainables.registry import load_trainable


@pytest.mark.parametrize(
    ("name", "settings", "params", "epochs"),
    [
        ("classifier", {}, {"batch_size": 7}, 20),
        ("classifier", {"epochs": 3}, {}, 3),
        ("classifier", {"epochs": 3}, {"epochs": 5}, 5),
        ("classifier", {}, {"epochs": 0}, None),
        ("joint", {"epochs": 4}, {"family": "vector", "tile_rows": 2}, 4),
        ("progressive", {"epochs": 3}, {"precisions": ["float16", "float32", "float64"]}, 9),
        ("progressive", {}, {"epochs": [2, 5]}, 7),
        ("progressive", {}, {"epochs": [1, 2, 3]}, None),
    ],
)
def test_the_count_follows_the_settings_and_the_parameters(tmp_path, name, settings, params, epochs):
    assert load_trainable(name, settings, tmp_path).epochs(params) == epochs
