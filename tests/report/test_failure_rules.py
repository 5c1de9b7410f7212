import random

import numpy as np
import pytest

from tunewright.report.failure_rules import Rule, RuleFinder
from tunewright_kernels.expressions import parse

SIZES = [1, 2, 4, 8, 16, 32, 64]


def configurations(count, seed):
    rng = random.Random(seed)
    return [
        {name: rng.choice(SIZES) for name in ("x", "y", "z", "unroll")}
        | {
            "cache": rng.choice([True, False]),
            "order": rng.choice(["row", "col", "diag"]),
            "rate": rng.random(),
        }
        for _ in range(count)
    ]


def rules_of(fails, configs):
    verdicts = np.array(list(map(fails, configs)), bool)
    return RuleFinder(configs).rules(np.flatnonzero(verdicts), np.flatnonzero(~verdicts)), verdicts.sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "truth",
    [
        "x > 32",
        "x > 8",
        "unroll < 4",
        "x * y > 256",
        "x * y * z > 4096",
        "order == 'diag'",
        "x % y != 0",
        "cache == true and x > 8",
        "order == 'row' and y * z > 64",
    ],
)
def test_a_planted_rule_is_found_with_all_that_it_explains(truth, seed):
    rules, count = rules_of(parse(truth), configurations(150, seed))
    ((text, *counts),) = rules
    assert (set(text.split(" and ")), counts) == (set(truth.split(" and ")), [count, 0])


def test_a_real_threshold_is_the_roundest_that_fits():
    rules, count = rules_of(lambda config: config["rate"] > 0.7, configurations(60, 0))
    assert rules == [Rule("rate > 0.7", count, 0)]


def test_two_causes_with_one_message_each_get_their_rule():
    rules, count = rules_of(lambda c: c["x"] > 32 or c["y"] * c["z"] > 512, configurations(200, 1))
    assert {rule.text for rule in rules} == {"x > 32", "y * z > 512"}
    assert sum(rule.explained for rule in rules) == count


def test_the_trials_that_got_away_are_counted():
    configs = configurations(150, 2)
    lucky = [config for config in configs if config["x"] > 16][:2]
    rules, count = rules_of(lambda config: config["x"] > 16 and config not in lucky, configs)
    assert rules == [Rule("x > 16", count, 2)]


def test_failures_at_random_seldom_get_a_rule():
    def has_a_rule(seed):
        rng = random.Random(seed)
        share = rng.choice([0.05, 0.2, 0.5])
        return bool(rules_of(lambda _: rng.random() < share, configurations(50, seed + 99))[0])

    assert sum(map(has_a_rule, range(40))) <= 2


def test_a_condition_on_an_absent_parameter_does_not_hold():
    configs = [{"kind": "a"}] * 10 + [{"kind": "b", "tile": tile} for tile in range(1, 15)]
    assert rules_of(lambda config: config.get("tile", 0) > 8, configs)[0] == [Rule("tile > 8", 6, 0)]


def test_a_factor_may_be_zero():
    configs = [{"a": a, "b": b} for a in range(17) for b in range(1, 17)]
    rules, count = rules_of(parse("a * b > 64"), configs)
    assert rules == [Rule("a * b > 64", count, 0)]


def test_of_two_products_that_fit_the_shorter_is_named():
    configs = [
        {"m": 2**at, "n": 2 ** (9 - at), "x": x, "y": y} for at in (1, 5) for x in SIZES for y in SIZES
    ]
    assert [rule.text for rule in rules_of(parse("x * y > 256"), configs)[0]] == ["x * y > 256"]
