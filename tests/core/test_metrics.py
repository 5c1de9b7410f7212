"""What a trial may return."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tunewright.core import metrics
from tunewright.core.metrics import History, as_metrics
from tunewright.core.trial import Outcome, TrialFailure


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError("no text")


class NoNumber:
    def __float__(self):
        raise UnprintableError


def cycle():
    items = []
    items += [items, items]
    return items


def doubled(times):
    items = [1]
    for _ in range(times):
        items = [items, items]
    return items


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "longdouble", "uint8", "object"])
def test_an_array_with_one_element_is_a_number(shape, dtype):
    assert json.dumps(as_metrics(np.full(shape, 2, dtype))) in ('{"value": 2}', '{"value": 2.0}')


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (Decimal("0.25"), 0.25),
        (Fraction(1, 4), 0.25),
        (Fraction(10**400), None),
        pytest.param(10**5000, None, id="huge"),
        (2**100, 2**100),
        (np.ones((2, 1)), [[1], [1]]),
        ([0.5], [0.5]),
        ({"a\ud800": {1: "b\udfff"}}, {"a?": {"1": "b?"}}),
        (np.float32, "<class 'numpy.float32'>"),
    ],
)
def test_values_become_what_json_holds(value, stored):
    assert json.loads(json.dumps(as_metrics({"m": value}), ensure_ascii=False).encode()) == {"m": stored}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (cycle, "contains itself"),
        (UnprintableError, "RuntimeError: no text"),
        (NoNumber, "UnprintableError"),
        (lambda: doubled(25), "the limit"),
        (lambda: "x" * 10**5, "the limit"),
        (lambda: np.broadcast_to(0.0, (10**6, 10**6)), "the limit"),
        (lambda: np.empty((10**12, 0)), "the limit"),
    ],
)
def test_what_cannot_be_stored_fails_the_trial_by_name(make, reason, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_RESULT_BYTES", 10**4)
    with pytest.raises(TrialFailure, match=f"`a/b` cannot be stored: .*{reason}"):
        as_metrics({"loss": 1, "a": {"b": make()}})


def test_an_error_with_no_text_keeps_its_name():
    assert Outcome.of_failure(UnprintableError()).error.startswith("UnprintableError")


def test_what_json_holds_is_stored_as_it_is():
    rng = random.Random(0)

    def value(depth):
        items = [value(depth - 1) for _ in range(rng.randrange(3) if depth else 0)]
        named = {f"k/{at}.é": item for at, item in enumerate(items)}
        return rng.choice([items, named, rng.random(), rng.getrandbits(80), None, True, "1"])

    for _ in range(200):
        result = {"m": value(4)}
        assert json.dumps(as_metrics(result)) == json.dumps(result)


@pytest.mark.parametrize(
    ("result", "kept", "limit"), [(1, 100, "100 epochs"), ("x" * 10**6, 49, "50 MB")], ids=["many", "large"]
)
def test_epochs_end_at_their_limits(result, kept, limit, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_EPOCHS", 100)
    history = History()
    for _ in range(kept):
        history.add(result)
    with pytest.raises(TrialFailure, match=limit):
        history.add(result)
