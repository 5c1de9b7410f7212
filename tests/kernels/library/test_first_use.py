"""Tuning on first use: the search, and the results that processes share."""

import threading
import time
from random import Random

import numpy as np
import pytest

from tunewright.core.space import Space
from tunewright_kernels import Library
from tunewright_kernels.errors import WrongResult
from tunewright_kernels.library.first_use import climb
from tunewright_kernels.library.first_use.store import Result
from tunewright_kernels.library.first_use.tuner import Tuner
from tunewright_kernels.templates import TEMPLATES, TuningSpace


class Modelled:
    """A testbed on which a larger `a` is faster, and the largest is wrong."""

    def __init__(self):
        self.sizes = {}

    def check(self, params):
        if params["a"] == 8:
            raise WrongResult("y[0] is off")
        return params

    def measure(self, params, to_beat_ms):
        return self.time_plans([self.check(params)])[0]

    def time_plans(self, plans):
        return [{"time_ms": 1 / plan["a"]} for plan in plans]


def test_the_fastest_right_configuration_wins():
    told = []
    space = TuningSpace({"a": [1, 2, 4, 8, 16]}, ["a < 16"], [{"a": 1}])
    climb.climb(Modelled(), space, [{"a": 99}], lambda *news: told.append(news))
    assert told[-1] == ({"a": 4}, 4)


@pytest.mark.parametrize("name", TEMPLATES)
def test_changes_stay_in_a_built_in_space(name, h100):
    spec, rng = TEMPLATES[name].space(h100, "float32"), Random(0)
    space, params = Space(spec.parameters, []), spec.starts[0]
    for _ in range(20):
        params = climb._changed(spec, params, rng)
        assert space.decode(space.encode(params)) == params


@pytest.fixture
def ask(h100, tmp_path, monkeypatch):
    """Each call stands for a new process. `ask.searches` counts the searches among them."""

    def search(_self, order, seconds):
        ask.searches += 1
        time.sleep(0.05)
        return Result({"a": ask.searches}, ask.searches, seconds)

    def ask(n=1000, seconds=60, folder=tmp_path):
        return Tuner(seconds, folder).answer(h100, "fill", "float32", {"n": n}, [])

    ask.searches = 0
    monkeypatch.setattr(Tuner, "_search", search)
    return ask


def test_those_that_start_at_once_share_one_search(ask):
    answers = []
    threads = [threading.Thread(target=lambda: answers.append(ask().params)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert answers == [{"a": 1}] * 4


def test_a_result_serves_near_shapes_until_far_more_time_is_allowed(ask):
    answers = [ask(), ask(n=513), ask(seconds=90), ask(n=1025), ask(seconds=600)]
    assert [each.params["a"] for each in answers] == [1, 1, 1, 2, 3]
    assert "read from" in answers[1].reason


@pytest.mark.parametrize(
    "damage",
    [lambda _: "", lambda _: "[]", lambda text: text[:-9], lambda text: text.replace('"a": 1', '"a": 7')],
)
def test_a_damaged_result_is_replaced(ask, tmp_path, damage):
    ask()
    (path,) = tmp_path.glob("*.json")
    path.write_text(damage(path.read_text()))
    assert [ask().params, ask().params] == [{"a": 2}] * 2


def test_a_folder_that_cannot_be_written_costs_only_time(ask, tmp_path):
    (tmp_path / "file").touch()
    params, reason = ask(folder=tmp_path / "file/tuned")
    assert params == {"a": 1}
    assert "not kept" in reason


def test_too_short_a_limit_gives_the_default_and_says_so(device, tmp_path):
    library = Library.load(None, device, tune_seconds=0.01, tune_cache=tmp_path)
    with pytest.warns(UserWarning, match="within 0.01 s|untuned defaults"):
        choice = library.choice("sum_1d", n=1000)
    assert choice.origin == "default"
    assert "within 0.01 s" in choice.reason
    assert not list(tmp_path.glob("*.json"))


def test_a_library_runs_what_was_tuned(device, tmp_path, monkeypatch):
    params = TEMPLATES["reduce_1d"].space(device.info, "float32").starts[0]
    monkeypatch.setattr(Tuner, "_search", lambda _self, order, seconds: Result(params, 1, seconds))
    library, x = Library.load(None, device, tune_seconds=9, tune_cache=tmp_path), np.ones(1000, np.float32)
    assert library.reduce_1d(x, x) == 1000
    choice = library.choice("reduce_1d", n=1000)
    assert (choice.origin, choice.params) == ("tuned", params)
