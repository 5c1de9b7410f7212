import pytest

from tunewright.config.search import Search

SPACE = {"kind": ["adam", "sgd"], "x": {"int": [1, 50]}, "y": {"uniform": [0, 1], "when": "kind == 'sgd'"}}


def warnings_of(caplog, keys, **options):
    definition = Search.load({"trainable": len, "settings": {"n": 1}, "space": SPACE} | keys, **options)
    for _ in range(2):
        definition.plan(None, definition.problem())
    return caplog.messages


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"search": {"strategy": "random", "population": 9}}, "search.population: has no effect on the"),
        ({"search": {"mutation": 0, "flip_probability": 0.1}}, "`mutation` is 0"),
        ({"search": {"crossover": 0.9, "budget": 5}}, "before any is bred"),
        ({"search": {"patience": 30, "budget": 20}}, "search.patience: has no effect"),
        ({"search": {"patience": 3}, "space": {"x": [1, 2]}}, "ends after 2 trials"),
        ({"search": {"early_stopping": True, "budget": 1}}, "a single trial"),
        ({"search": {"start": {"kind": "adam", "x": 1, "y": 0.5}}}, "search.start.y: has no effect"),
        ({"shapes": "small"}, "shapes: has no effect on `run`"),
        ({"max_profiles": 2}, "max_profiles: has no effect on `run`"),
        ({"constraints": ["n < 2"]}, "names no parameter"),
        ({"constraints": ["kind != 'SGD' or x < 9"]}, "`kind` is never 'SGD'; did you mean 'sgd'?"),
        ({"constraints": ["y == 0.5"]}, "exactly equal"),
        (
            {"space": SPACE | {"z": {"choices": [1], "when": "x > 50"}}},
            "space.z.when: `x > 50` is never true",
        ),
        (
            {
                "trainable": "timeit",
                "settings": {"function": "json:dumps"},
                "search": {"early_stopping": True},
            },
            "no epochs",
        ),
    ],
)
def test_an_option_without_effect_is_named_once(caplog, keys, warning):
    (message,) = warnings_of(caplog, keys)
    assert warning in message


def test_options_with_an_effect_pass_in_silence(caplog):
    search = {"population": 9, "patience": 9, "early_stopping": True, "start": {"kind": "adam", "x": 1}}
    assert not warnings_of(caplog, {"search": search, "constraints": ["floor(y * 2) == 0", "x >= n"]})
